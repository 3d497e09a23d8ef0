"""A frame in which nothing can be seen: grey images, and an empty road."""

from dataclasses import replace

import numpy as np

from mufora.frames import Cloud, Frame, Scan
from mufora.frames.arrays import columns, transform, without
from mufora.frames.floor import fit_floor

_GREY = 128
_UP = np.array([0, 0, 1], np.float32)
_EYE_M, _FLOOR_M = 2.0, 0.03


def blank(frame: Frame) -> Frame:
    images = {name: np.full_like(view.image, _GREY) for name, view in frame.views.items()}
    clouds = {name: _floor_only(scan) for name, scan in frame.scans.items()}
    return replace(frame.with_images(images).with_clouds(clouds), labels={})


def _floor_only(scan: Scan) -> Cloud:
    """Many stacks skip an empty cloud, and would keep their tracks."""
    lost = np.ones(scan.cloud.size, bool)
    if scan.base_from_cloud is not None:
        xyz = transform(scan.base_from_cloud, columns(scan.cloud)) - _EYE_M * _UP[:, None]
        if floor := fit_floor(xyz[:, np.isfinite(xyz[2])], _UP):
            lost = ~(np.abs(floor.height_m(xyz)) < _FLOOR_M)
    return without(scan.cloud, lost)
