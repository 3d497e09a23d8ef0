"""Takes the best depth that a frame allows."""

import threading
from dataclasses import replace

import numpy as np

from mufora.depth.monocular import Monocular
from mufora.depth.stereo import right_depth
from mufora.frames import Array, Frame
from mufora.frames.arrays import SKY_M
from mufora.frames.floor import fit_floor
from mufora.frames.lens import range_per_depth

MIN_LIDAR_POINTS = 300
_FAR_OFF = 1.5


class DepthEstimator:
    def __init__(self, model: str = "", device: str = "cpu") -> None:
        """With a `model` folder, that is used in place of completing LiDAR and stereo."""
        self._model, self._device = model, device
        self._monocular: Monocular | None = None
        self._lock = threading.Lock()

    def __call__(self, frame: Frame) -> Frame:
        """Return the frame with a `depth_m` for every view."""
        depths: dict[str, Array] = {}
        views = {
            name: replace(view, depth_m=self._depth(frame, name, depths))
            for name, view in frame.views.items()
        }
        return replace(frame, views=views)

    def _depth(self, frame: Frame, name: str, depths: dict[str, Array]) -> Array:
        if name not in depths:
            borrowed = self._borrowed(frame, name, depths)
            depths[name] = self._estimated(frame, name) if borrowed is None else borrowed
        return depths[name]

    def _borrowed(self, frame: Frame, name: str, depths: dict[str, Array]) -> Array | None:
        """Return a view's recorded depth, or that of its original or of its left half."""
        view = frame.views[name]
        if view.depth_m is not None and view.depth_m.shape == view.image.shape[:2]:
            if np.isfinite(view.depth_m.max()) and view.depth_m.min() > 0:
                return view.depth_m
            return np.where(view.depth_m > 0, view.depth_m, SKY_M).clip(0, SKY_M).astype("f4")
        original = frame.views.get(view.copy_of or "")
        if view.copy_of and original and (original.lens, original.size) == (view.lens, view.size):
            return self._depth(frame, view.copy_of, depths)
        for left, pair in frame.stereo.items():
            if pair.right == name and view.lens and frame.partner(left):
                return right_depth(self._depth(frame, left, depths), view.lens.fx * pair.baseline_m)
        return None

    def _estimated(self, frame: Frame, name: str) -> Array:
        from mufora.depth.completion import complete_depth  # Numba is slow to import.

        view, pixels, known_m = frame.views[name], np.empty(0, int), np.empty(0)
        if view.lens:
            xyz, partner = frame.points(name), frame.partner(name)
            seen, pixels = view.lens.pixels(xyz)
            xyz = xyz[:, seen]
            known_m = view.lens.depth(xyz)
            if not self._model and (len(seen) >= MIN_LIDAR_POINTS or partner):
                right, baseline_m = (partner[0].image, partner[1]) if partner else (None, 0.0)
                floor = fit_floor(xyz, view.up)
                depth_m = complete_depth(view.image, view.lens, xyz, right, baseline_m, floor)
                # Stereo finds nothing in a featureless image, which is then as good as sky.
                return np.full(view.image.shape[:2], SKY_M, "f4") if depth_m is None else depth_m
        with self._lock:
            self._monocular = self._monocular or Monocular(self._model, self._device)
            return self._monocular.depth_m(view.image, pixels, known_m)


def with_depth_faults(frame: Frame) -> Frame:
    """Name the cameras in which a label shows that an object's depth is far off."""
    problems = list(frame.problems)
    for name in frame.scored:
        view, labels = frame.views.get(name), frame.labels.get(name)
        if not (view and labels and view.lens and view.depth_m is not None):
            continue
        plain = labels[(labels.score > 0) & ~(labels.occlusion > 0.2) & (labels.range_m > 0)]
        middles = (plain.xyxy[:, :2] + plain.xyxy[:, 2:]) / 2
        u, v = middles.astype(int).clip(0, np.array(view.size) - 1).T
        ratio = view.depth_m[v, u] * range_per_depth(view.lens)[v, u] / plain.range_m
        if (np.abs(np.log(ratio)) > np.log(_FAR_OFF)).any():
            problems.append(
                f"camera {name}: some labelled objects get the added weather of a wrong distance, "
                "as happens where the LiDAR does not reach them"
            )
    return replace(frame, problems=tuple(problems))
