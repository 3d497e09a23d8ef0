"""Publishes a source frame by frame, in lockstep with whatever consumes it."""

import time
from contextlib import closing
from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

from mufora.errors import InputError, RunError
from mufora.frames.transforms import BASE
from mufora.lockstep.control import Control
from mufora.messages import cdr, topics
from mufora.messages.frame_info import write_frame_info
from mufora.messages.status import write_status
from mufora.options import NOT_FOR_NODES, Options, StackOptions
from mufora.pipeline.fingerprint import inputs_hash
from mufora.pipeline.reportable import wanted_classes
from mufora.playback.bag_writer import BagWriter, write_bag
from mufora.playback.playlist import Playlist, Step, TopicType
from mufora.playback.profile import load_profile
from mufora.playback.schedule import Message
from mufora.progress import MAX_WARNINGS, Progress, warn
from mufora.ros import graph
from mufora.ros.clock import Clock
from mufora.ros.controls import Controls
from mufora.ros.driver import Driver
from mufora.ros.node import Node, run_node
from mufora.ros.status import Status
from mufora.ros.trial import Trial
from mufora.ros.types import installed, learn
from mufora.sources.cameras import require_cameras
from mufora.sources.opening import open_source
from mufora.sources.sequence import Source
from mufora.sources.stream import Recorded, Role
from mufora.view.layout import Setup
from mufora.view.scene import Scene

_LARGE = (*cdr.IMAGES, cdr.CLOUD)
_NEVER_NS = 2**63
_NOT_OURS = {name for group in NOT_FOR_NODES for name in group.names()}


def _can_publish(topic: Recorded) -> bool:
    return topic.role is Role.LABELS or bool(installed(topic.type))


def _setup_of(source: Source) -> Setup:
    sequence = source.sequences[0]
    scene, rig = Scene(sequence.frame(sequence.indices[0])), sequence.first_rig
    is_placed = BASE in rig.transforms.frames
    return Setup(bool(sequence.scored), bool(sequence.lidars), scene.all_round, is_placed)


class Replay(Node):
    NAME = graph.REPLAY
    GRACE_S = 1.2

    def times_messages(self) -> bool:
        return self.options(StackOptions, "realtime").realtime

    def start(self) -> None:
        options = self._options = self.options(
            Options, *(n for n in Options.names() if n not in _NOT_OURS)
        )
        self._control_s = self.parameter(
            "control_s", -1.0, "if not negative, play blank frames for so long after each sequence"
        )
        source = open_source(options.source)
        if options.detector.models:
            require_cameras(source)
        # The dataset's names are always there. A topic that nobody hears costs nothing.
        profiles = list(dict.fromkeys([load_profile(), load_profile(options.player.profile)]))
        self._playlist = playlist = Playlist(source, options, profiles, _can_publish)
        playlist.counts_points = options.scoring.fuse
        playlist.framed_only = bool(options.detector.models) and not (
            options.stack.wait_for or options.output.record
        )
        self._publishers = {
            topic: self._advertise(topic, playlist.topics[topic]) for topic in self._chosen_topics()
        }
        self._diagnostics = self.publisher(topics.DIAGNOSTICS, cdr.DIAGNOSTICS)
        self._status = Status(self)
        self._controls = Controls(self, options, playlist.timeline, self._tell_state)
        self._clock = Clock(self, self._controls, options.stack)
        self._trial = trial = Trial(self, options, playlist, self._publishers)
        self._driver = Driver(self, options, self._clock, trial.pings, self._send)
        self._control_ns, self._largest_bytes = range(0), 0
        self._sent, self._played = 0, bytearray(len(playlist.timeline))
        self._problems, self._warned = list[str](), set(source.problems)
        self._bag: BagWriter | None = None
        if options.output.record:
            self._record(Path(options.output.record))
        self._announce(source)

    def _chosen_topics(self) -> list[str]:
        playlist, wanted = self._playlist, set(self._options.player.topics)
        if unknown := wanted - playlist.topics.keys() - playlist.in_clear_air().keys():
            known = ", ".join(sorted(playlist.topics))
            raise InputError(f"--topics {min(unknown)}: not in this source; it has {known}")
        needed = {topics.CONDITIONS, topics.TF_STATIC, *self._detected_images()}
        public = (topic for topic, kind in playlist.topics.items() if not kind.is_truth)
        return [topic for topic in public if not wanted or topic in wanted | needed]

    def _detected_images(self) -> dict[str, str]:
        """Return our detector's topics, each with the camera's name if its frame does not tell."""
        images = {}
        for sequence, routes in (
            self._playlist.routes.items() if self._options.detector.models else ()
        ):
            frames = [frame for name in sequence.scored for frame in routes.frame_ids[name]]
            for name in sequence.scored:
                own = routes.frame_ids[name][0]
                images[routes.home_topics[name]] = name if frames.count(own) > 1 else ""
        return images

    def _announce(self, source: Source) -> None:
        recorded = [topic for sequence in source.sequences for topic in sequence.recorded]
        problems, sensors = list(source.problems), []
        if lacking := sorted({f"{t.topic} ({t.type})" for t in recorded if not _can_publish(t)}):
            problems.append(
                f"topics left out, as their types are not installed: {', '.join(lacking)}"
            )
        for sequence, routes in self._playlist.routes.items():
            fused = (*sequence.first_rig.companions(sequence.scored), *sequence.lidars)
            sensors += [routes.home_topics.get(name) for name in fused]
        warn(problems)
        self._status.tell(
            "start",
            options={k: v for k, v in self._options.as_parameters().items() if k not in _NOT_OURS},
            inputs_hash=inputs_hash(source, self._options),
            planned_frames=len(self._played),
            problems=problems,
            images=self._detected_images(),
            setup=vars(_setup_of(source)) if self._options.output.viewer == "rviz" else None,
            wanted=vars(wanted_classes(source, self._options)),
            sensors=[topic for topic in dict.fromkeys(sensors) if topic in self._publishers],
        )

    def _tell_state(self, state: str) -> None:
        self._status.tell("state", state=state)

    def _advertise(self, topic: str, kind: TopicType) -> Any:
        learn(kind.type)
        depth = 1 if topic == topics.TF_STATIC else 8 if kind.type in _LARGE else 1000
        return self.publisher(topic, kind.type, depth, kind.latched)

    def _record(self, path: Path) -> None:
        self._bag = self.resources.enter_context(write_bag(path))
        self.resources.callback(setattr, self, "_bag", None)

        def keep(topic: str, kind: str, raw: bytes) -> None:
            if self._bag and cdr.peek_stamp(raw) not in self._control_ns:
                self._bag.write(topic, TopicType(kind), self._clock.now_ns, raw)

        fused = topics.DETECTIONS_3D, topics.RANGES, topics.MARKERS
        for topic in {*graph.awaited(self._options), *fused}:
            self.follow(topic, lambda kind, topic=topic: partial(keep, topic, kind))  # type: ignore[misc]

    def run(self) -> None:
        trial, playlist = self._trial, self._playlist
        try:
            trial.connect(self._clock, playlist.timeline.start_ns)
            if not self._options.detector.models:
                self._suit_the_stack()
            notes = playlist.notes() + trial.notes()
            self._status.tell(
                "connected",
                notes=notes,
                planned_frames=len(self._played),
                unread_cameras=playlist.unread_cameras(),
                sensors_read=trial.sensors_read(),
            )
            self._controls.tell_state()
            with Progress(len(self._played)) as progress:
                position, after_ns = 0, None
                while position < len(self._played) or self._options.player.loop:
                    position, after_ns = self._play_from(
                        position % len(self._played), after_ns, progress
                    )
            trial.end()
        except (InputError, RunError) as error:
            by_stack = bool(self._options.stack.stack) and error.exit_code == RunError.exit_code
            reason = (
                f"{error} (in the blank frames after a sequence)" if self._in_control else error
            )
            self._status.tell("failed", reason=str(reason), by_stack=by_stack)
            self.polls.clear()
            self._driver.flush()
            self._status.flush(0.3)
            self.resources.close()  # A recording of a failure is the one most worth keeping.
            raise
        if self._bag:
            self.wait(lambda: False, 0.2)  # For the last frame's results.
        self._problems += trial.lockstep.stamp_faults(trial.results.matcher.topics)
        self._problems += [
            f"{topic} has several results for one frame, of which the last is scored"
            for topic in sorted(trial.results.matcher.has_replaced)
        ]
        warn([problem for problem in self._problems if problem not in self._warned])
        self._tell_state("finished")
        self._status.tell(
            "finished",
            frames=self._driver.settled,
            problems=list(dict.fromkeys(self._problems)),
            doubts=trial.lockstep.doubts,
        )
        self.resources.close()  # The stack and the bag need not wait for the report.
        self.wait(lambda: not self.publishers_of(topics.FRAME_DONE), 600)

    @property
    def _in_control(self) -> bool:
        return self._control_ns.stop == _NEVER_NS

    def _suit_the_stack(self) -> None:
        readers = self._trial.connections.stack_readers
        self._playlist.play_to({topic for topic in self._publishers if readers(topic)})
        self._controls.timeline = self._playlist.timeline
        self._played = bytearray(len(self._playlist.timeline))

    def _play_from(
        self, position: int, after_ns: int | None, progress: Progress
    ) -> tuple[int, int | None]:
        """Play to a jump or to the end of the sequence. Return where and when to go on."""
        controls, timeline, readable = self._controls, self._playlist.timeline, None
        count = timeline.next_sequence(position) - position
        with closing(
            self._playlist.steps(islice(timeline.slots(position, after_ns), count))
        ) as steps:
            for step in steps:
                slot, frame = step.slot, step.info.frame
                if slot.first and self._options.stack.stack and self._sent:
                    first_ns = min([slot.stamp_ns, *(m.stamp_ns for m in step.messages)])
                    self._trial.connect(self._clock, first_ns)
                if controls.hold() or slot.first:
                    self._clock.restart_pace()
                if controls.jump is not None:
                    break
                controls.position, after_ns = slot.position, slot.until_ns
                progress.step(not self._played[slot.position], frame.sequence)
                self._play(step)
                if readable is None or len(step.info.inputs) >= len(readable.info.inputs):
                    readable = step
        if readable and after_ns and self._control_s >= 0 and controls.jump is None:
            after_ns = self._play_control(readable, after_ns)
        self._driver.run(self._trial.lockstep.drain())
        position, controls.jump = position + count if controls.jump is None else controls.jump, None
        return position, max(after_ns or 0, self._clock.now_ns)

    def _play(self, step: Step) -> None:
        slot, trial = step.slot, self._trial
        if step.messages and step.messages[0].topic == topics.TF_STATIC:
            self._driver.run(trial.lockstep.drain())  # Frames in flight need the old transforms.
        info = replace(step.info, repeated=bool(self._played[slot.position]))
        if self._bag:
            kind = self._playlist.topics[topics.CONDITIONS]
            self._bag.write(topics.CONDITIONS, kind, slot.stamp_ns, write_frame_info(info))
        if (conditions := self._publishers[topics.CONDITIONS]).get_subscription_count():
            labels = {} if trial.connections.on_trial else info.frame.labels
            conditions.publish(
                write_frame_info(replace(info, frame=replace(info.frame, labels=labels)))
            )
        self._sent += 1
        self._played[slot.position] = 1
        self._tell_of(step)
        trial.results.add_frame(info)
        self._driver.run(trial.lockstep.play(info, self._wanted(step)))

    def _play_control(self, step: Step, after_ns: int) -> int:
        """Play blank frames until the stack has forgotten, or should have. Return their end."""
        control = Control(self._control_s, self._options, self._trial.results.read)
        self._driver.on_control, self._control_ns = control.add, range(after_ns, _NEVER_NS)
        for elapsed_s, blank in control.play(self._playlist.blank_steps(step, after_ns)):
            self._driver.run(self._trial.lockstep.play(blank.info, self._wanted(blank), elapsed_s))
            after_ns = max(blank.slot.until_ns, *(ns + 1 for ns in blank.info.input_stamps_ns), 0)
        self._control_ns = range(self._control_ns.start, after_ns)
        return after_ns

    def _wanted(self, step: Step) -> list[Message]:
        """Return the messages that go out. What the stack may not have is only recorded."""
        wanted = []
        for message in step.messages:
            kind, publisher = (
                self._playlist.topics[message.topic],
                self._publishers.get(message.topic),
            )
            is_recorded = self._bag and not self._in_control and not kind.is_copy
            if publisher and message.topic not in self._trial.withheld:
                if kind.latched or is_recorded or publisher.get_subscription_count():
                    wanted.append(message)
            elif is_recorded and (kind.is_truth or message.topic == topics.LABELS):
                self._keep(message, message.serialized(self._problems))
        return wanted

    def _send(self, message: Message) -> None:
        if raw := message.serialized(self._problems):
            if len(raw) > self._largest_bytes:
                self._largest_bytes = len(raw)
                self._trial.require_room(len(raw))
            self._trial.lockstep.on_sent(message, time.time_ns())
            self._publishers[message.topic].publish(raw)
            self._keep(message, raw)

    def _keep(self, message: Message, raw: bytes | None) -> None:
        if self._bag and raw and not self._in_control:
            kind = self._playlist.topics[message.topic]
            self._bag.write(message.topic, kind, message.stamp_ns, raw)

    def _tell_of(self, step: Step) -> None:
        slot, frame = step.slot, step.info.frame
        if len(self._warned) < MAX_WARNINGS:
            warn([problem for problem in frame.problems if problem not in self._warned])
            self._warned.update(frame.problems)
        if self._diagnostics.get_subscription_count():
            facts = {"frame": slot.position + 1, "frames": len(self._played)}
            self._diagnostics.publish(write_status(slot.stamp_ns, self.NAME, facts, frame.sequence))


def main() -> None:
    run_node(Replay)


if __name__ == "__main__":
    main()
