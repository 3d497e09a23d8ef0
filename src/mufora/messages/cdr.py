"""Message types, and their serialized form."""

import struct
from contextlib import suppress
from functools import cache
from typing import Any

from rosbags.serde import SerdeError
from rosbags.typesys import Stores, TypesysError, get_types_from_msg, get_typestore
from rosbags.typesys.store import Typestore

from mufora.errors import InputError
from mufora.messages.definitions import PACKAGES

IMAGE, COMPRESSED_IMAGE = "sensor_msgs/msg/Image", "sensor_msgs/msg/CompressedImage"
CAMERA_INFO, CLOUD = "sensor_msgs/msg/CameraInfo", "sensor_msgs/msg/PointCloud2"
RANGE, VECTOR = "sensor_msgs/msg/Range", "geometry_msgs/msg/Vector3Stamped"
FLOATS = ("std_msgs/msg/Float32", "std_msgs/msg/Float64")
HEADER, CLOCK, TRANSFORMS = (
    "std_msgs/msg/Header",
    "rosgraph_msgs/msg/Clock",
    "tf2_msgs/msg/TFMessage",
)
DIAGNOSTICS, MARKERS = "diagnostic_msgs/msg/DiagnosticArray", "visualization_msgs/msg/MarkerArray"
DETECTIONS_2D, DETECTIONS_3D = (f"vision_msgs/msg/Detection{n}DArray" for n in (2, 3))

ODOMETRY, BYTES = "nav_msgs/msg/Odometry", "std_msgs/msg/UInt8MultiArray"
FOXGLOVE_VIDEO = "foxglove_msgs/msg/CompressedVideo"
VIDEOS = (FOXGLOVE_VIDEO, "ffmpeg_image_transport_msgs/msg/FFMPEGPacket")
IMAGES = (IMAGE, COMPRESSED_IMAGE, *VIDEOS)


@cache
def store() -> Typestore:
    types = get_typestore(Stores.ROS2_JAZZY)
    for package in ("vision_msgs", *(name.partition("/")[0] for name in VIDEOS)):
        types.register(_parsed(package))
    return types


def _parsed(package: str) -> dict[str, Any]:
    types: dict[str, Any] = {}
    for name, fields in PACKAGES.get(package, {}).items():
        types.update(get_types_from_msg(fields.replace("; ", "\n"), f"{package}/msg/{name}"))
    return types


def learn(name: str, definition: str = "") -> bool:
    """Make a type readable, from a bag's definition or from ours. Return whether it is."""
    known = store().fielddefs
    if name not in known:
        with suppress(TypesysError):
            package = name.partition("/")[0]
            types = get_types_from_msg(definition, name) if definition else _parsed(package)
            store().register({other: t for other, t in types.items() if other not in known})
    return name in known


@cache
def _class(name: str) -> Any:
    package, short = name.replace("/msg/", "/").split("/")
    return store().types[f"{package}/msg/{short}"]


def new(name: str, *fields: Any, **named: Any) -> Any:
    """Build a message from its fields, in the order of its definition."""
    return _class(name)(*fields, **named)


def time(stamp_ns: int) -> Any:
    return new("builtin_interfaces/Time", *divmod(stamp_ns, 10**9))


def header(stamp_ns: int, frame_id: str = "") -> Any:
    return new(HEADER, time(stamp_ns), frame_id)


def stamp_of(message_header: Any) -> int:
    return int(message_header.stamp.sec * 10**9 + message_header.stamp.nanosec)


def dump(message: Any) -> bytes:
    raw = store().serialize_cdr(message, message.__msgtype__)
    return b"".join([raw, bytes(-len(raw) % 4)])  # DDS pads to four bytes.


def load(raw: bytes, name: str) -> Any:
    if name == RANGE:  # Humble's lacks the last field.
        try:
            return store().deserialize_cdr(raw, name)
        except SerdeError:
            raw += bytes(4)
    try:
        return store().deserialize_cdr(memoryview(raw), name)  # Else it copies an image.
    except (SerdeError, IndexError) as error:
        raise InputError(f"a damaged {name} message; record it again") from error


def starts_with_header(name: str) -> bool | None:
    """None if the type is unknown."""
    if name not in store().fielddefs:
        return None
    first = [kind[1] for _, kind in store().fielddefs[name][1][:1]]
    return name in (HEADER, FOXGLOVE_VIDEO) or first == [HEADER]  # That has a header's two fields.


def peek_stamp(raw: bytes) -> int:
    """Return the stamp of a message that starts with a header, without reading the rest."""
    if len(raw) < 12:
        return 0
    seconds, nanoseconds = struct.unpack_from("<iI" if raw[1] & 1 else ">iI", raw, 4)
    return int(seconds * 10**9 + nanoseconds)


def peek_frame_id(raw: bytes) -> str:
    length = int.from_bytes(raw[12:16], "little" if raw[1:2] != b"\0" else "big")
    return raw[16 : 15 + length].decode(errors="replace").lstrip("/")


def without_slashes(raw: bytes, name: str) -> bytes:
    """ROS 1 allowed frame ids such as `/camera`, which tf2 refuses to look up."""
    if name == TRANSFORMS:
        has_any = b"\0/" in raw  # The last byte of a text's length, and its first letter.
    else:
        has_any = (
            starts_with_header(name) is True and b"\0/" in raw[15 : 99 if name == ODOMETRY else 17]
        )
    if not has_any:
        return raw
    message = load(raw, name)
    for part in message.transforms if name == TRANSFORMS else [message]:
        for holder in (part, getattr(part, "header", None)):
            for field in ("frame_id", "child_frame_id"):
                if hasattr(holder, field):
                    setattr(holder, field, getattr(holder, field).lstrip("/"))
    return dump(message)


def restamped(raw: bytes, stamp_ns: int) -> bytes:
    if len(raw) < 12 or peek_stamp(raw) == stamp_ns:
        return raw
    stamp = struct.pack("<iI" if raw[1] & 1 else ">iI", *divmod(stamp_ns, 10**9))
    return b"".join([raw[:4], stamp, memoryview(raw)[12:]])
