"""CameraInfo, as the lens of the image that is really published."""

from dataclasses import replace
from typing import Any

import numpy as np

from mufora.errors import InputError
from mufora.frames import Lens
from mufora.messages import cdr

_FISHEYE_MODELS = ("equidistant", "fisheye", "kannala_brandt")
_POLYNOMIAL_MODELS = ("plumb_bob", "rational_polynomial", "radtan", "")
_MAX_COEFFICIENTS = 14


def write_camera_info(header: Any, lens: Lens, baseline_m: float = 0.0) -> bytes:
    projection = np.column_stack([lens.matrix, np.array([-lens.fx * baseline_m or 0, 0, 0])])
    model = "plumb_bob" if len(lens.distortion) <= 5 else "rational_polynomial"
    info = cdr.new(
        cdr.CAMERA_INFO,
        header=header,
        height=lens.height,
        width=lens.width,
        distortion_model="equidistant" if lens.fisheye else model,
        d=np.array(lens.distortion or (0,) * 5, float),
        k=lens.matrix.ravel(),
        r=np.eye(3).ravel(),
        p=projection.ravel(),
        binning_x=0,
        binning_y=0,
        roi=cdr.new("sensor_msgs/RegionOfInterest", 0, 0, 0, 0, False),
    )
    return cdr.dump(info)


def stereo_offset_m(info: Any) -> float:
    """Return how far the camera is to the right of its pair's reference."""
    return float(-info.p[3] / info.p[0]) if info.p[0] > 0 else 0.0


def read_lens(info: Any, size: tuple[int, int], rectified: bool) -> Lens:
    """Return the lens of an image of this size. Raises InputError if the info cannot tell."""
    full = _rectified_lens(info) if rectified else _raw_lens(info)
    if not (np.isfinite([full.fx, full.fy, full.cx, full.cy]).all() and min(full.fx, full.fy) > 0):
        raise InputError("its camera info has no focal length")
    if size == full.size or not min(full.size):
        return replace(full, width=size[0], height=size[1])
    lens, roi = full, info.roi
    if roi.width and roi.height:
        lens = lens.cropped(roi.x_offset, roi.y_offset, roi.width, roi.height)
    elif _is_centred(full, size, 0.1) and not _is_centred(full, full.size, 0.15):
        # A resizing node has scaled the matrices, and left the size as it was.
        return replace(full, width=size[0], height=size[1])
    lens = lens.scaled(1 / max(info.binning_x, 1), 1 / max(info.binning_y, 1))
    fitted = lens.fitted_to(*size)
    if fitted is None:
        raise InputError(
            f"its images are {size[0]}x{size[1]} and its camera info is for "
            f"{lens.width}x{lens.height}, so they were cropped or stretched in an unknown way"
        )
    return fitted


def _is_centred(lens: Lens, size: tuple[int, int], within: float) -> bool:
    return max(abs(lens.cx / size[0] - 0.5), abs(lens.cy / size[1] - 0.5)) < within


def _rectified_lens(info: Any) -> Lens:
    numbers = info.p[[0, 5, 2, 6]] if info.p[0] else info.k[[0, 4, 2, 5]]
    return Lens(info.width, info.height, *numbers.tolist())


def _raw_lens(info: Any) -> Lens:
    if not info.k[0]:
        return _rectified_lens(info)
    lens = Lens(info.width, info.height, *info.k[[0, 4, 2, 5]].tolist())
    model, coefficients = info.distortion_model.strip().lower(), info.d.tolist()
    if not np.isfinite(coefficients).all():
        raise InputError("its camera info has distortion coefficients that are not numbers")
    if model in _FISHEYE_MODELS and not any(coefficients[4:]):
        return replace(lens, distortion=(*coefficients, 0, 0, 0, 0)[:4], fisheye=True)
    if not any(coefficients):
        return lens
    if model not in _POLYNOMIAL_MODELS or len(coefficients) > _MAX_COEFFICIENTS:
        raise InputError(
            f"its camera info has the lens model {model!r} with {len(coefficients)} coefficients, "
            "which OpenCV does not have"
        )
    return lens.with_distortion(coefficients)
