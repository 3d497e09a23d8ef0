"""One topic's or sensor's messages, read on demand."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, auto
from pathlib import Path
from typing import Any, Generic, TypeVar

import numpy as np

from mufora.frames import Array
from mufora.frames.images import Layout, layout_of

T = TypeVar("T")
UNSTAMPED_PERIOD_NS = 100_000_000


@dataclass(frozen=True)
class Stream(Generic[T]):
    """In the order of their stamps."""

    stamps_ns: Array
    load: Callable[[int], T]
    topic: str = ""
    """If it comes from a bag, as does `frame_id`."""
    frame_id: str = ""
    message: Callable[[int], Any] = lambda position: None
    """An image of a bag as its ROS message."""
    file: Callable[[int], Path] | None = None
    bits: int = 16
    """How many are used, of an image that has 16."""
    stands_alone: bool = True
    """False if an image's message cannot be read without knowing the others, as video."""
    is_video: bool = False
    check: Callable[[int], Any] | None = None
    """As `load` for an image, but faster as long as nobody looks at the pixels."""

    def layout(self, position: int) -> Layout:
        """Of an image."""
        if self.file:
            return layout_of(self.file(position))
        pixels: Any = self.load(position)
        return Layout((pixels.shape[1], pixels.shape[0]))

    @staticmethod
    def of_files(
        stamps_ns: Array, folder: Path, names: list[str], read: Callable[[Path], Any]
    ) -> "Stream[Any]":
        def file(position: int) -> Path:
            return folder / names[position]

        return Stream(stamps_ns, lambda position: read(file(position)), file=file)


def unstamped(count: int) -> Array:
    # Not from zero, which ROS reads as "no stamp".
    return (np.arange(count, dtype=np.int64) + 10) * UNSTAMPED_PERIOD_NS


class Role(Enum):
    """What a bag's topic is to us."""

    IMAGE = auto()
    CAMERA_INFO = auto()
    CLOUD = auto()
    VISIBILITY = auto()
    RAIN = auto()
    LABELS = auto()
    """Ground truth, which goes into a converted bag but never to a stack."""
    UNCHANGEABLE = auto()
    """It shows the surroundings in a form that cannot be given weather, as raw packets do."""
    UNAFFECTED = auto()
    """A radar or IMU, which passes as it is."""
    OTHER = auto()


@dataclass(frozen=True)
class Recorded:
    """A bag's topic, to be passed on under its own name."""

    topic: str
    type: str
    messages: Stream[bytes]
    role: Role = Role.OTHER
    sensor: str = ""
    """The camera or LiDAR that it belongs to."""
    latched: bool = False
    definition: str = ""
    shift_ns: int = 0
    """How far the headers within the messages are ahead of the stream's stamps."""
