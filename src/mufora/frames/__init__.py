"""The types that all stages share."""

from mufora.frames.arrays import Array, Cloud, Image
from mufora.frames.calibration import Calibration, Camera
from mufora.frames.conditions import Conditions
from mufora.frames.detections import Detections
from mufora.frames.frame import Frame

__all__ = ["Array", "Calibration", "Camera", "Cloud", "Conditions", "Detections", "Frame", "Image"]
