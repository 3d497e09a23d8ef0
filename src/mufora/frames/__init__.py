"""The types that all stages share."""

from mufora.frames.arrays import Array, Cloud, Image
from mufora.frames.conditions import Conditions
from mufora.frames.detections import Detections
from mufora.frames.frame import Frame, Scan, View
from mufora.frames.lens import Lens

__all__ = ["Array", "Cloud", "Conditions", "Detections", "Frame", "Image", "Lens", "Scan", "View"]
