"""One frame with all that was found in it, ready for any viewer."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

import cv2
import numpy as np

from mufora.frames import Array, Detections, Frame
from mufora.frames.arrays import make_cloud, transform
from mufora.frames.solids import Solid, all_round, in_view
from mufora.fuse.fusion import Fused

_UNSEEN_BGR = (150, 125, 105)
_DARKEST = 70
"""Of a point's colour, so that it shows on a dark background."""
_FARTHEST_RING_M = 500
_LEAST_SCORE = 1e-9


def caption(found: Detections, index: int) -> str:
    range_m = found.range_m[index]
    sensor = " (stereo)" if found.lidar_points[index] == 0 else ""
    where = f" {range_m:.1f} m{sensor}" if np.isfinite(range_m) else ""
    return f"{found.label[index]} {found.score[index]:.2f}{where}"


@dataclass(frozen=True)
class Scene:
    frame: Frame
    fused: Mapping[str, Fused] = field(default_factory=dict)
    """By camera."""
    solids: list[Solid] = field(default_factory=list)
    """A stack's results in 3D, in `base_link`."""
    threshold: float = 0.5
    targets: Mapping[str, Detections] = field(default_factory=dict)
    """By sensor, the labels that count, each with the score of the detection on it, or 0."""
    is_answered: bool = True

    @cached_property
    def points(self) -> Array:
        """In `base_link`. Without calibration, the first cloud in its own axes."""
        scans = self.frame.scans
        if scans and all(scan.base_from_cloud is None for scan in scans.values()):
            name, first = next(iter(scans.items()))
            placed = {name: replace(first, base_from_cloud=np.eye(4))}
            return replace(self.frame, scans=placed).points()
        return self.frame.points()

    @property
    def all_round(self) -> bool:
        """Whether the LiDAR sees behind the vehicle."""
        return bool((self.points[0] < -5).sum() > 0.05 * self.points.shape[1])

    def renamed(self, rename: Callable[[str], str]) -> "Scene":
        """Give the results the names that `targets` have already."""

        def solid(own: Solid) -> Solid:
            return replace(own, label=rename(own.label))

        fused = {
            camera: Fused(
                own.detections.renamed(rename), {i: solid(b) for i, b in own.boxes.items()}
            )
            for camera, own in self.fused.items()
        }
        return replace(self, fused=fused, solids=list(map(solid, self.solids)))

    def missed(self, sensor: str) -> Detections:
        own = self.targets.get(sensor, Detections.of())
        return own[own.score < max(self.threshold, _LEAST_SCORE)]

    def missed_places(self) -> list[tuple[Array, float]]:
        """Return where in `base_link` each missed target is, and its range."""
        places: list[tuple[Array, float]] = []
        for sensor in self.targets:
            view, own = self.frame.views.get(sensor), self.missed(sensor)
            own, base_from = own[own.range_m > 0], view.base_from_camera if view else np.eye(4)
            if base_from is not None:
                xyz = transform(base_from, own.nearest_xyz.T).T
                places += zip(xyz, own.range_m.tolist(), strict=True)
        return places

    def confidences(self) -> list[tuple[str, float]]:
        """Return the class and score of each target, or without labels of each detection."""
        parts = list(self.targets.values()) or [f[f.score >= self.threshold] for f in self._found]
        return [pair for own in parts for pair in zip(own.label, own.score.tolist(), strict=True)]

    @property
    def _found(self) -> list[Detections]:
        return [all_round(self.solids), *(fused.detections for fused in self.fused.values())]

    @property
    def cameras(self) -> list[str]:
        return [name for name in self.frame.scored if name in self.frame.views]

    def detections(self, camera: str) -> Detections:
        view = self.frame.views[camera]
        if camera in self.fused:
            return self.fused[camera].detections
        if view.lens is None or view.base_from_camera is None:
            return Detections.of()
        camera_from_base = np.linalg.inv(view.base_from_camera)
        return in_view((solid.moved(camera_from_base) for solid in self.solids), view.lens)

    def best_score(self, label: str) -> float:
        return max(float(found.score[found.label == label].max(initial=0)) for found in self._found)

    def boxes(self) -> list[tuple[Solid, Detections]]:
        """Return each box in `base_link` with its one detection."""
        sure = [solid for solid in self.solids if solid.score >= self.threshold]
        described = all_round(sure)
        boxes = [(solid, described[index : index + 1]) for index, solid in enumerate(sure)]
        for camera, fused in self.fused.items():
            view = self.frame.views.get(camera)
            if view and view.base_from_camera is not None:
                for index, box in fused.boxes.items():
                    boxes.append(
                        (box.moved(view.base_from_camera), fused.detections[index : index + 1])
                    )
        return boxes

    def coloured_cloud(self) -> Array:
        """Return all clouds in `base_link`, with the cameras' colours as PCL's packed `rgb`."""
        xyz, (blue, green, red) = self.points, _UNSEEN_BGR
        rgb = np.full(xyz.shape[1], 255 << 24 | red << 16 | green << 8 | blue, np.uint32)
        is_placed = any(scan.base_from_cloud is not None for scan in self.frame.scans.values())
        for view in (self.frame.views[camera] for camera in reversed(self.cameras)):
            if is_placed and view.lens and view.base_from_camera is not None:
                seen, pixel = view.lens.pixels(transform(np.linalg.inv(view.base_from_camera), xyz))
                bgra = cv2.cvtColor(np.ascontiguousarray(view.image), cv2.COLOR_BGR2BGRA)
                colours = bgra.reshape(-1, 4)[pixel] * (1 - _DARKEST / 255) + _DARKEST
                rgb[seen] = colours.round().astype(np.uint8).view(np.uint32).ravel()
        return make_cloud(xyz, rgb=rgb.view(np.float32))

    def visibility_ring(self) -> Array:
        """Return 3 x N points on the floor around `base_link`; none if the air is clear."""
        radius_m = self.frame.conditions.visibility_smoothed_m or np.inf
        angles = np.linspace(0, 2 * np.pi, 73 if radius_m < _FARTHEST_RING_M else 0)
        return np.asarray(
            radius_m * np.array([np.cos(angles), np.sin(angles), np.zeros_like(angles)])
        )
