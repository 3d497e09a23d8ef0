"""Decides which result belongs to which frame, and when a frame has all that it will get."""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, replace

from mufora.evaluate.rows import Outcome
from mufora.frames import Detections
from mufora.frames.frame import LABELS
from mufora.messages.detections import with_ranges
from mufora.messages.ticket import Ticket

_KEPT = 512


@dataclass(frozen=True)
class Answer:
    stamp_ns: int
    received_ns: int
    found: Detections | None = None


class Ledger:
    def __init__(
        self, topics: list[str], model: str, max_age_ns: int, realtime: bool, fused: bool
    ) -> None:
        """The first of `topics` is the scored one."""
        self._model, self._max_age_ns, self._realtime, self._fused = (
            model,
            max_age_ns,
            realtime,
            fused,
        )
        self.open: deque[Ticket] = deque()
        self.answers: dict[str, deque[Answer]] = {topic: deque(maxlen=_KEPT) for topic in topics}
        self.labels: dict[int, Detections] = {}
        self.ranges: dict[int, bytes] = {}
        self._given_up_ns = self._timed_out_ns = self._since_ns = -1

    def give_up(self, up_to_ns: int, timed_out: bool) -> None:
        self._given_up_ns = up_to_ns
        if timed_out:
            self._timed_out_ns = up_to_ns

    def closed(self) -> Iterator[tuple[Ticket, Outcome]]:
        """Yield the frames that are settled, in order."""
        while self.open and (outcome := self._settle(self.open[0])):
            ticket = self.open.popleft()
            self._forget(min([ticket.stamp_ns - self._max_age_ns, *ticket.inputs.values()]))
            yield ticket, outcome

    def skew_s(self, topic: str, ticket: Ticket) -> float | None:
        """Return how far off the frame a topic's newest stamp is, if it came after the frame."""
        answers = self.answers[topic]
        if (
            answers
            and answers[-1].received_ns >= ticket.sent_ns
            and not ticket.owns(answers[-1].stamp_ns)
        ):
            return (answers[-1].stamp_ns - ticket.stamp_ns) / 1e9
        return None

    def _settle(self, ticket: Ticket) -> Outcome | None:
        frame, given_up = ticket.frame, ticket.stamp_ns <= self._given_up_ns
        if ticket.first:
            self._since_ns = min([ticket.stamp_ns, *ticket.inputs.values()])
        if LABELS in ticket.inputs:
            frame = replace(frame, labels=self.labels.get(ticket.inputs[LABELS]))
            if frame.labels is None and not given_up:
                return None
        outcome = Outcome(
            frame,
            self._model,
            ticket.size,
            ticket.stamped,
            "unreadable" if frame.unreadable else "ok",
        )
        if frame.unreadable or not self.answers:
            return outcome
        # A result from before the frame was sent cannot have seen it, whatever its stamp says.
        own = {
            topic: next(
                (
                    a
                    for a in answers
                    if ticket.owns(a.stamp_ns)
                    and (a.received_ns >= ticket.sent_ns or a.stamp_ns in ticket.inputs.values())
                ),
                None,
            )
            for topic, answers in self.answers.items()
        }
        silent = [t for t, answer in own.items() if answer is None and not self._passed(t, ticket)]
        if silent and not given_up:
            return None
        outcome = replace(
            outcome, timed_out=tuple(silent) if ticket.stamp_ns <= self._timed_out_ns else ()
        )
        scored = next(iter(own))
        answer = own[scored] or self._earlier(scored, ticket)
        if answer is None:
            return replace(outcome, status="dropped" if self._realtime else "unanswered")
        found = answer.found
        if self._fused and found is not None:
            if answer.stamp_ns in self.ranges:
                found = with_ranges(found, self.ranges[answer.stamp_ns])
            elif not (given_up or max(self.ranges, default=0) > answer.stamp_ns):
                return None
        # A stamp taken from the clock does not say which image the stack had started on.
        timed = answer is own[scored] and answer.stamp_ns in (
            ticket.stamp_ns,
            *ticket.inputs.values(),
        )
        return replace(
            outcome,
            found=found,
            latency_ms=max(answer.received_ns - ticket.sent_ns, 0) / 1e6 if timed else None,
            result_age_ms=0.0 if own[scored] else (ticket.stamp_ns - answer.stamp_ns) / 1e6,
        )

    def _passed(self, topic: str, ticket: Ticket) -> bool:
        """Whether the topic has gone on to a later frame."""
        return any(
            ticket.until_ns <= a.stamp_ns < self.open[-1].until_ns for a in self.answers[topic]
        )

    def _earlier(self, topic: str, ticket: Ticket) -> Answer | None:
        oldest_ns = max(ticket.stamp_ns - self._max_age_ns, self._since_ns)
        fresh = [a for a in self.answers[topic] if oldest_ns <= a.stamp_ns < ticket.stamp_ns]
        return max(fresh, key=lambda answer: answer.stamp_ns, default=None)

    def _forget(self, before_ns: int) -> None:
        for answers in self.answers.values():
            while answers and answers[0].stamp_ns < before_ns:
                answers.popleft()
        for table in (self.labels, self.ranges):
            for stamp_ns in [ns for ns in table if ns < before_ns] + list(table)[:-_KEPT]:
                table.pop(stamp_ns, None)
