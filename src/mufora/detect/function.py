"""A user's Python function as a detector."""

import hashlib
from collections.abc import Callable
from functools import partial
from types import CodeType
from typing import Any

from mufora.detect.tiling import Detect
from mufora.frames import Detections, Image
from mufora.frames.classes import common_name

OwnDetector = Callable[[Image], Any]


def one_by_one(call: OwnDetector) -> Detect:
    def detect(image: Image) -> Detections:
        result = call(image.copy())  # Theirs to draw on.
        found = result if isinstance(result, Detections) else Detections.of(*result)
        return found.renamed(lambda name: common_name(str(name)))

    return lambda images: [detect(image) for image in images]


def code_hash(call: Any) -> str:
    """Of the function's own code. What it loads or calls shows only in its results."""
    while isinstance(call, partial):
        call = call.func
    code = getattr(call, "__code__", None) or getattr(call.__call__, "__code__", None)
    return hashlib.sha256(_spelled(code).encode()).hexdigest()


def _spelled(value: Any) -> str:
    """Without file names, line numbers and addresses, which change while the code does not."""
    if isinstance(value, CodeType):
        return f"{value.co_code!r} {value.co_names} {list(map(_spelled, value.co_consts))}"
    return repr(sorted(map(repr, value)) if isinstance(value, frozenset) else value)
