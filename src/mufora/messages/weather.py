"""The weather topics."""

import math
from typing import Any

from mufora.messages import cdr
from mufora.messages.transforms import vector

VISIBILITY, RAIN = "visibility", "rain"
READING_TYPES = (cdr.RANGE, cdr.VECTOR, *cdr.FLOATS)
_INFRARED = 1


def write_reading(kind: str, header: Any, value: float) -> bytes:
    if kind == RAIN:
        return cdr.dump(cdr.new(cdr.VECTOR, header, vector((0, 0, value))))
    return cdr.dump(
        cdr.new(cdr.RANGE, header, _INFRARED, 0.0, 0.0, max(20000.0, value), value, 0.0)
    )


def read_reading(message: Any) -> tuple[int, float | None]:
    """Return the stamp, 0 if there is none, and the value, None if it marks a fault.

    As in REP 117, a Range of +Inf has nothing within its reach, so the air is clear.
    """
    if message.__msgtype__ in cdr.FLOATS:
        stamp_ns, value = 0, message.data
    else:
        stamp_ns = cdr.stamp_of(message.header)
        value = message.range if message.__msgtype__ == cdr.RANGE else message.vector.z
    if message.__msgtype__ == cdr.RANGE:
        if value == math.inf:
            return stamp_ns, math.inf
        has_limits = message.max_range > message.min_range
        if has_limits and not message.min_range <= value <= message.max_range:
            return stamp_ns, None
    return stamp_ns, float(value) if 0 <= value < math.inf else None
