from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from mufora.frames.arrays import Array, Cloud, Image
from mufora.frames.calibration import Calibration
from mufora.frames.conditions import Conditions
from mufora.frames.detections import Detections

RECORDED = "recorded"
LEFT, RIGHT, LABELS, DEPTH = "left", "right", "labels", "depth"
LIDARS = tuple(f"lidar{unit}" for unit in range(8))


@dataclass(frozen=True, eq=False)
class Frame:
    """What the sensors saw at one moment."""

    sequence: str
    name: str
    stamp_ns: int
    conditions: Conditions = field(default_factory=Conditions)
    variant: str = RECORDED
    left: Image | None = None
    right: Image | None = None
    clouds: Mapping[str, Cloud] = field(default_factory=dict)
    calibration: Calibration | None = None
    labels: Detections | None = None
    """None if the frame is unlabelled, empty if it shows nothing."""
    labels_are_regions: bool = False
    """The labels are only a user's regions around some targets."""
    depth_m: Array | None = None
    """Along the left camera's axis."""
    unreadable: bool = False
    """The left image exists but is broken."""
    problems: tuple[str, ...] = ()
    restore_ms: float = 0.0
    """The time that remedies took, which a vehicle would spend too."""

    def parts(self) -> dict[str, Any]:
        """Return what the frame has, by `left`, `right`, `labels`, `depth` or a LiDAR's name."""
        parts = {LEFT: self.left, RIGHT: self.right, LABELS: self.labels, DEPTH: self.depth_m}
        return {name: part for name, part in parts.items() if part is not None} | dict(self.clouds)

    def with_parts(self, parts: Mapping[str, Any]) -> "Frame":
        return replace(
            self,
            left=parts.get(LEFT),
            right=parts.get(RIGHT),
            labels=parts.get(LABELS),
            depth_m=parts.get(DEPTH),
            clouds={name: parts[name] for name in LIDARS if name in parts},
        )

    @property
    def size(self) -> tuple[int, int] | None:
        """The left image's width and height."""
        return None if self.left is None else (self.left.shape[1], self.left.shape[0])
