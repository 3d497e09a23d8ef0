"""Joins results with their frames and the weather, and writes the run folder as it goes."""

import time
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

from mufora.detect.detector import model_name
from mufora.errors import InputError
from mufora.evaluate.rows import Outcome
from mufora.evaluate.run import read_run
from mufora.evaluate.run_writer import RunWriter
from mufora.files import new_run_folder, require_new
from mufora.frames import Calibration, Frame
from mufora.messages import cdr, topics
from mufora.messages.detections import read_detections
from mufora.messages.ticket import Ticket, read_ticket
from mufora.progress import warn
from mufora.report.build import write_report
from mufora.report.words import closing_text
from mufora.ros import graph
from mufora.ros.ledger import Answer, Ledger
from mufora.ros.live_weather import LiveWeather
from mufora.ros.node import Callback, Node, StoppedError, run_node
from mufora.ros.results import Results
from mufora.ros.status import hear_status
from mufora.sources.opening import open_source


class Metrics(Node):
    NAME = graph.METRICS
    GRACE_S = 1.45

    def start(self) -> None:
        settings = self.settings
        self._folder = new_run_folder(settings.out)
        require_new(self._folder)
        awaited, scored = graph.awaited(settings), graph.results_topic(settings)
        self._model = model_name(settings.models[0]) if settings.models else scored or "none"
        self._max_age_ns = round(max(settings.max_age, settings.max_lag) * 1e9)
        self._ledger = Ledger(
            awaited, self._model, self._max_age_ns, settings.realtime, graph.has_fusion(settings)
        )
        self._writer: RunWriter | None = None
        self._facts: dict[str, dict[str, Any]] = {}
        self._calibration: Calibration | None = None
        self._closed, self._skewed, self._weather = 0, set[str](), LiveWeather(self)
        self._results = {
            topic: Results(self, topic, partial(self._connect, topic)) for topic in awaited
        }
        self._scored = self._results.get(scored)
        hear_status(self, self._on_status)
        self.listen(topics.CONDITIONS, cdr.DIAGNOSTICS, self._on_ticket, depth=1000)
        self.listen(topics.LABELS, cdr.DETECTIONS_2D, self._on_labels, depth=1000)
        self.listen(topics.RANGES, cdr.CLOUD, self._on_ranges, depth=1000)
        self._done = self.advertise(topics.FRAME_DONE, cdr.HEADER, 100)

    def _connect(self, topic: str, reader: object) -> Callback:
        return partial(self._on_result, topic)

    def _on_status(self, event: str, facts: dict[str, Any]) -> None:
        self._facts[event] = facts
        if event == "start":
            self._weather.leave_to_replay(facts["topics"])
        if event == "give_up":
            self._warn_of_skew()
            self._ledger.give_up(**facts)
            self._write_closed()

    def _on_ticket(self, raw: bytes) -> None:
        ticket = read_ticket(raw)
        self._calibration, self._weather.now_ns = ticket.frame.calibration, ticket.stamp_ns
        self._ledger.open.append(ticket)
        self._write_closed()

    def _on_labels(self, raw: bytes) -> None:
        self._ledger.labels[cdr.peek_stamp(raw)] = read_detections(
            cdr.load(raw, cdr.DETECTIONS_2D), placed=True
        )
        self._write_closed()

    def _on_ranges(self, raw: bytes) -> None:
        self._ledger.ranges.setdefault(cdr.peek_stamp(raw), raw)
        self._write_closed()

    def _on_result(self, topic: str, raw: bytes) -> None:
        received_ns, stamp_ns, results = time.time_ns(), cdr.peek_stamp(raw), self._results[topic]
        replayed = "start" in self._facts
        if replayed and not self._weather.now_ns:
            return  # From before the first frame.
        found = results.read(raw, self._calibration) if results is self._scored else None
        if replayed or self.publishers_of(topics.CONDITIONS):
            self._ledger.answers[topic].append(Answer(stamp_ns, received_ns, found))
            self._write_closed()
        elif found is not None:  # Live, where each result is a frame.
            self._weather.now_ns = stamp_ns
            self._write(
                stamp_ns,
                Outcome(
                    Frame("live", str(stamp_ns), stamp_ns), self._model, None, True, "ok", found
                ),
            )

    def _write_closed(self) -> None:
        for ticket, outcome in self._ledger.closed():
            if ticket.scored:
                unscorable = self._scored and not self._scored.reader
                self._write(
                    ticket.stamp_ns, replace(outcome, model="none") if unscorable else outcome
                )
            self._closed += 1
            self._done.publish(cdr.dump(cdr.header(ticket.stamp_ns)))

    def _write(self, stamp_ns: int, outcome: Outcome) -> None:
        writer = self._open()
        for joined in self._weather.join(stamp_ns, outcome):
            writer.add(joined.rows())

    def _open(self) -> RunWriter:
        """Not before the first frame, so that a false start leaves no folder in the way."""
        if self._writer is None:
            self._writer = RunWriter(self._folder, self.settings, "replay")
            self._save()

        return self._writer

    def _warn_of_skew(self) -> None:
        for topic in self._ledger.answers.keys() - self._skewed if self._ledger.open else ():
            ticket: Ticket = self._ledger.open[-1]
            skew_s = self._ledger.skew_s(topic, ticket)
            if skew_s is not None and not -1 - self._max_age_ns / 1e9 < skew_s < 0:
                self._skewed.add(topic)
                empty = self._ledger.answers[topic][-1].stamp_ns == 0
                fault = "are empty" if empty else f"are {skew_s:+.3f} s off the frame"
                problem = (
                    f"the stamps on {topic} {fault}; copy the input's header, or set use_sim_time"
                )
                warn([problem])
                self._open().note(problem)

    def _save(self) -> None:
        assert self._writer
        facts, start = self._facts, self._facts.get("start", {})
        self._writer.note(
            *start.get("problems", ()), *facts.get("finished", {}).get("problems", ())
        )
        self._writer.save(
            models={self._model: facts["detector"]} if "detector" in facts else {},
            results_in_3d=bool(self._scored and self._scored.in_space),
            **({"planned_frames": start["planned_frames"]} if start else {}),
            **({"error": facts["failed"]["reason"]} if "failed" in facts else {}),
        )

    def run(self) -> None:
        state = "failed"
        try:
            with suppress(StoppedError):
                self.wait(lambda: self._closed == self._facts.get("finished", {}).get("frames"))
            live = "start" not in self._facts
            state = (
                "failed"
                if "failed" in self._facts
                else "complete"
                if live or "finished" in self._facts
                else "interrupted"
            )
            if "failed" in self._facts and self.settings.stack:
                self._open()
            for outcome in self._weather.release():
                self._open().add(outcome.rows())
        finally:
            if self._writer:
                self._save()
                self._writer.close(state)
        if self._writer and self.declare("report", True, "write the report at the end"):
            self._report(whole=state == "complete" and not live)

    def _report(self, whole: bool) -> None:
        if not whole:
            print(
                f"Saved in {self._folder}; `mufora report {self._folder}` completes its report.",
                flush=True,
            )
        source = None
        with suppress(InputError):
            source = (
                open_source(self.settings)
                if whole and self._scored and self._scored.reader
                else None
            )
        print(closing_text(write_report(read_run(self._folder), source)), flush=True)


def main() -> None:
    run_node(Metrics)


if __name__ == "__main__":
    main()
