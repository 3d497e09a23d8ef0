"""Publishes a source frame by frame, in lockstep with whatever consumes it."""

import time
from collections.abc import Iterable
from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from mufora.errors import InputError, RunError
from mufora.messages import cdr, topics
from mufora.messages.frame_info import write_frame_info
from mufora.messages.status import write_status
from mufora.options import ClusterOptions, Options, PaperOptions
from mufora.pipeline.fingerprint import inputs_hash
from mufora.playback.bag_writer import BagWriter, write_bag
from mufora.playback.playlist import Playlist, Step, TopicType
from mufora.playback.profile import load_profile
from mufora.playback.schedule import Message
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
from mufora.sources.cameras import require_cameras
from mufora.sources.opening import open_source
from mufora.sources.sequence import Source
from mufora.sources.stream import Recorded, Role

_LARGE = (*cdr.IMAGES, cdr.CLOUD)
_NOT_OURS = {*PaperOptions.names(), *ClusterOptions.names()}


def _can_publish(topic: Recorded) -> bool:
    return topic.role is Role.LABELS or bool(installed(topic.type))


class Replay(Node):
    NAME = graph.REPLAY
    GRACE_S = 1.2

    def start(self) -> None:
        options = self._options = self.options(
            Options, *(n for n in Options.names() if n not in _NOT_OURS)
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
        self._status, self._controls = Status(self), Controls(self, options, playlist.timeline)
        self._clock = Clock(self, self._controls, options.stack.realtime)
        self._lockstep = Lockstep(self, options, self._clock.set, self._status.tell)
        inputs = [topic for topic in self._publishers if playlist.topics[topic].is_input]
        self._connections = Connections(self, options, self._publishers, inputs)
        self._sent, self._played = 0, bytearray(len(playlist.timeline))
        self._problems, self._warned = list[str](), set(source.problems)
        self._before_stack = set[bytes]()
        self._stack: Stack | None = None
        self.resources.callback(self._stop_stack)
        self.polls.append(lambda: self._stack.require_alive() if self._stack else None)
        wanted = options.player.topics
        self._in_clear_air = {
            t: why for t, why in playlist.in_clear_air().items() if not wanted or t in wanted
        }
        self.polls.append(self._refuse_clear_air)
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
            topics=list(self._publishers),
            images=self._detected_images(),
            sensors=[topic for topic in dict.fromkeys(sensors) if topic in self._publishers],
        )

    def _advertise(self, topic: str, kind: TopicType) -> Any:
        learn(kind.type)
        depth = 1 if topic == topics.TF_STATIC else 8 if kind.type in _LARGE else 1000
        return self.publisher(topic, kind.type, depth, kind.latched)

    def _refuse_clear_air(self) -> None:
        for topic, reason in self._in_clear_air.items():
            if readers := self._connections.stack_readers(topic):
                raise InputError(
                    f"{readers[0].node_name} subscribes to {topic}, which would show it clear air: "
                    f"{reason}; feed it images and clouds, or leave the topic out with --topics"
                )

    def _record(self, path: Path) -> None:
        self._bag = self.resources.enter_context(write_bag(path))
        self.resources.callback(setattr, self, "_bag", None)

        def keep(topic: str, kind: str, raw: bytes) -> None:
            if self._bag:
                self._bag.write(topic, TopicType(kind), self._clock.now_ns, raw)

        for topic in {*graph.awaited(self._options), topics.DETECTIONS_3D, topics.RANGES}:
            self.follow(topic, lambda kind, topic=topic: partial(keep, topic, kind))  # type: ignore[misc]

    def run(self) -> None:
        try:
            if self._options.stack.stack:
                self._connections.require_no_results()
            self._connect(self._playlist.timeline.start_ns)
            if not self._options.detector.models:
                self._suit_the_stack()
            self._status.tell(
                "connected", notes=self._playlist.notes(), planned_frames=len(self._played)
            )
            with Progress(len(self._played)) as progress:
                position, after_ns = 0, None
                while position < len(self._played) or self._options.player.loop:
                    position, after_ns = self._play_from(
                        position % len(self._played), after_ns, progress
                    )
            self._refuse_clear_air()
        except (InputError, RunError) as error:
            by_stack = bool(self._options.stack.stack) and isinstance(error, RunError)
            self._status.tell("failed", reason=str(error), by_stack=by_stack)
            self._status.flush(0.3)
            self.resources.close()  # A recording of a failure is the one most worth keeping.
            raise
        if self._bag:
            self.wait(lambda: False, 0.2)  # For the last frame's results.
        warn([problem for problem in self._problems if problem not in self._warned])
        self._status.tell(
            "finished", frames=self._sent, problems=list(dict.fromkeys(self._problems))
        )
        self.resources.close()  # The stack and the bag need not wait for the report.
        self.polls.remove(self._refuse_clear_air)
        self.wait(lambda: not self.publishers_of(topics.FRAME_DONE), 600)

    def _suit_the_stack(self) -> None:
        self._playlist.play_to({t for t in self._publishers if self._connections.stack_readers(t)})
        self._controls.timeline = self._playlist.timeline
        self._played = bytearray(len(self._playlist.timeline))

    def _play_from(
        self, position: int, after_ns: int | None, progress: Progress
    ) -> tuple[int, int | None]:
        """Play to the end or to a jump. Return where and when to go on."""
        controls, timeline = self._controls, self._playlist.timeline
        with closing(self._playlist.steps(timeline.slots(position, after_ns))) as steps:
            for step in steps:
                slot = step.slot
                if slot.first and self._stack and self._sent:
                    self._connect(
                        min([slot.stamp_ns, *(message.stamp_ns for message in step.messages)])
                    )
                if controls.hold() or slot.first:
                    self._clock.restart_pace()
                if controls.jump is not None:
                    break
                controls.position, after_ns = slot.position, slot.until_ns
                progress.step(not self._played[slot.position], step.info.frame.sequence)
                self._play(step)
                if slot.last:
                    self._lockstep.drain()
        self._lockstep.drain()
        position, controls.jump = len(timeline) if controls.jump is None else controls.jump, None
        return position, max(after_ns or 0, self._clock.now_ns + 1)

    def _stop_stack(self) -> None:
        if stack := self._stack:
            self._stack = None
            stack.stop(self.stopping.is_set)

    def _connect(self, start_ns: int) -> None:
        if self._stack:  # Tracks and cached transforms must not leak into the next sequence.
            self._stop_stack()
            self._connections.forget_since(self._before_stack)
        if command := self._options.stack.stack:
            self._before_stack = self._connections.known()
            self._stack = Stack(command)
        self._connections.wait(lambda: self._clock.set(start_ns - 1, again=True))

    def _play(self, step: Step) -> None:
        slot, last_ns = step.slot, step.slot.until_ns - 1
        if step.messages and step.messages[0].topic == topics.TF_STATIC:
            self._lockstep.drain()  # Frames in flight still need the old transforms.
        info = replace(step.info, repeated=bool(self._played[slot.position]))
        # The info goes before the first image, so that no answer to that can overtake it.
        images_ns = (info.inputs[name].stamp_ns for name in info.frame.views)
        first_ns = min([slot.stamp_ns, *images_ns])
        self._send((m for m in step.messages if m.stamp_ns < first_ns), last_ns)
        self._clock.run_until(first_ns)
        info = replace(info, sent_ns=time.time_ns())
        self._publish(topics.CONDITIONS, slot.stamp_ns, write_frame_info(info))
        self._send((m for m in step.messages if m.stamp_ns >= first_ns), last_ns)
        # After the data, so that a timer which this wakes finds the frame there.
        self._clock.set(min(max([slot.stamp_ns, *(m.stamp_ns for m in step.messages)]), last_ns))
        self._sent += 1
        self._played[slot.position] = 1
        self._tell_of(step)
        self._lockstep.hold(info)

    def _send(self, messages: Iterable[Message], last_ns: int) -> None:
        for message in messages:
            kind = self._playlist.topics[message.topic]
            if publisher := self._publishers.get(message.topic):
                self._clock.run_until(min(message.stamp_ns, last_ns))
                kept = kind.latched or (self._bag and not kind.is_copy)
                wanted = kept or publisher.get_subscription_count()
                if wanted and (raw := message.serialized(self._problems)):
                    self._publish(message.topic, message.stamp_ns, raw)
            elif kind.is_truth and self._bag and (raw := message.serialized(self._problems)):
                self._bag.write(message.topic, kind, message.stamp_ns, raw)

    def _tell_of(self, step: Step) -> None:
        slot, frame = step.slot, step.info.frame
        if len(self._warned) < MAX_WARNINGS:
            warn([problem for problem in frame.problems if problem not in self._warned])
            self._warned.update(frame.problems)
        if self._diagnostics.get_subscription_count():
            facts = {"frame": slot.position + 1, "frames": len(self._played)}
            self._diagnostics.publish(write_status(slot.stamp_ns, self.NAME, facts, frame.sequence))

    def _publish(self, topic: str, stamp_ns: int, raw: bytes) -> None:
        self._publishers[topic].publish(raw)
        if self._bag:
            self._bag.write(topic, self._playlist.topics[topic], stamp_ns, raw)


def main() -> None:
    run_node(Replay)


if __name__ == "__main__":
    main()
