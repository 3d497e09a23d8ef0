"""One frame with all that was found in it, ready for any viewer."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import cv2
import numpy as np

from mufora.frames import Array, Detections, Frame
from mufora.frames.arrays import make_cloud, transform
from mufora.frames.solids import Solid, all_round, in_view
from mufora.fuse.fusion import Fused

_UNSEEN_BGR = (110, 110, 110)
_FARTHEST_RING_M = 500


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
        every = [all_round(self.solids), *(fused.detections for fused in self.fused.values())]
        return max(float(found.score[found.label == label].max(initial=0)) for found in every)

    def boxes(self) -> list[tuple[Solid, str]]:
        """Return each box in `base_link` with its caption."""
        sure = [solid for solid in self.solids if solid.score >= self.threshold]
        described = all_round(sure)
        boxes = [(solid, caption(described, index)) for index, solid in enumerate(sure)]
        for camera, fused in self.fused.items():
            view = self.frame.views.get(camera)
            if view and view.base_from_camera is not None:
                for index, box in fused.boxes.items():
                    boxes.append(
                        (box.moved(view.base_from_camera), caption(fused.detections, index))
                    )
        return boxes

    def coloured_cloud(self) -> Array:
        """Return all clouds in `base_link`, with the cameras' colours as PCL's packed `rgb`."""
        xyz, (blue, green, red) = self.frame.points(), _UNSEEN_BGR
        rgb = np.full(xyz.shape[1], 255 << 24 | red << 16 | green << 8 | blue, np.uint32)
        for view in (self.frame.views[camera] for camera in reversed(self.cameras)):
            if view.lens and view.base_from_camera is not None:
                seen, pixel = view.lens.pixels(transform(np.linalg.inv(view.base_from_camera), xyz))
                bgra = cv2.cvtColor(np.ascontiguousarray(view.image), cv2.COLOR_BGR2BGRA)
                rgb[seen] = bgra.view(np.uint32).ravel()[pixel]
        return make_cloud(xyz, rgb=rgb.view(np.float32))

    def visibility_ring(self) -> Array:
        """Return 3 x N points on the floor around `base_link`; none if the air is clear."""
        radius_m = self.frame.conditions.visibility_smoothed_m or np.inf
        angles = np.linspace(0, 2 * np.pi, 73 if radius_m < _FARTHEST_RING_M else 0)
        return np.asarray(
            radius_m * np.array([np.cos(angles), np.sin(angles), np.zeros_like(angles)])
        )
