"""Adds one weather to all of a frame's sensors."""

from collections.abc import Callable
from dataclasses import replace

from mufora.frames import Frame
from mufora.weather import camera, leaves, lens_drops, lidar
from mufora.weather.weather import Weather

Effect = Callable[[Frame, Weather], Frame]
EFFECTS: tuple[Effect, ...] = (
    camera.in_images,
    lidar.in_clouds,
    leaves.falling_leaves,
    lens_drops.on_lenses,
)
"""In the order in which they are applied."""


def add_weather(frame: Frame, weather: Weather) -> Frame:
    """Each view must have its `depth_m`; see `mufora.depth`."""
    medium = weather.medium_at(frame.stamp_ns)
    if not (medium.extinction_per_m or medium.leaves_per_m3):
        return frame
    for effect in EFFECTS:
        frame = effect(frame, weather)
    return replace(frame, conditions=medium.added_to(frame.conditions))
