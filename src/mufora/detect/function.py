"""A user's Python function as a detector."""

import hashlib
import re
import sys
from collections.abc import Callable
from functools import partial, reduce
from importlib import import_module
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

import numpy as np

from mufora.errors import InputError, SetupError
from mufora.frames import Detections, Image
from mufora.frames.classes import ClassNames

OwnDetector = Callable[[Image], Any]
PYTHON = "python"
"""Its engine's name. No hash covers what such a detector loads."""
_CONTRACT = "return its xyxy boxes in pixels, scores from 0 to 1, and class names"


def is_function(model: str) -> bool:
    return bool(re.fullmatch(r"([\w.]+|.+\.py):[\w.]+", model)) and not Path(model).exists()


def import_function(model: str) -> OwnDetector:
    """`model` is `module:function` or `file.py:function`."""
    place, _, name = model.rpartition(":")
    is_file = place.endswith(".py")
    # As under `python file.py` or `python -m`, but behind what mufora itself imports.
    sys.path.append(str(Path(place).absolute().parent if is_file else Path.cwd()))
    try:
        module = _run_file(Path(place).absolute()) if is_file else import_module(place)
        call = reduce(getattr, name.split("."), module)
    except Exception as error:  # Whatever the user's code raises.
        raise InputError(
            f"{model}: could not be imported ({type(error).__name__}: {error}); "
            "check the name, and PYTHONPATH"
        ) from error
    if not callable(call) or isinstance(call, type):
        raise InputError(f"{model}: is no function; give one that takes a BGR image")
    return call


def _run_file(path: Path) -> ModuleType:
    """Under a name of its own, since two folders may each hold a model.py."""
    name = f"{path.stem}_{hashlib.sha256(bytes(path)).hexdigest()[:8]}"
    spec = spec_from_file_location(name, path)
    assert spec
    assert spec.loader
    module = sys.modules[name] = module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


class Function:
    is_thread_safe = False

    def __init__(self, name: str, call: OwnDetector, names: ClassNames) -> None:
        self._name, self._call, self._names = name, call, names
        self._facts = {"sha256": code_hash(call), "engine": PYTHON}

    def __call__(self, images: list[Image]) -> list[Detections]:
        return [self._read(self._call(image.copy())) for image in images]  # Theirs to draw on.

    def describe(self) -> dict[str, Any]:
        return self._facts

    def _read(self, result: Any) -> Detections:
        try:
            found = result if isinstance(result, Detections) else _from_parts(*result)
            _require_sound(found)
        except (TypeError, ValueError) as error:
            shown = error if isinstance(error, ValueError) else f"a {type(result).__name__}"
            raise SetupError(
                f"{self._name}: gave an unusable result ({shown}); {_CONTRACT}"
            ) from error
        return found.renamed(lambda name: self._names.read(str(name), self._name))


def _from_parts(xyxy: Any, scores: Any, labels: Any, *more: Any) -> Detections:
    """Each part may be a list, an array or a tensor on any device."""
    xyxy, scores, labels = (
        part.tolist() if hasattr(part, "tolist") else part for part in (xyxy, scores, labels)
    )
    names = [f"{label:g}" if isinstance(label, float) else label for label in labels]
    return Detections.of(xyxy, scores, names, *more)


def _require_sound(found: Detections) -> None:
    if not (np.isfinite(found.xyxy).all() and np.isfinite(found.score).all()):
        raise ValueError("a box or score is not a number")
    if ((found.score < 0) | (found.score > 1 + 1e-6)).any():
        raise ValueError(f"a score is {found.score[np.abs(found.score - 0.5).argmax()]:g}")
    sides = found.xyxy[:, 2:] - found.xyxy[:, :2]
    if (sides < 0).any():
        raise ValueError("a box ends before it starts, as x, y, width and height would")
    if sides.any() and (sides % 1).any() and found.xyxy.max() <= 1:
        raise ValueError("its boxes are shares of the image")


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
