"""A stack's result messages, and where they lie on the vehicle."""

from dataclasses import dataclass

from mufora.errors import InputError
from mufora.frames import Array, Detections
from mufora.frames.classes import ClassNames
from mufora.frames.poses import from_numbers
from mufora.frames.solids import Solid
from mufora.frames.transforms import BASE, Transforms
from mufora.messages import cdr
from mufora.messages.frame_info import FrameInfo
from mufora.messages.results import Objects, read_objects

_KEPT_NS = 60 * 10**9


@dataclass(frozen=True)
class Result:
    topic: str
    stamp_ns: int
    frame_id: str
    raw: bytes = b""
    published_ns: int = 0
    """Wall-clock time."""
    objects: Objects | None = None
    """Once they are read."""
    faults: tuple[str, ...] = ()

    @property
    def boxes(self) -> Detections:
        return self.objects if isinstance(self.objects, Detections) else Detections.of()

    @property
    def solids(self) -> list[Solid]:
        return self.objects if isinstance(self.objects, list) else []


def read_result(topic: str, raw: bytes, type_name: str, names: ClassNames) -> Result:
    faults: list[str] = []
    objects = read_objects(raw, type_name, names, topic, faults)
    stamp_ns, frame_id = cdr.peek_stamp(raw), cdr.peek_frame_id(raw)
    return Result(topic, stamp_ns, frame_id, raw, objects=objects, faults=tuple(faults))


def camera_of(result: Result, info: FrameInfo) -> str | None:
    """Return the scored camera whose pixels a result is in, or None if it is another's."""
    frame_id = result.frame_id
    if frame_id in info.cameras:
        return frame_id
    named = [name for name in info.cameras if frame_id in info.frame_ids[name]]
    if len(named) == 1:
        return named[0]
    if not named and any(frame_id in frames for frames in info.frame_ids.values()):
        return None
    if len(info.cameras) == 1:
        return info.cameras[0]
    if not info.cameras:
        raise InputError(
            f"{result.topic}: holds boxes in an image, but no camera is scored; publish them in 3D"
        )
    raise InputError(
        f"{result.topic}: its frame {frame_id!r} is not that of one of the cameras "
        f"{', '.join(info.cameras)}; copy the image's header, or choose one with --cameras"
    )


class Placing:
    """Brings results in 3D into `base_link`, by the transforms of their own stamp."""

    def __init__(self) -> None:
        self._recorded = Transforms()
        self._fixed: dict[str, object] = {}
        """As they came, since each frame repeats them."""
        self._camera_frames: set[str] = set()
        self.published = Transforms()
        """What `/tf` and `/tf_static` carry, for frames that the stack itself adds."""

    def add(self, info: FrameInfo) -> None:
        if info.first:
            self._recorded, self._fixed = Transforms(), {}
        self._camera_frames = {frame for frames in info.frame_ids.values() for frame in frames}
        for child, parent, stamp_ns, numbers in info.transforms:
            if stamp_ns is not None:
                self._recorded.add(child, parent, stamp_ns, numbers)
            elif self._fixed.get(child) != (parent, numbers):
                self._fixed[child] = parent, numbers
                self._recorded.fix(child, parent, from_numbers(numbers))
        for track in (*self._recorded.tracks.values(), *self.published.tracks.values()):
            track.forget(info.stamp_ns - _KEPT_NS)

    def is_beside_cameras(self, frame_id: str) -> bool:
        """Whether a frame belongs to the vehicle or the world, and is no camera's."""
        return frame_id not in self._camera_frames and self._recorded.joined(BASE, frame_id)

    def base_from(self, result: Result, base_ns: int) -> Array | None:
        transforms = (
            self._recorded if self._recorded.joined(BASE, result.frame_id) else self.published
        )
        return transforms.lookup_across(BASE, base_ns, result.frame_id, result.stamp_ns)

    def solids(self, result: Result, base_ns: int) -> list[Solid] | None:
        """Return None while no transform leads from the result's frame."""
        if not result.solids:
            return []
        base_from_result = self.base_from(result, base_ns)
        return (
            None if base_from_result is None else [s.moved(base_from_result) for s in result.solids]
        )
