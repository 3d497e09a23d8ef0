"""Publishes a source frame by frame, in lockstep with whatever consumes it."""

import time
from collections.abc import Iterable
from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from mufora.errors import InputError, RunError
from mufora.frames.frame import LEFT
from mufora.messages import cdr, topics
from mufora.messages.ticket import write_status, write_ticket
from mufora.playback.bag_writer import BagWriter, write_bag
from mufora.playback.due import Message
from mufora.playback.outlets import own_topics
from mufora.playback.profile import load_profile
from mufora.playback.script import Script, Step, TopicType
from mufora.progress import MAX_WARNINGS, Progress, warn
from mufora.ros import graph
from mufora.ros.clock import Clock
from mufora.ros.connecting import Connections
from mufora.ros.controls import Controls
from mufora.ros.lockstep import Lockstep
from mufora.ros.node import Node, run_node
from mufora.ros.stack import Stack
from mufora.ros.status import Status
from mufora.ros.types import installed, learn
from mufora.sources.opening import open_source

_LARGE = (cdr.IMAGE, cdr.COMPRESSED_IMAGE, cdr.CLOUD)


class Replay(Node):
    NAME = graph.REPLAY
    GRACE_S = 1.2

    def start(self) -> None:
        settings = self.settings
        source = open_source(settings)
        if settings.models and not all(LEFT in sequence.streams for sequence in source.sequences):
            raise InputError(f"{source.name}: has no camera images to detect in; use --model none")
        # Our own nodes always read the dataset's names. A topic that nobody hears costs nothing.
        self._script = Script(source, settings, [load_profile(), load_profile(settings.profile)])
        self._problems = list(source.problems)
        self._outlets = {
            topic: self._advertise(topic, kind) for topic, kind in self._chosen_topics().items()
        }
        self._diagnostics = self.advertise(topics.DIAGNOSTICS, cdr.DIAGNOSTICS)
        self._status, self._controls = Status(self), Controls(self, self._script.timeline)
        self._time = Clock(self, self._controls)
        self._lockstep = Lockstep(self, self._time.set, self._status.tell)
        sensors = [p for topic, p in self._outlets.items() if self._script.topics[topic].sensor]
        others = [publisher for publisher in self._outlets.values() if publisher not in sensors]
        self._connections = Connections(self, sensors, others)
        self._sent, self._played = 0, bytearray(len(self._script.timeline))
        self._warned, self._before_stack = set[str](), set[bytes]()
        self._stack: Stack | None = None
        self.resources.callback(self._stop_stack)
        self.polls.append(lambda: self._stack.require_alive() if self._stack else None)
        self._bag: BagWriter | None = None
        if settings.record:
            self._record(Path(settings.record))
        warn(self._problems)
        self._status.tell(
            "start",
            planned_frames=len(self._played),
            problems=self._problems,
            topics=list(self._outlets),
        )
        self._problems = []

    def _chosen_topics(self) -> dict[str, TopicType]:
        known, wanted = self._script.topics, set(self.settings.topics)
        if unknown := wanted - known.keys():
            raise InputError(
                f"--topics {min(unknown)}: not in this source; it has {', '.join(sorted(known))}"
            )
        if lacking := sorted({kind.type for kind in known.values() if not installed(kind.type)}):
            self._problems.append(
                f"topics left out, as their types are not installed: {', '.join(lacking)}"
            )
        needed = {
            topics.CONDITIONS,
            topics.LABELS,
            topics.TF_STATIC,
            *[own_topics()[LEFT]] * len(self.settings.models),
        }
        return {
            t: kind
            for t, kind in known.items()
            if installed(kind.type) and (not wanted or t in wanted | needed)
        }

    def _advertise(self, topic: str, kind: TopicType) -> Any:
        learn(kind.type)
        return self.advertise(
            topic,
            kind.type,
            1 if topic == topics.TF_STATIC else 8 if kind.type in _LARGE else 1000,
            kind.latched,
        )

    def _record(self, path: Path) -> None:
        self._bag = self.resources.enter_context(write_bag(path))
        self.resources.callback(setattr, self, "_bag", None)

        def keep(topic: str, kind: str, raw: bytes) -> None:
            if self._bag:
                self._bag.write(topic, TopicType(kind), self._time.now_ns, raw)

        for topic in {*graph.awaited(self.settings), topics.DETECTIONS_3D, topics.RANGES}:
            self.follow(topic, lambda kind, topic=topic: partial(keep, topic, kind))  # type: ignore[misc]

    def run(self) -> None:
        try:
            with Progress(len(self._played)) as progress:
                position, after_ns = 0, None
                while position < len(self._played) or self.settings.loop:
                    position, after_ns = self._play_from(
                        position % len(self._played), after_ns, progress
                    )
        except (InputError, RunError) as error:
            self._status.tell("failed", reason=str(error))
            self._status.flush(0.3)
            self.resources.close()  # A recording of a failure is the one most worth keeping.
            raise
        if self._bag:
            self.wait(lambda: False, 0.2)  # For the last frame's results.
        warn(self._problems)
        self._status.tell("finished", frames=self._sent, problems=self._problems)
        self.resources.close()  # The stack and the bag need not wait for the report.
        self.wait(lambda: not self.publishers_of(topics.FRAME_DONE), 600)

    def _play_from(
        self, position: int, after_ns: int | None, progress: Progress
    ) -> tuple[int, int | None]:
        """Play to the end or to a jump. Return where and when to go on."""
        controls, timeline = self._controls, self._script.timeline
        with closing(self._script.steps(timeline.cues(position, after_ns))) as steps:
            for step in steps:
                if step.cue.first:
                    self._connect(step)
                if controls.hold() or step.cue.first:
                    self._time.restart_pace()
                if controls.jump is not None:
                    break
                controls.position, after_ns = step.cue.position, step.cue.until_ns
                progress.step(not self._played[step.cue.position], step.ticket.frame.sequence)
                self._play(step)
                if step.cue.last:
                    self._lockstep.drain()
        self._lockstep.drain()
        position, controls.jump = len(timeline) if controls.jump is None else controls.jump, None
        return position, max(after_ns or 0, self._time.now_ns + 1)

    def _stop_stack(self) -> None:
        if stack := self._stack:
            self._stack = None
            stack.stop(self.stopping.is_set)

    def _connect(self, step: Step) -> None:
        if self._stack:  # Tracks and cached transforms must not leak into the next sequence.
            self._stop_stack()
            self._connections.forget_since(self._before_stack)
        if self.settings.stack:
            self._before_stack = self._connections.known()
            self._stack = Stack(self.settings.stack)
        if self._stack or not self._sent:
            start_ns = min([step.cue.stamp_ns, *(message.stamp_ns for message in step.messages)])
            self._connections.wait(lambda: self._time.set(start_ns - 1, again=True))

    def _play(self, step: Step) -> None:
        cue, last_ns = step.cue, step.cue.until_ns - 1
        if step.messages and step.messages[0].topic == topics.TF_STATIC:
            self._lockstep.drain()  # Frames in flight still need the old transforms.
        self._send((m for m in step.messages if m.stamp_ns < cue.stamp_ns), last_ns)
        self._time.run_until(cue.stamp_ns)
        ticket = replace(
            step.ticket,
            inputs={
                p: ns for p, ns in step.ticket.inputs.items() if own_topics()[p] in self._outlets
            },
            scored=not self._played[cue.position],
            sent_ns=time.time_ns(),
        )
        self._publish(topics.CONDITIONS, cue.stamp_ns, write_ticket(ticket))
        self._send((m for m in step.messages if m.stamp_ns >= cue.stamp_ns), last_ns)
        # After the data, so that a timer which this wakes finds the frame there.
        self._time.set(min(max([cue.stamp_ns, *(m.stamp_ns for m in step.messages)]), last_ns))
        self._sent += 1
        self._played[cue.position] = 1
        self._tell_of(step)
        self._lockstep.hold(ticket)

    def _send(self, messages: Iterable[Message], last_ns: int) -> None:
        for message in messages:
            if out := self._outlets.get(message.topic):
                self._time.run_until(min(message.stamp_ns, last_ns))
                kept = self._bag or self._script.topics[message.topic].latched
                if (kept or out.get_subscription_count()) and (
                    raw := message.serialized(self._problems)
                ):
                    self._publish(message.topic, message.stamp_ns, raw)

    def _tell_of(self, step: Step) -> None:
        cue, frame = step.cue, step.ticket.frame
        if len(self._warned) < MAX_WARNINGS:
            warn([problem for problem in frame.problems if problem not in self._warned])
            self._warned.update(frame.problems)
        if self._diagnostics.get_subscription_count():
            facts = {"frame": cue.position + 1, "frames": len(self._played)}
            self._diagnostics.publish(write_status(cue.stamp_ns, self.NAME, facts, frame.sequence))

    def _publish(self, topic: str, stamp_ns: int, raw: bytes) -> None:
        self._outlets[topic].publish(raw)
        if self._bag:
            self._bag.write(topic, self._script.topics[topic], stamp_ns, raw)


def main() -> None:
    run_node(Replay)


if __name__ == "__main__":
    main()
