"""Which messages of each topic go out with a frame, and under which stamps."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from mufora.errors import InputError
from mufora.frames import Array, Frame
from mufora.frames.frame import LEFT, RIGHT
from mufora.messages import cdr
from mufora.messages.clouds import write_cloud
from mufora.messages.images import write_image_like
from mufora.messages.weather import RAIN, VISIBILITY
from mufora.playback.outlets import MERGED, Outlet
from mufora.playback.timeline import Cue
from mufora.sources.readings import nearest
from mufora.sources.sequence import Recorded

INFO_OF = {"left_info": LEFT, "right_info": RIGHT}
_SAME_CLOCK_NS = 3600 * 10**9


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
class Due:
    cue: Cue
    frame: Frame
    parts: dict[str, Any]
    exact: bool
    follows: bool
    """Whether the frame recorded before this one has just been played."""

    def stamp_of(self, part: str) -> int:
        sequence = self.cue.sequence
        if self.exact:
            return self.cue.stamp_ns
        paired = sequence.pairs[part][self.cue.index]
        return int(sequence.streams[part].stamps_ns[paired]) + self.cue.shift_ns

    def _window(self, stamps_ns: Array, pairs: Array | None = None, latched: bool = False) -> range:
        """Return the messages since the frame before, up to this frame and its partner."""
        frames_ns, index = self.cue.sequence.stamps_ns, self.cue.index

        def end(frame: int) -> int:
            passed = int(np.searchsorted(stamps_ns, frames_ns[frame], "right"))
            return passed if pairs is None else max(passed, int(pairs[frame]) + 1)

        start = end(index - 1) if index else 0
        if not self.follows and latched:
            start = 0
        elif not self.follows and pairs is not None and pairs[index] >= 0:
            start = min(start, int(pairs[index]))
        return range(start, len(stamps_ns) if index + 1 == len(frames_ns) else end(index))

    def _positions(self, part: str) -> Iterator[tuple[int, int, bool]]:
        """Yield a stream's messages as position, stamp, and whether it is the frame's own."""
        stream, pairs = self.cue.sequence.streams[part], self.cue.sequence.pairs[part]
        paired = int(pairs[self.cue.index])
        for position in [paired] if self.exact else self._window(stream.stamps_ns, pairs):
            if position != paired:
                yield position, int(stream.stamps_ns[position]) + self.cue.shift_ns, False
            elif part in self.parts:
                yield position, self.stamp_of(part), True

    def outlet(self, outlet: Outlet) -> Iterator[Message]:
        def message(stamp_ns: int, load: Callable[[], Any]) -> Message:
            def write() -> bytes | None:
                part = load()
                return (
                    None
                    if part is None
                    else outlet.write(cdr.header(stamp_ns, outlet.frame_id), part, self.frame)
                )

            return Message(outlet.topic, stamp_ns, write)

        if outlet.part == MERGED:
            yield message(self.cue.stamp_ns, lambda: self.frame.clouds)
        elif outlet.part in (VISIBILITY, RAIN):
            for stamp_ns, value in self._readings(outlet.part):
                yield message(stamp_ns, partial(float, value))
        else:
            stream = self.cue.sequence.streams[outlet.part]
            for position, stamp_ns, own in self._positions(outlet.part):
                yield message(
                    stamp_ns,
                    partial(self.parts.get, outlet.part) if own else partial(stream.load, position),
                )

    def _readings(self, kind: str) -> Iterator[tuple[int, float]]:
        cue, conditions = self.cue, self.frame.conditions
        log = cue.sequence.visibility if kind == VISIBILITY else cue.sequence.rain
        if log and not self.exact and self.follows:
            since_ns = cue.sequence.stamps_ns[cue.index - 1]
            start, stop = np.searchsorted(log.stamps_ns, (since_ns, self.frame.stamp_ns), "right")
            for position in range(start, stop):
                yield int(log.stamps_ns[position]) + cue.shift_ns, log.values[position]
        elif (
            value := conditions.visibility_m if kind == VISIBILITY else conditions.rain_rate_mmh
        ) is not None:
            yield cue.stamp_ns, value

    def recorded(self, topic: Recorded) -> Iterator[Message]:
        stamps_ns = topic.messages.stamps_ns
        if topic.role and topic.role in self.cue.sequence.streams:
            for position, stamp_ns, _ in self._positions(topic.role):
                yield Message(
                    topic.topic, stamp_ns, partial(self._sensor, topic, position, stamp_ns)
                )
        elif topic.role in INFO_OF and (
            self.exact or not (self.follows or self._window(stamps_ns))
        ):
            if INFO_OF[topic.role] in self.parts:
                position = int(nearest(stamps_ns, np.asarray(self.frame.stamp_ns), 2**62))
                stamp_ns = self.stamp_of(INFO_OF[topic.role])
                yield Message(
                    topic.topic, stamp_ns, partial(self._sensor, topic, position, stamp_ns)
                )
        else:
            for position in self._window(stamps_ns, latched=topic.latched):
                stamp_ns = int(stamps_ns[position]) + self.cue.shift_ns
                stamp_ns = max(stamp_ns, self.cue.stamp_ns) if topic.latched else stamp_ns
                yield Message(topic.topic, stamp_ns, partial(self._shifted, topic, position))

    def _sensor(self, topic: Recorded, position: int, stamp_ns: int) -> bytes:
        raw = topic.messages.load(position)
        if not self.cue.variant.changes_data or topic.role not in self.parts:
            return cdr.restamped(raw, stamp_ns)
        header, part = cdr.header(stamp_ns, cdr.peek_frame_id(raw)), self.parts[topic.role]
        if topic.type == cdr.CLOUD:
            return write_cloud(header, part)
        return write_image_like(cdr.load(raw, topic.type), header, part)

    def _shifted(self, topic: Recorded, position: int) -> bytes:
        raw, shift_ns = topic.messages.load(position), self.cue.shift_ns - topic.shift_ns
        if shift_ns and topic.type == cdr.TRANSFORMS:
            message = cdr.load(raw, topic.type)
            for edge in message.transforms:
                edge.header.stamp = cdr.time(max(cdr.stamp_of(edge.header) + shift_ns, 0))
            return cdr.dump(message)
        stamp_ns, has_header = cdr.peek_stamp(raw), cdr.starts_with_header(topic.type)
        if has_header is None:  # A type that we lack: other bytes hardly ever spell the right hour.
            has_header = (
                abs(stamp_ns - int(topic.messages.stamps_ns[position]) - topic.shift_ns)
                < _SAME_CLOCK_NS
            )
        return cdr.restamped(raw, stamp_ns + shift_ns) if has_header and stamp_ns else raw
