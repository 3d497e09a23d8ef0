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
    """Return the stamp, 0 if there is none, and the value, None if it marks a fault."""
    if message.__msgtype__ in cdr.FLOATS:
        stamp_ns, value = 0, message.data
    else:
        stamp_ns = cdr.stamp_of(message.header)
        value = message.range if message.__msgtype__ == cdr.RANGE else message.vector.z
    return stamp_ns, float(value) if 0 <= value < math.inf else None
