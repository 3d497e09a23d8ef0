"""Lines and texts for RViz."""

from typing import Any

import numpy as np

from mufora.frames import Array
from mufora.messages import cdr
from mufora.messages.transforms import vector

_LINE_STRIP, _LINE_LIST, _TEXT = 4, 5, 9
_ADD, _DELETE_ALL = 0, 3
Colour = tuple[int, int, int]
Fields = dict[str, Any]


def lines(
    header: Any,
    group: str,
    number: int,
    xyz: Array,
    bgr: Colour,
    width_m: float,
    joined: bool = False,
) -> Fields:
    """Through 3 x N points: between each pair, or `joined` through them all."""
    return _marker(header, group, number, np.zeros(3), bgr) | {
        "type": _LINE_STRIP if joined else _LINE_LIST,
        "scale": vector((width_m, 0, 0)),
        "points": [vector(point, "Point") for point in xyz.T],
    }


def text(
    header: Any, group: str, number: int, at: Array, words: str, bgr: Colour, height_m: float
) -> Fields:
    own = {"type": _TEXT, "scale": vector((0, 0, height_m)), "text": words}
    return _marker(header, group, number, at, bgr) | own


def _marker(header: Any, group: str, number: int, at: Array, bgr: Colour) -> Fields:
    upright = vector((0, 0, 0, 1), "Quaternion")
    return {
        "header": header,
        "ns": group,
        "id": number,
        "action": _ADD,
        "pose": cdr.new("geometry_msgs/Pose", vector(at, "Point"), upright),
        "color": cdr.new("std_msgs/ColorRGBA", *(level / 255 for level in bgr[::-1]), 1.0),
        "points": [],
        "text": "",
    }


def write_markers(header: Any, markers: list[Fields]) -> bytes:
    """Each array first deletes the one before, so that nothing outlives its frame."""
    clearing = lines(header, "", 0, np.empty((3, 0)), (0, 0, 0), 1) | {"action": _DELETE_ALL}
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
