"""Adds one weather to all of a frame's sensors."""

import zlib
from dataclasses import replace

import numpy as np

from mufora.depth.stereo import right_depth
from mufora.frames import Calibration, Camera, Frame
from mufora.frames.rig import CAMERA
from mufora.weather.camera import Look, fog_density, weather_image
from mufora.weather.lidar import weather_cloud
from mufora.weather.medium import Medium
from mufora.weather.streaks import Falling


def frame_rng(frame: Frame, seed: int, sensor: str) -> np.random.Generator:
    """A generator that depends on neither the order of frames nor the other sensors."""
    return np.random.default_rng(
        [seed, zlib.crc32(f"{frame.sequence}/{frame.name}/{sensor}".encode())]
    )


def assumed_calibration(frame: Frame) -> Calibration:
    """Give an uncalibrated image the field of view of MuFoRa's camera."""
    known = frame.calibration or Calibration(CAMERA)
    if frame.size is None or (
        frame.calibration and frame.size == (known.camera.width, known.camera.height)
    ):
        return known
    width, height = frame.size
    focal = CAMERA.fx * max(height, width) / CAMERA.width
    return Calibration(Camera(width, height, focal, focal, width / 2, height / 2))


def add_weather(
    frame: Frame, medium: Medium, seed: int = 0, device: str = "cpu", look: Look | None = None
) -> Frame:
    """A frame with a left image must have `depth_m`; see `mufora.depth`."""
    if not medium.extinction_per_m:
        return frame
    clouds = {
        name: weather_cloud(cloud, medium, frame_rng(frame, seed, name)).cloud
        for name, cloud in frame.clouds.items()
    }
    frame = replace(frame, clouds=clouds, conditions=medium.added_to(frame.conditions))
    if frame.left is None:
        return replace(frame, right=None)
    assert frame.depth_m is not None
    calibration = assumed_calibration(frame)
    camera, rng = calibration.camera, frame_rng(frame, seed, "camera")
    look = look or Look.estimate(frame.left)
    falling = density = None
    if medium.particles:
        falling = Falling.draw(medium.particles, camera, -calibration.base_from_camera[2, :3], rng)
    if medium.patchiness and medium.visibility_m:
        density = fog_density(camera, medium.patchiness, frame.stamp_ns / 1e9, seed)
    left = weather_image(
        frame.left, frame.depth_m, camera, medium, look, rng, falling, density, device
    )
    right = None
    if frame.right is not None and frame.right.shape == frame.left.shape:
        baseline_m = calibration.baseline_m or 0.0
        depth_m = right_depth(frame.depth_m, camera.fx * baseline_m)
        falling = falling.seen_from(baseline_m) if falling else None
        right = weather_image(
            frame.right, depth_m, camera, medium, look, rng, falling, density, device
        )
    return replace(frame, left=left, right=right)
