"""Takes the best depth that a frame allows."""

import threading

import numpy as np

from mufora.depth.completion import SKY_M, complete_depth
from mufora.depth.monocular import Monocular
from mufora.frames import Array, Frame

MIN_LIDAR_POINTS = 300


class DepthEstimator:
    def __init__(self, model: str = "", device: str = "cpu") -> None:
        """With a `model` folder, that is used in place of completing LiDAR and stereo."""
        self._model, self._device = model, device
        self._monocular: Monocular | None = None
        self._lock = threading.Lock()

    def __call__(self, frame: Frame) -> Array:
        assert frame.left is not None
        if frame.depth_m is not None and frame.depth_m.shape == frame.left.shape[:2]:
            if np.isfinite(frame.depth_m.max()) and frame.depth_m.min() > 0:
                return frame.depth_m
            return np.where(frame.depth_m > 0, frame.depth_m, SKY_M).clip(0, SKY_M).astype("f4")
        calibration = frame.calibration
        pixels, known_m = np.empty(0, int), np.empty(0)
        if calibration and frame.size == (calibration.camera.width, calibration.camera.height):
            xyz, baseline_m = calibration.merge(frame.clouds), calibration.baseline_m or 0.0
            seen, pixels = calibration.camera.pixels(xyz)
            known_m = xyz[2][seen]
            right = (
                frame.right
                if baseline_m and frame.right is not None and frame.right.shape == frame.left.shape
                else None
            )
            if not self._model and (len(seen) >= MIN_LIDAR_POINTS or right is not None):
                depth_m = complete_depth(frame.left, calibration.camera, xyz, right, baseline_m)
                # Stereo finds nothing in a featureless image, which is then as good as sky.
                return np.full(frame.left.shape[:2], SKY_M, "f4") if depth_m is None else depth_m
        with self._lock:
            self._monocular = self._monocular or Monocular(self._model, self._device)
            return self._monocular.depth_m(frame.left, pixels, known_m)
