"""Joins results with their frames and the weather, and writes the run folder as it goes."""

from contextlib import suppress
from typing import Any

from mufora.batch.pictures import save_worst
from mufora.detect.detector import model_name
from mufora.errors import InputError
from mufora.evaluate.rows import NO_MODEL, Outcome, rows_of
from mufora.evaluate.run import read_run
from mufora.evaluate.run_writer import RunWriter
from mufora.files import new_run_folder, require_new
from mufora.frames import Frame
from mufora.frames.classes import ClassNames
from mufora.frames.rig import VEHICLE
from mufora.frames.solids import all_round
from mufora.messages import cdr, topics
from mufora.messages.frame_info import read_frame_info
from mufora.options import Options, OutputOptions, ScoringOptions
from mufora.playback.result_matcher import ResultMatcher
from mufora.playback.results import Result
from mufora.progress import warn
from mufora.report.analysis import Analysis
from mufora.report.build import write_report
from mufora.report.sentences import closing_text
from mufora.ros import graph
from mufora.ros.live_weather import LiveWeather
from mufora.ros.node import Node, StoppedError, run_node
from mufora.ros.results import Results
from mufora.ros.status import hear_status
from mufora.sources.opening import open_source

_PARAMETERS = (
    *ScoringOptions.names(),
    *OutputOptions.names(),
    *("model", "class_names", "visibility_topic", "rain_topic"),
    *("wait_for", "max_lag", "max_age", "realtime"),
)


class Metrics(Node):
    NAME = graph.METRICS
    GRACE_S = 1.45

    def start(self) -> None:
        options = self._options = self.options(Options, *_PARAMETERS)
        self._reports = self.parameter("report", True, "write the report at the end")
        self._folder = new_run_folder(options.output.out)
        require_new(self._folder)
        awaited, scorable = graph.awaited(options), graph.scorable(options)
        models = options.detector.models
        self._model = model_name(models[0]) if models else next(iter(scorable), NO_MODEL)
        self._names = ClassNames(options.source.truth.class_names)
        self._matcher = ResultMatcher(
            awaited, self._model, options.stack, graph.has_fusion(options)
        )
        self._writer: RunWriter | None = None
        self._facts: dict[str, dict[str, Any]] = {}
        self._settled = self._played = 0
        self._skewed, self._weather = set[str](), LiveWeather(self, options.source.readings)
        self._results = Results(
            self, awaited, scorable, self._matcher.placing, self._on_result, self._names
        )
        hear_status(self, self._on_status)
        self.subscribe(topics.CONDITIONS, cdr.DIAGNOSTICS, self._on_info, depth=1000)
        self.subscribe(topics.RANGES, cdr.CLOUD, self._on_ranges, depth=1000)
        self._done = self.publisher(topics.FRAME_DONE, cdr.HEADER, 100)
        self.polls.append(self._write_settled)  # A result may have waited for a transform.

    def _on_status(self, event: str, facts: dict[str, Any]) -> None:
        self._facts[event] = facts
        if event == "start":
            self._weather.leave_to_replay(facts["topics"])
        if event == "give_up":
            self._warn_of_skew()
            self._matcher.give_up(**facts)
            self._write_settled()

    def _on_info(self, raw: bytes) -> None:
        info = read_frame_info(raw)
        self._weather.now_ns = info.stamp_ns
        self._matcher.add_frame(info)
        self._write_settled()

    def _on_ranges(self, raw: bytes) -> None:
        self._matcher.add_ranges(raw)
        self._write_settled()

    def _on_result(self, result: Result) -> None:
        if "start" in self._facts or self.publishers_of(topics.CONDITIONS):
            self._matcher.add_result(result)
            self._write_settled()
        elif result.objects is not None:  # Live, where each result is a frame.
            self._weather.now_ns = stamp_ns = result.stamp_ns
            frame, sensor, found = (
                Frame("live", str(stamp_ns), stamp_ns),
                result.frame_id,
                result.boxes,
            )
            if self._results.in_3d:
                sensor, found = (
                    VEHICLE,
                    all_round(self._matcher.placing.solids(result, stamp_ns) or []),
                )
            self._write(
                stamp_ns, Outcome(frame, sensor or "camera", self._model, found=found, inferences=1)
            )

    def _write_settled(self) -> None:
        matcher = self._matcher
        if not matcher.open:
            return
        matcher.scored, matcher.in_3d = self._results.scored, self._results.in_3d
        matcher.model = self._model if matcher.scored else NO_MODEL
        for info, outcomes in matcher.settled():
            if not info.repeated:
                self._played += 1
                for outcome in outcomes:
                    self._write(info.stamp_ns, outcome)
            self._settled += 1
            self._done.publish(cdr.dump(cdr.header(info.stamp_ns)))

    def _write(self, stamp_ns: int, outcome: Outcome) -> None:
        writer = self._open()
        for joined in self._weather.join(stamp_ns, outcome):
            writer.add(rows_of(joined, self._options.scoring, self._names))

    def _open(self) -> RunWriter:
        """Not before the first frame, so that a false start leaves no folder in the way."""
        if self._writer is None:
            self._writer = RunWriter(self._folder, self._settings(), "replay")
            self._save(self._writer)
        return self._writer

    def _settings(self) -> dict[str, Any]:
        """The replay's options, and ours where we decide."""
        ours = self._options.as_parameters()
        replayed = dict(self._facts.get("start", {}).get("options", {"source": "live"}))
        return ours | replayed | {name: ours[name] for name in _PARAMETERS}

    def _warn_of_skew(self) -> None:
        matcher = self._matcher
        for topic in matcher.results.keys() - self._skewed if matcher.open else ():
            skew_s = matcher.skew_s(topic, matcher.open[-1])
            if skew_s is not None and not -1 - matcher.max_age_ns / 1e9 < skew_s < 0:
                self._skewed.add(topic)
                empty = matcher.results[topic][-1].stamp_ns == 0
                fault = "are empty" if empty else f"are {skew_s:+.3f} s off the frame"
                problem = (
                    f"the stamps on {topic} {fault}; copy the input's header, or set use_sim_time"
                )
                warn([problem])
                self._open().note(problem)

    def _save(self, writer: RunWriter) -> None:
        facts = self._facts
        start = facts.get("start", {}) and facts["start"] | facts.get("connected", {})
        writer.note(*start.get("problems", ()), *facts.get("finished", {}).get("problems", ()))
        writer.save(
            settings=self._settings(),
            models={self._model: facts["detector"]} if "detector" in facts else {},
            results_in_3d=self._results.in_3d,
            played_frames=self._played,
            notes=start.get("notes", []),
            **{name: start[name] for name in ("planned_frames", "inputs_hash") if start},
            **({"error": facts["failed"]["reason"]} if "failed" in facts else {}),
        )

    def run(self) -> None:
        state = "failed"
        try:
            with suppress(StoppedError):
                self.wait(lambda: self._settled == self._facts.get("finished", {}).get("frames"))
            live = "start" not in self._facts
            if "failed" not in self._facts:
                state = "complete" if live or "finished" in self._facts else "interrupted"
            elif self._facts["failed"]["by_stack"]:
                self._open()
            for outcome in self._weather.release():
                self._open().add(rows_of(outcome, self._options.scoring, self._names))
        finally:
            if self._writer:
                self._save(self._writer)
                self._writer.close(state)
        if self._writer and self._reports:
            self._report(whole=state == "complete" and not live)

    def _report(self, whole: bool) -> None:
        if not whole:
            print(
                f"Saved in {self._folder}; `mufora report {self._folder}` completes its report.",
                flush=True,
            )
        analysis = Analysis(read_run(self._folder))
        if whole and self._results.scored:
            with suppress(InputError):
                options = Options.load(**self._settings())
                save_worst(analysis.trials, open_source(options.source), options)
        write_report(analysis)
        print(closing_text(analysis), flush=True)


def main() -> None:
    run_node(Metrics)


if __name__ == "__main__":
    main()
