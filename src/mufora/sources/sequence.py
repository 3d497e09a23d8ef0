"""What every source is made of: sequences of stamped streams, read on demand."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path
from typing import Any, Generic, TypeVar

import numpy as np

from mufora.errors import InputError
from mufora.frames import Array, Calibration, Conditions, Frame
from mufora.frames.frame import DEPTH, LABELS, LEFT, RECORDED, RIGHT
from mufora.sources.readings import Readings, nearest

T = TypeVar("T")
CLOUDS = "clouds"
EVERYTHING = frozenset({LEFT, RIGHT, LABELS, DEPTH, CLOUDS})
UNSTAMPED_PERIOD_NS = 100_000_000
STEREO_TOLERANCE_NS = 20_000_000
LIDAR_TOLERANCE_NS = 500_000_000


@dataclass(frozen=True)
class Stream(Generic[T]):
    """One sensor's messages, in the order of their stamps."""

    stamps_ns: Array
    load: Callable[[int], T]

    @staticmethod
    def of_files(
        stamps_ns: Array, folder: Path, names: list[str], read: Callable[[Path], Any]
    ) -> "Stream[Any]":
        return Stream(stamps_ns, lambda index: read(folder / names[index]))


@dataclass(frozen=True)
class Recorded:
    """A bag's topic, to be passed on as it is."""

    topic: str
    type: str
    messages: Stream[bytes]
    role: str | None = None
    """What we read from it: a stream's name, `left_info`, `right_info`, `visibility` or `rain`."""
    latched: bool = False
    definition: str = ""
    shift_ns: int = 0
    """How far the headers within the messages are ahead of the stream's stamps."""


def unstamped(count: int) -> Array:
    # Not from zero, which ROS reads as "no stamp".
    return (np.arange(count, dtype=np.int64) + 10) * UNSTAMPED_PERIOD_NS


@dataclass(frozen=True, eq=False)
class Sequence:
    """One continuous recording, with a frame at each of `stamps_ns`."""

    name: str
    stamps_ns: Array
    streams: Mapping[str, Stream[Any]]
    """By `left`, `right`, `labels`, `depth`, or a LiDAR's name."""
    conditions: Conditions = field(default_factory=Conditions)
    calibration: Callable[[int], Calibration | None] = lambda index: None
    names: list[str] | None = None
    frame_conditions: list[Conditions] | None = None
    visibility: Readings | None = None
    rain: Readings | None = None
    stamped: bool = True
    """False for a set of unrelated images."""
    labels_are_regions: bool = False
    variant: str = RECORDED
    recorded: tuple[Recorded, ...] = ()
    poses: Callable[[int], Array | None] = lambda index: None
    """`world_from_camera` of a moving rig."""
    moving: bool = False
    chosen: Array | None = None
    """The frames to use, if not all."""

    @property
    def indices(self) -> list[int]:
        return list(range(len(self.stamps_ns))) if self.chosen is None else self.chosen.tolist()

    @property
    def lidars(self) -> list[str]:
        return [name for name in self.streams if name not in EVERYTHING]

    @cached_property
    def pairs(self) -> dict[str, Array]:
        """For each stream, the message that belongs to each frame, or -1."""
        return {name: self._pair(name, stream) for name, stream in self.streams.items()}

    def _pair(self, name: str, stream: Stream[Any]) -> Array:
        if np.array_equal(stream.stamps_ns, self.stamps_ns):
            return np.arange(len(self.stamps_ns))  # Holds also where stamps repeat.
        tolerance_ns = {LEFT: 0, LABELS: 0, DEPTH: 0, RIGHT: STEREO_TOLERANCE_NS}.get(name)
        if tolerance_ns is None and len(stream.stamps_ns) > 1:
            # Past one period a scan is missing, and its neighbour shows another moment.
            tolerance_ns = min(int(np.median(np.diff(stream.stamps_ns))), LIDAR_TOLERANCE_NS)
        return nearest(
            stream.stamps_ns,
            self.stamps_ns,
            LIDAR_TOLERANCE_NS if tolerance_ns is None else tolerance_ns,
        )

    def progress(self, index: int) -> float:
        """Return how far into the recording a frame is, from 0 to 1."""
        first_ns, last_ns = int(self.stamps_ns[0]), int(self.stamps_ns[-1])
        return (int(self.stamps_ns[index]) - first_ns) / max(last_ns - first_ns, 1)

    def matches(self, pattern: str) -> bool:
        return self.name == pattern or fnmatchcase(self.name.lower(), pattern.lower())

    def frame_name(self, index: int) -> str:
        return self.names[index] if self.names else str(self.stamps_ns[index])

    def conditions_at(self, index: int) -> Conditions:
        known = self.frame_conditions[index] if self.frame_conditions else self.conditions
        stamp_ns = int(self.stamps_ns[index])
        raw_m, smoothed_m = self.visibility.at(stamp_ns) if self.visibility else (None, None)
        rain_mmh = self.rain.at(stamp_ns)[0] if self.rain else None
        return known.measured(raw_m, smoothed_m, rain_mmh)

    def frame(self, index: int, parts: Collection[str] = EVERYTHING) -> Frame:
        """Read a frame's `parts`. A broken file is left out and named in `problems`."""
        loaded, problems = {}, {}
        for name, stream in self.streams.items():
            position = int(self.pairs[name][index])
            if position >= 0 and (name if name in EVERYTHING else CLOUDS) in parts:
                try:
                    loaded[name] = stream.load(position)
                except InputError as error:
                    problems[name] = str(error)
        return Frame(
            self.name,
            self.frame_name(index),
            int(self.stamps_ns[index]),
            self.conditions_at(index),
            self.variant,
            calibration=self.calibration(index),
            labels_are_regions=self.labels_are_regions,
            unreadable=LEFT in self.streams and LEFT in parts and LEFT not in loaded,
            problems=tuple(problems.values()),
        ).with_parts(loaded)


@dataclass(frozen=True)
class Topic:
    name: str
    type: str
    messages: int


@dataclass(frozen=True)
class Source:
    name: str
    kind: str
    sequences: list[Sequence]
    problems: list[str] = field(default_factory=list)
    topics: list[Topic] | None = None
    refusal: str = ""
    """Why it can be listed but not played."""
