"""The MuFoRa authors' calibration files, one per recording day."""

from pathlib import Path

import numpy as np

from mufora.errors import InputError
from mufora.files import read_json
from mufora.frames import Array, Calibration, Camera, rig
from mufora.frames.calibration import pose

CAMERA_ONLY = Calibration(rig.CAMERA, rig.BASELINE_M, {}, rig.BASE_FROM_CAMERA)


def read_calibration(path: Path) -> Calibration:
    """Use only the two `*_to_cam0` matrices: the others run backwards or contradict them."""
    content = read_json(path)
    try:
        intrinsics = content["intrinsics"]
        (fx, _, cx), (_, fy, cy), _ = np.array(intrinsics["K"], float).reshape(3, 3).tolist()
        if not (np.isfinite([fx, fy, cx, cy]).all() and min(fx, fy) > 0):
            raise ValueError("K has no positive focal length")
        camera = Camera(int(intrinsics["width"]), int(intrinsics["height"]), fx, fy, cx, cy)
        lidars = {
            name: _rigid(content[key], key)
            for name in rig.LIDARS
            if (key := f"{name}_to_cam0") in content
        }
    except (KeyError, TypeError, ValueError) as error:
        cause = f"no {error}" if isinstance(error, KeyError) else error
        raise InputError(f"{path}: not a MuFoRa calibration ({cause}); copy it again") from error
    return Calibration(camera, rig.BASELINE_M, lidars, rig.BASE_FROM_CAMERA)


def _rigid(values: list[float], key: str) -> Array:
    matrix = np.array(values, float).reshape(4, 4)
    rotation = matrix[:3, :3]
    if not (
        np.isfinite(matrix).all()
        and np.allclose(rotation @ rotation.T, np.eye(3), atol=1e-2)
        and np.linalg.det(rotation) > 0
        and np.allclose(matrix[3], [0, 0, 0, 1])
    ):
        raise ValueError(f"{key} is not a row-major rigid transform")
    return pose(rotation, matrix[:3, 3])
