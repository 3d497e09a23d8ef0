"""Named values in a DiagnosticArray, which any ROS tool can show."""

from collections.abc import Mapping
from typing import Any

from mufora.messages import cdr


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
