"""Which messages of each topic go out with a frame, and under which stamps."""

from bisect import bisect_left
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from mufora.errors import InputError
from mufora.frames import Array, Frame
from mufora.frames.transforms import BASE
from mufora.messages import cdr, topics
from mufora.messages.clouds import rewrite_cloud
from mufora.messages.images import dump_image
from mufora.messages.weather import RAIN, VISIBILITY, write_reading
from mufora.pipeline.stages import Stages
from mufora.playback.outputs import Output
from mufora.playback.timeline import Slot
from mufora.sources.pairing import NONE, nearest
from mufora.sources.stream import Recorded, Role

_SAME_CLOCK_NS = 3600 * 10**9
_MAX_POSE_WAIT_NS = 500_000_000


@dataclass(frozen=True)
class Message:
    topic: str
    stamp_ns: int
    write: Callable[[], bytes | None]
    """Called only if someone listens. None if there turns out to be nothing to send."""

    def serialized(self, problems: list[str]) -> bytes | None:
        try:
            return self.write()
        except InputError as error:
            problems.append(str(error))
            return None


@dataclass(frozen=True)
class Schedule:
    slot: Slot
    frame: Frame
    """In its variant."""
    stages: Stages
    exact: bool
    follows: bool
    """Whether the frame recorded before this one has just been played."""
    framed_only: bool
    """Whether to leave out the scored cameras' images that are in no frame."""
    _others: dict[tuple[str, int], Frame] = field(default_factory=dict)

    def stamp_of(self, recorded_ns: int) -> int:
        """Return the stamp under which a part of the frame goes out."""
        return self.slot.stamp_ns if self.exact else recorded_ns + self.slot.shift_ns

    def output(self, output: Output) -> Iterator[Message]:
        def write(stamp_ns: int, position: int) -> bytes | None:
            frame = self.frame if output.once_a_frame else self._holding(output.sensor, position)
            return output.write(cdr.header(stamp_ns, output.frame_id), frame) if frame else None

        if not output.once_a_frame:
            moments = list(self._positions(output.sensor))
        elif output.sensor in self.frame.scored:
            moments = [(NONE, self.stamp_of(self.frame.scored[output.sensor]))]
        else:
            moments = [(NONE, self.slot.stamp_ns)] if output.type == cdr.CLOUD else []
        for position, stamp_ns in moments:
            yield Message(output.topic, stamp_ns, partial(write, stamp_ns, position))

    def readings(self, topic: str) -> Iterator[Message]:
        slot, conditions = self.slot, self.frame.conditions
        if topic == topics.VISIBILITY:
            kind, log, value = VISIBILITY, slot.sequence.visibility, conditions.visibility_m
        else:
            kind, log, value = RAIN, slot.sequence.rain, conditions.rain_rate_mmh
        readings = [] if value is None else [(slot.stamp_ns, value)]
        if log and self.follows and not self.exact and not slot.variant.adds_weather:
            since_ns = slot.sequence.stamps_ns[slot.index - 1]
            due = slice(*np.searchsorted(log.stamps_ns, (since_ns, self.frame.stamp_ns), "right"))
            stamps_ns = (log.stamps_ns[due] + slot.shift_ns).tolist()
            readings = list(zip(stamps_ns, log.values[due].tolist(), strict=True))
        for stamp_ns, reading in readings:
            yield Message(
                topic, stamp_ns, partial(write_reading, kind, cdr.header(stamp_ns, BASE), reading)
            )

    def recorded(self, topic: Recorded) -> Iterator[Message]:
        stamps_ns, sequence = topic.messages.stamps_ns, self.slot.sequence
        if topic.role in (Role.IMAGE, Role.CLOUD):
            for position, stamp_ns in self._positions(topic.sensor):
                yield Message(
                    topic.topic, stamp_ns, partial(self._sensor, topic, position, stamp_ns)
                )
        elif topic.role is Role.CAMERA_INFO and topic.sensor in sequence.images:
            yield from self._camera_infos(topic)
        elif topic.topic == topics.TF:
            yield from self._poses(topic)
        else:
            for position in self._window(stamps_ns, latched=topic.latched):
                stamp_ns = int(stamps_ns[position]) + self.slot.shift_ns
                stamp_ns = max(stamp_ns, self.slot.stamp_ns) if topic.latched else stamp_ns
                yield Message(topic.topic, stamp_ns, partial(self._shifted, topic, position))

    def _window(
        self, stamps_ns: Array, until: Callable[[int], int] = lambda index: 0, latched: bool = False
    ) -> range:
        """Return the messages since the frame before, up to this one or the later time `until`."""
        frames_ns, index = self.slot.sequence.stamps_ns, self.slot.index

        def end(frame: int) -> int:
            return int(np.searchsorted(stamps_ns, max(frames_ns[frame], until(frame)), "right"))

        start = end(index - 1) if index and (self.follows or not latched) else 0
        return range(start, len(stamps_ns) if index + 1 == len(frames_ns) else end(index))

    def _positions(self, sensor: str) -> Iterator[tuple[int, int]]:
        """Yield the position and stamp of a sensor's messages."""
        sequence = self.slot.sequence
        stamps_ns, pairs = sequence.stream(sensor).stamps_ns, sequence.pairs[sensor]
        own = int(pairs[self.slot.index])
        positions = set()
        if not self.exact and not (self.framed_only and sensor in sequence.scored):
            positions = set(self._window(stamps_ns, lambda i: sequence.stamp_of(sensor, i) or 0))
        if sensor in sequence.scored:  # Each of its images goes out with the frame that scores it.
            near = pairs[max(self.slot.index - 8, 0) : self.slot.index + 9]
            positions -= set(near.tolist())
        if own != NONE and (self.exact or not self.follows or sensor in sequence.scored):
            positions.add(own)
        for position in sorted(positions):
            yield position, self.stamp_of(int(stamps_ns[position]))

    def _holding(self, sensor: str, position: int) -> Frame | None:
        """Return a frame in this variant that holds a message, or None if that is unreadable."""
        sequence, frame = self.slot.sequence, self.frame
        is_own = position == sequence.pairs[sensor][self.slot.index]
        if not (is_own and sensor in (*frame.scored, *frame.views, *frame.scans)):
            if (sensor, position) not in self._others:
                recorded = sequence.frame_around(sensor, position, self.slot.index)
                self._others[sensor, position] = self.stages.apply(
                    recorded, [self.slot.variant], sequence
                )[0]
            frame = self._others[sensor, position]
            if sensor not in (*frame.views, *frame.scans) and frame.problems:
                raise InputError(frame.problems[-1])
        return frame if sensor in (*frame.views, *frame.scans) else None

    def _sensor(self, topic: Recorded, position: int, stamp_ns: int) -> bytes | None:
        sensor, frame = topic.sensor, self.frame
        is_video = topic.role is Role.IMAGE and self.slot.sequence.images[sensor].is_video
        if not (self.slot.variant.changes_data or is_video):
            is_own = position == self.slot.sequence.pairs[sensor][self.slot.index]
            if is_own and sensor in frame.scored and sensor not in frame.views:
                return None
            return cdr.restamped(topic.messages.load(position), stamp_ns)
        holding = self._holding(sensor, position)
        if holding is None:
            return None
        if topic.role is Role.IMAGE:
            return cdr.restamped(dump_image(holding.views[sensor].message), stamp_ns)
        cloud = holding.scans[sensor].cloud
        return rewrite_cloud(topic.messages.load(position), topic.type, stamp_ns, cloud)

    def _camera_infos(self, topic: Recorded) -> Iterator[Message]:
        """They go out with their images. After a jump, the nearest one is repeated."""
        sequence, stamps_ns = self.slot.sequence, topic.messages.stamps_ns
        due = self._window(stamps_ns, lambda index: sequence.stamp_of(topic.sensor, index) or 0)
        moments = [] if self.exact else [(p, int(stamps_ns[p]) + self.slot.shift_ns) for p in due]
        image_ns = sequence.stamp_of(topic.sensor, self.slot.index)
        if image_ns is not None and (self.exact or not (self.follows or moments)):
            moments = [
                (int(nearest(stamps_ns, np.asarray(image_ns), 2**62)), self.stamp_of(image_ns))
            ]
        for position, stamp_ns in moments:
            write = partial(_restamped, topic, position, stamp_ns)
            yield Message(topic.topic, stamp_ns, write)

    def _poses(self, topic: Recorded) -> Iterator[Message]:
        """tf2 does not extrapolate, so the poses around all of a frame's stamps go out with it."""
        sequence, stamps_ns = self.slot.sequence, topic.messages.stamps_ns
        transforms = sequence.first_rig.transforms
        tracks = [
            transforms.tracks[f].stamps_ns
            for f in transforms.ancestry(BASE)
            if f in transforms.tracks
        ]

        def span_ns(index: int) -> list[int]:
            parts_ns = (
                sequence.stamp_of(name, index) for name in (*sequence.scored, *sequence.lidars)
            )
            return sorted([int(sequence.stamps_ns[index]), *filter(None, parts_ns)])

        def covered_ns(index: int) -> int:
            last_ns = span_ns(index)[-1]
            following = (own[min(bisect_left(own, last_ns), len(own) - 1)] for own in tracks if own)
            return min(max([last_ns, *following]), last_ns + _MAX_POSE_WAIT_NS)

        due, span = self._window(stamps_ns, covered_ns), span_ns(self.slot.index)
        start = due.start
        if not self.follows:
            before = (own[max(bisect_left(own, span[0]) - 1, 0)] for own in tracks if own)
            start = min(start, int(np.searchsorted(stamps_ns, min(before, default=span[0]))))
        for position in range(start, due.stop):
            # Not after the data that needs it.
            stamp_ns = int(stamps_ns[position])
            if stamp_ns <= covered_ns(self.slot.index):
                stamp_ns = min(stamp_ns, span[-1])
            yield Message(
                topic.topic, stamp_ns + self.slot.shift_ns, partial(self._shifted, topic, position)
            )

    def _shifted(self, topic: Recorded, position: int) -> bytes:
        raw, shift_ns = topic.messages.load(position), self.slot.shift_ns - topic.shift_ns
        if shift_ns and topic.type == cdr.TRANSFORMS:
            message = cdr.load(raw, topic.type)
            for edge in message.transforms:
                edge.header.stamp = cdr.time(max(cdr.stamp_of(edge.header) + shift_ns, 0))
            return cdr.dump(message)
        stamp_ns, has_header = cdr.peek_stamp(raw), cdr.starts_with_header(topic.type)
        if has_header is None:  # A type that we lack: other bytes hardly ever spell the right hour.
            logged_ns = int(topic.messages.stamps_ns[position]) + topic.shift_ns
            has_header = abs(stamp_ns - logged_ns) < _SAME_CLOCK_NS
        return cdr.restamped(raw, stamp_ns + shift_ns) if has_header and stamp_ns else raw


def _restamped(topic: Recorded, position: int, stamp_ns: int) -> bytes:
    return cdr.restamped(topic.messages.load(position), stamp_ns)
