"""`/mufora/conditions`: what a frame is, and which messages make it up.

Geometry and labels ride with each frame, so that they cannot race other topics.
"""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from typing import Any, NamedTuple

import numpy as np

from mufora.frames import Array, Conditions, Detections, Frame, Lens, Scan, View
from mufora.frames.arrays import make_cloud
from mufora.frames.frame import Stereo
from mufora.frames.rig import VEHICLE
from mufora.messages.status import read_status, write_status

FORMAT = 2
_TEXTS = ("weather", "lighting", "recorded_weather")
_NO_POINTS = make_cloud(np.empty((3, 0)))


class Input(NamedTuple):
    """The message that carries one sensor's part of a frame."""

    topic: str
    """A dash if it is only in a merged cloud."""
    stamp_ns: int


@dataclass(frozen=True)
class FrameInfo:
    frame: Frame
    """With its recorded stamps. Once read from a message, its images and clouds are blank."""
    stamp_ns: int
    """On the replay's timeline, as all other stamps here."""
    until_ns: int
    """When the next frame is due."""
    inputs: Mapping[str, Input] = field(default_factory=dict)
    frame_ids: Mapping[str, list[str]] = field(default_factory=dict)
    """The frames under which each of the sequence's cameras is published."""
    cameras: tuple[str, ...] = ()
    """Those that are scored in this sequence, whether or not this frame has their image."""
    vehicle_ns: int = 0
    """The moment at which results in 3D are judged."""
    transforms: list[Any] = field(default_factory=list)
    """Child, parent, stamp or None if it is fixed, and pose: what places results in 3D."""
    reaches_stack: bool = True
    """False if none of the sensors that the stack reads has a part in it."""
    shares_scan: bool = False
    """Whether results in 3D are judged in another frame, which is nearer to the same scan."""
    repeated: bool = False
    """Whether the frame has been played before, and so is not scored again."""
    first: bool = False
    """Of a stretch of frames, so that nothing from before applies."""
    format: int = FORMAT

    @property
    def input_stamps_ns(self) -> list[int]:
        return [part.stamp_ns for part in self.inputs.values()]

    def begins_after(self, before: "FrameInfo | None") -> bool:
        """Whether a stretch of frames begins with it, also if that one's first message is lost."""

        def stretch(info: FrameInfo) -> tuple[str, str]:
            return info.frame.sequence, info.frame.variant

        return self.first or before is None or stretch(before) != stretch(self)

    def sensors(self, in_3d: bool) -> list[str]:
        """Return the sensors for which results of this kind get a row."""
        on_vehicle = not self.cameras or (in_3d and self.frame.vehicle_ns is not None)
        return [VEHICLE] if on_vehicle else list(self.frame.scored)


def write_frame_info(info: FrameInfo) -> bytes:
    frame = info.frame
    flags = {
        "synthetic": frame.conditions.synthetic,
        "labels_are_regions": frame.labels_are_regions,
        "stamped": frame.stamped,
        "scored": not info.repeated,
        "first": info.first,
        "reaches_stack": info.reaches_stack,
        "shares_scan": info.shares_scan,
    }
    labels = {sensor: vars(own) for sensor, own in frame.labels.items()}
    values = {
        "format": FORMAT,
        "sequence": frame.sequence,
        "frame": frame.name,
        "variant": frame.variant,
        "stamp_ns": frame.stamp_ns,
        **vars(frame.conditions),
        **{name: str(value).lower() for name, value in flags.items()},
        "inputs": " ".join(f"{name}@{part.stamp_ns}" for name, part in info.inputs.items()),
        "topics": " ".join(part.topic for part in info.inputs.values()),
        "calibration": _json(_geometry(frame)),
        "labels": _json(labels),
        "scoring": _json([info.frame_ids, info.cameras, info.vehicle_ns, info.transforms]),
        "problems": "\n".join(frame.problems),
        "until_ns": info.until_ns,
    }
    return write_status(info.stamp_ns, "frame", values)


def _json(content: Any) -> str:
    return json.dumps(content, default=np.ndarray.tolist, separators=(",", ":"))


def _geometry(frame: Frame) -> dict[str, Any]:
    views = {
        name: {
            "stamp_ns": view.stamp_ns,
            "size": view.size,
            "lens": view.lens and [getattr(view.lens, entry.name) for entry in fields(Lens)],
            "base_from_camera": view.base_from_camera,
        }
        for name, view in frame.views.items()
    }
    scans = {
        name: {"stamp_ns": scan.stamp_ns, "base_from_cloud": scan.base_from_cloud}
        for name, scan in frame.scans.items()
    }
    return {
        "views": views,
        "scans": scans,
        "stereo": frame.stereo,
        "scored": frame.scored,
        "vehicle_ns": frame.vehicle_ns,
    }


def read_frame_info(raw: bytes) -> FrameInfo:
    """Format 1 gives no geometry, labels or topics: its bags hold those on other topics."""
    stamp_ns, _, values = read_status(raw)
    version = int(values.get("format", 1))
    stamps = [entry.rpartition("@") for entry in values["inputs"].split()]
    topics = values["topics"].split() if version > 1 else [""] * len(stamps)
    frame = Frame(
        values["sequence"],
        values["frame"],
        int(values["stamp_ns"]),
        _conditions(values),
        values["variant"],
        labels_are_regions=values["labels_are_regions"] == "true",
        stamped=values["stamped"] == "true",
        problems=tuple(values["problems"].splitlines()),
        **(_parts(values) if version > 1 else {}),
    )
    frame_ids, cameras, vehicle_ns, transforms = json.loads(values.get("scoring", "[{},[],0,[]]"))
    return FrameInfo(
        frame,
        stamp_ns,
        int(values["until_ns"]),
        {name: Input(topic, int(ns)) for (name, _, ns), topic in zip(stamps, topics, strict=True)},
        frame_ids,
        tuple(cameras),
        vehicle_ns,
        transforms,
        reaches_stack=values.get("reaches_stack") != "false",
        shares_scan=values.get("shares_scan") == "true",
        repeated=values["scored"] != "true",
        first=values["first"] == "true",
        format=version,
    )


def _conditions(values: dict[str, str]) -> Conditions:
    stated: dict[str, Any] = {"synthetic": values["synthetic"] == "true"}
    for entry in fields(Conditions):
        if entry.name not in stated and (text := values.get(entry.name)):
            stated[entry.name] = text if entry.name in _TEXTS else float(text)
    return Conditions(**stated)


def _parts(values: dict[str, str]) -> dict[str, Any]:
    geometry, views = json.loads(values["calibration"]), {}
    for name, view in geometry["views"].items():
        blank = np.broadcast_to(np.uint8(0), (view["size"][1], view["size"][0], 3))
        lens = view["lens"] and Lens(*view["lens"])
        lens = lens and replace(lens, distortion=tuple(lens.distortion))
        views[name] = View(view["stamp_ns"], blank, lens, _matrix(view["base_from_camera"]))
    return {
        "views": views,
        "scans": {
            name: Scan(scan["stamp_ns"], _NO_POINTS, _matrix(scan["base_from_cloud"]))
            for name, scan in geometry["scans"].items()
        },
        "stereo": {left: Stereo(*pair) for left, pair in geometry["stereo"].items()},
        "scored": geometry["scored"],
        "vehicle_ns": geometry["vehicle_ns"],
        "labels": {name: _labels(own) for name, own in json.loads(values["labels"]).items()},
    }


def _labels(own: dict[str, Any]) -> Detections:
    points = np.array(own.pop("lidar_points"), float)
    return replace(Detections.of(ids=own.pop("id"), **own), lidar_points=points)


def _matrix(rows: list[list[float]] | None) -> Array | None:
    return None if rows is None else np.array(rows)
