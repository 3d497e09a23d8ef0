"""3D boxes with their names, and a ring at the current visibility, for RViz."""

from typing import Any

import numpy as np

from mufora.frames import Array
from mufora.messages import cdr
from mufora.messages.transforms import vector

LINE_STRIP, LINE_LIST, TEXT = 4, 5, 9
_ADD, _DELETE_ALL = 0, 3


def marker(
    header: Any,
    group: str,
    number: int,
    kind: int,
    xyz: Array,
    bgr: tuple[int, int, int],
    text: str = "",
) -> dict[str, Any]:
    """Return the fields of a line through the 3 x N points, or of a text at the first."""
    at = xyz[:, 0] if kind == TEXT else np.zeros(3)
    return {
        "header": header,
        "ns": group,
        "id": number,
        "type": kind,
        "action": _ADD,
        "pose": cdr.new(
            "geometry_msgs/Pose", vector(at, "Point"), vector((0, 0, 0, 1), "Quaternion")
        ),
        "scale": vector((0.15, 0, 0.6) if kind == TEXT else (0.05, 0, 0)),
        "color": cdr.new("std_msgs/ColorRGBA", *(level / 255 for level in bgr[::-1]), 1.0),
        "points": [] if kind == TEXT else [vector(point, "Point") for point in xyz.T],
        "text": text,
    }


def write_markers(header: Any, markers: list[dict[str, Any]]) -> bytes:
    """Each array first deletes the one before, so that nothing outlives its frame."""
    clearing = marker(header, "", 0, LINE_LIST, np.empty((3, 0)), (0, 0, 0)) | {
        "action": _DELETE_ALL
    }
    nothing = np.empty(0, np.uint8)
    unused = {
        "lifetime": cdr.new("builtin_interfaces/Duration", 0, 0),
        "frame_locked": False,
        "colors": [],
        "texture_resource": "",
        "texture": cdr.new(cdr.COMPRESSED_IMAGE, cdr.header(0), "", nothing),
        "uv_coordinates": [],
        "mesh_resource": "",
        "mesh_file": cdr.new("visualization_msgs/MeshFile", "", nothing),
        "mesh_use_embedded_materials": False,
    }
    built = [
        cdr.new("visualization_msgs/Marker", **fields, **unused) for fields in (clearing, *markers)
    ]
    return cdr.dump(cdr.new(cdr.MARKERS, built))
