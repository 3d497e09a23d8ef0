"""A topic's video, in which a picture is found from the keyframe before it."""

import threading
from bisect import bisect_right
from collections import OrderedDict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import av

from mufora.errors import InputError
from mufora.frames.arrays import MAX_PIXELS
from mufora.messages.nal_units import START_CODE, FrameNumbers, units_of
from mufora.messages.video import Picture
from mufora.sources.bags.index import BagTopic

_KEPT_PICTURES = 8


@dataclass
class _Coded:
    """One picture's messages."""

    begun_by: int
    indices: list[int]
    follows_loss: bool


@dataclass
class _Keyframe:
    place: int
    """In the order of decoding."""
    rank: int
    """In the order of showing, of the first picture that it gives."""
    parameters: bytes
    lost_from: int = 2**63


class Video:
    """Stamps rise in the order of showing, whichever picture's bytes their messages carry."""

    def __init__(self, topic: BagTopic, codec: str, indices: list[int]) -> None:
        """`indices` are the messages to use, in the order of their stamps."""
        self._topic, self._codec = topic, codec
        self._coded: list[_Coded] = []
        self._keyframes: list[_Keyframe] = []
        self.before_keyframe = 0
        """How many pictures are left out at the start, as nothing decodes them."""
        self._scan(sorted(indices))
        begun = {coded.begun_by for coded in self._coded}
        self.indices = [index for index in indices if index in begun] or indices
        """A message for each picture."""
        self._lock, self._kept = threading.Lock(), OrderedDict[int, Any]()
        self._running: Iterator[tuple[int, Any]] = iter(())
        self._next_rank = -1

    def _scan(self, indices: list[int]) -> None:
        parameters: dict[bytes, bytes] = {}
        numbers, waiting = FrameNumbers(), list[int]()
        for index in indices:
            units = units_of(self._data(index), self._codec)
            parameters |= {u.content[:3]: u.content for u in units if u.is_parameter_set}
            losses = [numbers.shows_loss(unit) for unit in units]
            first = next((unit for unit in units if unit.begins_picture), None)
            if first is None:
                goes_on = self._coded and any(unit.is_slice for unit in units)
                (self._coded[-1].indices if goes_on else waiting).append(index)
                continue
            if first.is_keyframe and parameters:
                known = b"".join(START_CODE + content for content in parameters.values())
                self._keyframes.append(_Keyframe(len(self._coded), len(self._coded), known))
            if not self._keyframes or (first.leads and len(self._keyframes) == 1):
                self.before_keyframe += 1
            else:
                self._keyframes[-1].rank += first.leads
                self._coded.append(_Coded(index, [*waiting, index], any(losses)))
            waiting = []

    def _data(self, index: int) -> bytes:
        """A damaged message is as good as a lost one."""
        with suppress(InputError):
            return bytes(self._topic.read(index).data.tobytes())
        return b""

    def picture(self, rank: int) -> Picture:
        if not self._keyframes:
            raise InputError(
                f"{self._topic.name}: its video has no keyframe with its parameter sets; start "
                "recording before the encoder, or let that repeat them"
            )
        with self._lock:
            frame = self._kept.get(rank) or self._decoded(rank)
        if frame is None:
            raise InputError(
                f"{self._topic.name}: its video is damaged or lacks a message, so the images from "
                "there to the next keyframe are lost"
            )
        return Picture(self._topic.read(self.indices[rank]), frame)

    def _decoded(self, rank: int) -> Any:
        keyframe = self._keyframes[bisect_right(self._keyframes, rank, key=lambda k: k.rank) - 1]
        if rank >= keyframe.lost_from:
            return None
        if keyframe.rank <= self._next_rank <= rank and (frame := self._run_to(rank)):
            return frame
        self._running, self._next_rank = self._frames(keyframe), keyframe.rank
        if (frame := self._run_to(rank)) is None:
            keyframe.lost_from = self._next_rank
        return frame

    def _run_to(self, rank: int) -> Any:
        for shown, frame in self._running:
            self._kept[shown], self._next_rank = frame, shown + 1
            if len(self._kept) > _KEPT_PICTURES:
                self._kept.popitem(last=False)
            if shown == rank:
                return frame
        return None

    def _frames(self, keyframe: _Keyframe) -> Iterator[tuple[int, Any]]:
        """Yield each picture with its rank, up to the first fault."""
        decoder: Any = av.CodecContext.create(self._codec, "r")
        decoder.options = {"err_detect": "explode", "max_pixels": str(MAX_PIXELS)}
        frames = (frame for packet in self._packets(keyframe) for frame in decoder.decode(packet))
        with suppress(av.FFmpegError):
            for rank, frame in enumerate(frames, keyframe.rank):
                if frame.is_corrupt:
                    return
                yield rank, frame

    def _packets(self, keyframe: _Keyframe) -> Iterator[Any]:
        start = keyframe.parameters
        for place in range(keyframe.place, len(self._coded)):
            if self._coded[place].follows_loss:
                return
            yield av.Packet(b"".join([start, *map(self._data, self._coded[place].indices)]))
            start = b""
        yield None  # For the pictures that the decoder still holds.
