"""The MuFoRa authors' calibration files, one per recording day."""

from pathlib import Path

import numpy as np

from mufora.errors import InputError
from mufora.files import read_json
from mufora.frames import Array, Lens
from mufora.frames.mufora_rig import BASE_FROM_CAMERA, BASELINE_M, LENS, LIDARS
from mufora.frames.poses import pose
from mufora.frames.rig import Rig

CAMERA_ONLY = Rig.around_camera(LENS, BASE_FROM_CAMERA, BASELINE_M, dict.fromkeys(LIDARS))


def read_calibration(path: Path) -> Rig:
    """Use only the two `*_to_cam0` matrices: the others run backwards or contradict them."""
    content = read_json(path)
    try:
        intrinsics = content["intrinsics"]
        (fx, _, cx), (_, fy, cy), _ = np.array(intrinsics["K"], float).reshape(3, 3).tolist()
        if not (np.isfinite([fx, fy, cx, cy]).all() and min(fx, fy) > 0):
            raise ValueError("K has no positive focal length")
        lens = Lens(int(intrinsics["width"]), int(intrinsics["height"]), fx, fy, cx, cy)
        keys = {name: f"{name}_to_cam0" for name in LIDARS}
        lidars = {
            n: _rigid(content[key], key) if key in content else None for n, key in keys.items()
        }
    except (KeyError, TypeError, ValueError) as error:
        cause = f"no {error}" if isinstance(error, KeyError) else error
        raise InputError(f"{path}: not a MuFoRa calibration ({cause}); copy it again") from error
    return Rig.around_camera(lens, BASE_FROM_CAMERA, BASELINE_M, lidars)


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
