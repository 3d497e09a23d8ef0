"""Joins results with their frames and the weather, and writes the run folder as it goes."""

import time
from collections import Counter, deque
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import Any

from mufora.detect.detector import model_name
from mufora.errors import InputError
from mufora.evaluate.control import control_lines
from mufora.evaluate.rows import NO_MODEL, Outcome, rows_of
from mufora.evaluate.run_writer import RunWriter
from mufora.files import BEFORE_ROWS, new_run_folder, require_new
from mufora.frames import Frame
from mufora.frames.rig import VEHICLE
from mufora.frames.solids import all_round
from mufora.messages import cdr, topics
from mufora.messages.answers import AnsweredFrame, Parts, from_parts
from mufora.options import DetectorOptions, Options, OutputOptions, ScoringOptions
from mufora.playback.outcomes import NoTransformError, outcomes_of
from mufora.playback.results import Result
from mufora.report.preload import preload_report
from mufora.ros import graph
from mufora.ros.answers import Answers
from mufora.ros.live_weather import LiveWeather
from mufora.ros.node import Node, StoppedError, run_node
from mufora.ros.status import hear_status

_PARAMETERS = (
    *ScoringOptions.names(),
    *OutputOptions.names(),
    *("model", "class_names", "visibility_topic", "rain_topic"),
    *("wait_for", "max_lag", "max_age", "realtime"),
)
_TRANSFORM_WAIT_S = 5.0
_DETECTOR_WAIT_S = 2.0
_USUAL = DetectorOptions()


class Metrics(Node):
    NAME = graph.METRICS
    GRACE_S = 1.45

    def start(self) -> None:
        options = self._options = self.options(Options, *_PARAMETERS)
        self._reports = self.parameter("report", True, "write the report at the end")
        if self._reports:  # After a signal, there is no time for that.
            preload_report()
        self._folder = new_run_folder(options.output.out)
        require_new(self._folder, but=BEFORE_ROWS)
        self._writer: RunWriter | None = None
        self._facts: dict[str, dict[str, Any]] = {}
        self._waiting: deque[AnsweredFrame] = deque()
        self._live: deque[Outcome] = deque()
        self._settled = self._played = 0
        self._named_by_s = time.monotonic() + _DETECTOR_WAIT_S
        self._waits_since_s: float | None = None
        self._in_3d, self._faults = False, Counter[str]()
        self._weather = LiveWeather(self, options.source.readings)
        topic = topics.FUSED_ANSWERS if graph.has_fusion(options) else topics.ANSWERS
        self._answers = Answers(self, options, topic, self._on_frame, self._on_live_result)
        self._names = self._answers.results.names
        hear_status(self, self._on_status)
        self._done = self.publisher(topics.FRAME_DONE, cdr.HEADER, 100, latched=True)
        self.polls.append(self._write_settled)  # A result may have waited for a transform.

    @cached_property
    def _model(self) -> str:
        """Our own `model` parameter is only a default, unless a replay has set it."""
        options = self._options
        if "detector" in self._facts:
            return str(self._facts["detector"]["name"])
        if options.detector.models and (self._answers.replayed or options.detector != _USUAL):
            return model_name(options.detector.models[0])
        return next(iter(graph.scorable(options)), "")

    def _on_status(self, event: str, facts: dict[str, Any]) -> None:
        self._facts[event] = facts

    def _on_frame(self, parts: Parts) -> None:
        if (answered := from_parts(parts)).settled:
            self._weather.now_ns = answered.info.stamp_ns
            self._waiting.append(answered)
            self._write_settled()

    def _on_live_result(self, result: Result) -> None:
        """Each result is a frame."""
        self._weather.now_ns = stamp_ns = result.stamp_ns
        frame, sensor, found = Frame("live", str(stamp_ns), stamp_ns), result.frame_id, result.boxes
        self._in_3d = self._answers.results.matcher.in_3d
        if self._in_3d:
            sensor, found = VEHICLE, all_round(self._answers.placing.solids(result, stamp_ns) or [])
        self._live.append(
            Outcome(frame, sensor or "camera", "", found=found, inferences=1, faults=result.faults)
        )
        self._write_settled()

    def _write_settled(self) -> None:
        is_named = self._answers.replayed or "detector" in self._facts
        if not is_named and time.monotonic() < self._named_by_s:
            return  # A detector node's name may come after its results.
        while self._live:
            outcome = self._live.popleft()
            self._write(outcome.frame.stamp_ns, replace(outcome, model=self._model))
        while self._waiting and (outcomes := self._outcomes(self._waiting[0])) is not None:
            answered = self._waiting.popleft()
            if answered.control_s is not None:
                self._open().add_control(
                    control_lines(outcomes, answered.control_s, self._options.scoring, self._names)
                )
            elif not answered.info.repeated:
                self._played += 1
                for outcome in outcomes:
                    self._write(answered.info.stamp_ns, outcome)
            self._settled += 1
            self._done.publish(cdr.dump(cdr.header(answered.info.stamp_ns)))

    def _outcomes(self, answered: AnsweredFrame) -> list[Outcome] | None:
        """Return None while a transform may be on its way."""
        placing, model = self._answers.placing, self._model if answered.result_type else NO_MODEL
        self._in_3d = answered.in_3d
        if self._waits_since_s is None:
            placing.add(answered.info)
        try:
            outcomes = outcomes_of(
                answered, model, self._names, placing, self._options.stack.realtime
            )
        except NoTransformError:
            self._waits_since_s = self._waits_since_s or time.monotonic()
            if time.monotonic() - self._waits_since_s > _TRANSFORM_WAIT_S:
                raise
            return None
        self._waits_since_s = None
        return outcomes

    def _write(self, stamp_ns: int, outcome: Outcome) -> None:
        writer = self._open()
        self._faults.update(outcome.faults)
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

    def _save(self, writer: RunWriter) -> None:
        facts = self._facts
        start = facts.get("start", {}) and facts["start"] | facts.get("connected", {})
        writer.note(*start.get("problems", ()), *facts.get("finished", {}).get("problems", ()))
        if (unscored := self._answers.frames_heard - self._settled) > 0 and self.stopping.is_set():
            writer.note(f"the last {unscored} frames had no results yet, and are left out")
        writer.save(
            settings=self._settings(),
            models={self._model: facts["detector"]["facts"]} if "detector" in facts else {},
            results_in_3d=self._in_3d,
            faults=self._faults,
            not_repeatable=facts.get("finished", {}).get("doubts", []),
            played_frames=self._played,
            notes=start.get("notes", []),
            unread_cameras=start.get("unread_cameras", []),
            sensors_read=start.get("sensors_read", []),
            **{name: start[name] for name in ("planned_frames", "inputs_hash") if start},
            **({"error": facts["failed"]["reason"]} if "failed" in facts else {}),
        )

    def run(self) -> None:
        state = "failed"
        try:
            with suppress(StoppedError):
                self.wait(lambda: self._settled == self._facts.get("finished", {}).get("frames"))
            live, self._named_by_s = "start" not in self._facts, 0.0
            if live:
                self._write_settled()
            if live and self._answers.frames_heard and not self._played:
                raise InputError(
                    "nothing was scored: no frame got its results; is a detector running?"
                )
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
        if self._writer and state == "complete":
            self._writer.require_scored()
        if self._writer and self._reports:
            self._report(whole=state == "complete" and not live)

    def _report(self, whole: bool) -> None:
        if not whole:
            print(
                f"Saved in {self._folder}; `mufora report {self._folder}` completes its report.",
                flush=True,
            )
        # Only here, as a run of `check` or `limit` does without them.
        from mufora.batch.pictures import save_worst
        from mufora.evaluate.run import read_run
        from mufora.report.analysis import Analysis
        from mufora.report.build import write_report
        from mufora.report.sentences import closing_text
        from mufora.sources.opening import open_source

        analysis = Analysis(read_run(self._folder))
        if whole and self._answers.results.matcher.scored:
            with suppress(InputError):
                options = Options.load(**self._settings())
                save_worst(analysis.trials, open_source(options.source), options)
        write_report(analysis)
        print(closing_text(analysis), flush=True)


def main() -> None:
    run_node(Metrics)


if __name__ == "__main__":
    main()
