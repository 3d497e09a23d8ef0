"""Puts frames together again from the sensor topics."""

from collections import OrderedDict, defaultdict
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

from mufora.errors import InputError
from mufora.frames import Calibration, Frame
from mufora.frames.frame import LEFT, LIDARS, RIGHT
from mufora.messages import cdr
from mufora.messages.clouds import read_cloud
from mufora.messages.images import read_image
from mufora.messages.ticket import Ticket
from mufora.messages.transforms import Tree
from mufora.playback.outlets import own_topics
from mufora.playback.profile import load_profile
from mufora.ros.node import Callback, Node
from mufora.ros.results import follow_transforms
from mufora.sources.sequence import LIDAR_TOLERANCE_NS, STEREO_TOLERANCE_NS

KEPT_MESSAGES = 24


class Sensors:
    """Keeps the last few messages of each sensor, and decodes them only when asked."""

    def __init__(
        self, node: Node, on_message: Callable[[str, int], None], prefix: str = ""
    ) -> None:
        self._node, self._on_message, self._prefix = node, on_message, prefix
        self._kept: dict[str, OrderedDict[int, bytes]] = defaultdict(OrderedDict)
        self._types: dict[str, str] = {}
        self._infos: dict[str, bytes] = {}
        self._tree = Tree()
        self.add(LEFT, RIGHT, *LIDARS[:2])

    def add(self, *parts: str) -> None:
        for part in parts:
            if part not in self._types:
                self._types[part] = ""
                self._node.follow(
                    self._prefix + own_topics()[part], partial(self._connect, part), KEPT_MESSAGES
                )

    def follow_calibration(
        self, on_info: Callable[[str, bytes], None] = lambda side, raw: None
    ) -> None:
        """For live sensors, whose frames come without a ticket."""
        self._tree = follow_transforms(self._node)

        def connect(side: str, kind: str) -> Callback:
            def heard(raw: bytes) -> None:
                self._infos[side] = raw
                on_info(side, raw)

            return heard

        for side, camera in load_profile().cameras.items():
            self._node.follow(self._prefix + camera.info[0], partial(connect, side))

    def _connect(self, part: str, kind: str) -> Callback:
        self._types[part], kept = kind, self._kept[part]

        def heard(raw: bytes) -> None:
            stamp_ns = cdr.peek_stamp(raw)
            kept[stamp_ns] = raw
            if len(kept) > KEPT_MESSAGES:
                kept.popitem(last=False)
            self._on_message(part, stamp_ns)

        return heard

    def connected(self, part: str) -> bool:
        return bool(self._types.get(part))

    def raw(self, part: str, stamp_ns: int) -> bytes | None:
        return self._kept[part].get(stamp_ns)

    def awaits(self, ticket: Ticket) -> bool:
        """Whether a part of the frame is still on its way."""
        wanted = (
            (self._kept[part], ns) for part, ns in ticket.inputs.items() if part in self._types
        )
        return any(ns not in kept and max(kept, default=-1) < ns for kept, ns in wanted)

    def parts(self, stamps_ns: dict[str, int]) -> dict[str, Any]:
        parts = {}
        for part, stamp_ns in stamps_ns.items():
            if raw := self.raw(part, stamp_ns):
                with suppress(InputError):
                    parts[part] = (read_cloud if part in LIDARS else read_image)(
                        cdr.load(raw, self._types[part])
                    )
        return parts

    def nearest(self, stamp_ns: int) -> dict[str, int]:
        found = {}
        for part, kept in self._kept.items():
            best_ns = min(kept, key=lambda ns: abs(ns - stamp_ns), default=-(2**62))
            if abs(best_ns - stamp_ns) <= (
                STEREO_TOLERANCE_NS if part == RIGHT else LIDAR_TOLERANCE_NS
            ):
                found[part] = best_ns
        return found

    def live_frame(self, stamp_ns: int, stamps_ns: dict[str, int]) -> Frame:
        return Frame("live", str(stamp_ns), stamp_ns, calibration=self._calibration()).with_parts(
            self.parts(stamps_ns)
        )

    def _calibration(self) -> Calibration | None:
        infos = [
            cdr.load(self._infos[s], cdr.CAMERA_INFO) if s in self._infos else None
            for s in (LEFT, RIGHT)
        ]
        frames = {
            part: cdr.peek_frame_id(next(reversed(kept.values())))
            for part, kept in self._kept.items()
            if kept and part in LIDARS
        }
        return self._tree.calibration(infos[0], infos[1], frames)
