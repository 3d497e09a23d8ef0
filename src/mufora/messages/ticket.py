"""`/mufora/conditions`: what a frame is, and which messages make it up."""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from functools import lru_cache
from typing import Any

import numpy as np

from mufora.frames import Calibration, Camera, Conditions, Frame
from mufora.messages import cdr

_NUMBERS = ("visibility_m", "visibility_smoothed_m", "rain_rate_mmh", "snow_rate_mmh", "distance_m")


@dataclass(frozen=True)
class Ticket:
    frame: Frame
    """Without its parts. Its stamp is the recorded one."""
    stamp_ns: int
    """On the replay's timeline, as all other stamps here."""
    until_ns: int
    """When the next frame is due."""
    inputs: Mapping[str, int] = field(default_factory=dict)
    """The stamp of each of the frame's parts."""
    size: tuple[int, int] | None = None
    scored: bool = True
    """False for a frame that has been played before."""
    first: bool = False
    """Of a stretch of frames, so that nothing from before applies."""
    stamped: bool = True
    sent_ns: int = 0
    """Wall-clock time."""

    def owns(self, stamp_ns: int) -> bool:
        """Whether a result was stamped from this frame's inputs, or from the clock during it."""
        return self.stamp_ns <= stamp_ns < self.until_ns or stamp_ns in self.inputs.values()


def write_status(stamp_ns: int, name: str, values: Mapping[str, Any], message: str = "") -> bytes:
    """An unknown value is an empty text."""
    pairs = [
        cdr.new("diagnostic_msgs/KeyValue", key, "" if value is None else str(value))
        for key, value in values.items()
    ]
    status = cdr.new("diagnostic_msgs/DiagnosticStatus", 0, name, message, "", pairs)
    return cdr.dump(cdr.new(cdr.DIAGNOSTICS, cdr.header(stamp_ns), [status]))


def read_status(raw: bytes) -> tuple[int, str, dict[str, str]]:
    message = cdr.load(raw, cdr.DIAGNOSTICS)
    status = message.status[0]
    return cdr.stamp_of(message.header), status.name, {p.key: p.value for p in status.values}


def write_ticket(ticket: Ticket) -> bytes:
    frame = ticket.frame
    flags = {
        "synthetic": frame.conditions.synthetic,
        "unreadable": frame.unreadable,
        "labels_are_regions": frame.labels_are_regions,
        "scored": ticket.scored,
        "first": ticket.first,
        "stamped": ticket.stamped,
    }
    values = {
        "sequence": frame.sequence,
        "frame": frame.name,
        "variant": frame.variant,
        "stamp_ns": frame.stamp_ns,
        **vars(frame.conditions),
        **{name: str(value).lower() for name, value in flags.items()},
        "inputs": " ".join(f"{name}@{stamp_ns}" for name, stamp_ns in ticket.inputs.items()),
        "size": "{}x{}".format(*ticket.size) if ticket.size else None,
        "calibration": _write_calibration(frame.calibration),
        "problems": "\n".join(frame.problems),
        "until_ns": ticket.until_ns,
        "sent_ns": ticket.sent_ns or None,
    }
    return write_status(ticket.stamp_ns, "frame", values)


def read_ticket(raw: bytes) -> Ticket:
    stamp_ns, _, values = read_status(raw)
    numbers = {name: float(values[name]) if values[name] else None for name in _NUMBERS}
    weather, lighting = values["weather"] or None, values["lighting"] or None
    frame = Frame(
        values["sequence"],
        values["frame"],
        int(values["stamp_ns"]),
        Conditions(weather, lighting, values["synthetic"] == "true", **numbers),
        values["variant"],
        calibration=_read_calibration(values["calibration"]),
        labels_are_regions=values["labels_are_regions"] == "true",
        unreadable=values["unreadable"] == "true",
        problems=tuple(values["problems"].splitlines()),
    )
    width, _, height = values["size"].partition("x")
    return Ticket(
        frame,
        stamp_ns,
        int(values["until_ns"]),
        {name: int(ns) for name, ns in (entry.split("@") for entry in values["inputs"].split())},
        (int(width), int(height)) if width else None,
        values["scored"] == "true",
        values["first"] == "true",
        values["stamped"] == "true",
        int(values["sent_ns"] or 0),
    )


@lru_cache(maxsize=8)
def _write_calibration(calibration: Calibration | None) -> str:
    """With the frame, so that it cannot race `/tf_static` and survives a bag to the last bit."""
    return json.dumps(asdict(calibration), default=np.ndarray.tolist) if calibration else ""


@lru_cache(maxsize=8)
def _read_calibration(text: str) -> Calibration | None:
    if not text:
        return None
    content = json.loads(text)
    lidars = {name: np.array(matrix) for name, matrix in content["camera_from_lidar"].items()}
    base = np.array(content["base_from_camera"])
    return Calibration(Camera(**content["camera"]), content["baseline_m"], lidars, base)
