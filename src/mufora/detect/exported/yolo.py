"""The outputs of Ultralytics' and YOLOv5's exports, told apart by their shape and values."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from mufora.detect.exported.graph import Graph, best_class, corners, noise, unit_rgb
from mufora.detect.spec import Spec
from mufora.errors import InputError
from mufora.frames import Array, Image
from mufora.frames.classes import plain_name

_STRIDES = ((8, 16, 32), (8, 16, 32, 64), (4, 8, 16, 32), (16, 32))
_V5_ANCHORS = 3
_USUAL_SIZE = 640
_NORMALISED_BELOW = 2


@dataclass(frozen=True)
class _Layout:
    rows: Callable[[Array], Array]
    """From the output to 6 x N."""
    classes: int
    """0 if the output does not show how many there are."""
    nms_iou: float | None = None
    resize: str = "letterbox"


class ExportedYolo:
    def __init__(self, graph: Graph) -> None:
        self._graph, metadata = graph, graph.metadata
        if (task := metadata.get("task", "detect")) not in ("detect", "segment", "pose"):
            raise InputError(f"{graph.path}: a model for {task}; give one with upright boxes")
        sides = [int(side) for side in np.ravel(graph.size or metadata.get("imgsz", _USUAL_SIZE))]
        size, names = (sides[0], sides[-1]), _names(metadata.get("names", []))
        outputs = graph.run(unit_rgb(noise(*size)))
        tables = [place for place, output in enumerate(outputs) if output.ndim == 2]
        if len(tables) != 1:
            raise graph.unknown(f"its outputs have the shapes {[o.shape for o in outputs]}")
        self._place = tables[0]
        masks = next((len(output) for output in outputs if output.ndim == 3), 0)
        self._layout = layout = _layout_of(graph, outputs[self._place], size, len(names), masks)
        self.spec = Spec(
            names or [str(index) for index in range(layout.classes)],
            layout.resize,
            size[0],
            stride=0 if graph.size else int(metadata.get("stride", 32)),
            nms_iou=layout.nms_iou,
            columns=size[1],
            grey=graph.channels == 1,
        )
        self.note = ""
        if not metadata:
            self.note = "has no metadata, and gets RGB from 0 to 1, as a YOLO does"
        elif graph.size and layout.resize == "letterbox":
            self.note = (
                f"has a fixed size, so images are padded to {size[1]}x{size[0]}; its .pt file "
                "pads less, which moves the scores"
            )

    def __call__(self, bgr: Image) -> Array:
        return self._layout.rows(self._graph.run(unit_rgb(bgr))[self._place])


def _names(stored: dict[object, str] | list[str]) -> list[str]:
    if isinstance(stored, dict):
        stored = [stored[key] for key in sorted(stored, key=lambda key: int(str(key)))]
    return [plain_name(str(name)) for name in stored]


def _layout_of(
    graph: Graph, probe: Array, size: tuple[int, int], classes: int, masks: int
) -> _Layout:
    cells = {sum(math.ceil(size[0] / s) * math.ceil(size[1] / s) for s in own) for own in _STRIDES}
    height, width = probe.shape
    if width in cells and height > 4:
        if _has_corners(probe):
            raise graph.unknown("its boxes are corners, and no middles and sizes")
        layout = _by_cell(classes or height - 4 - masks)
    elif height in {_V5_ANCHORS * count for count in cells} and width > 5:
        layout = _by_anchor(classes or width - 5 - masks)
    elif height in cells or width < 5:
        raise graph.unknown(f"its output has the shape {probe.shape}")
    elif probe.any() and np.abs(probe[:, :4]).max() < _NORMALISED_BELOW:
        layout = _by_query(probe, size, classes)
    elif _has_class_column(probe):
        layout = _Layout(lambda output: output[:, :6].T, classes)  # It has chosen its boxes.
    else:
        raise graph.unknown(f"its output of the shape {probe.shape} has no column of classes")
    rows = layout.rows(probe)
    if rows.size and not 0 <= rows[4].min() <= rows[4].max() <= 1:
        raise graph.unknown("its scores are not between 0 and 1")
    if layout.nms_iou and rows[:4].max() < _NORMALISED_BELOW:
        raise graph.unknown("its boxes are not in pixels")
    return layout


def _has_corners(probe: Array) -> bool:
    """A right edge moves with the left one, and a width does not."""
    left, right = probe[0], probe[2]
    return bool((right > left).all() and (right - left).std() < 0.7 * right.std())


def _has_class_column(probe: Array) -> bool:
    return probe.shape[1] >= 6 and bool((probe[:, 5] == probe[:, 5].round()).all())


def _by_cell(classes: int) -> _Layout:
    """YOLOv8 and later: a column of the box and each class's score, then masks or keypoints."""
    return _Layout(lambda output: best_class(output[:4], output[4 : 4 + classes]), classes, 0.7)


def _by_anchor(classes: int) -> _Layout:
    """YOLOv5 and v7: a row of the box, the chance of an object, and that of each class."""

    def rows(output: Array) -> Array:
        return best_class(output.T[:4], output.T[5 : 5 + classes] * output.T[4])

    return _Layout(rows, classes, 0.45)


def _by_query(probe: Array, size: tuple[int, int], classes: int) -> _Layout:
    """RT-DETR: a row of the box as shares, then the score and class, or each class's score."""
    scale = np.array(size[::-1] * 2)[:, None]
    layout = _Layout(
        lambda output: np.vstack([corners(output.T[:4] * scale), output.T[4:]]),
        classes,
        resize="stretch",
    )
    if probe.shape[1] == 6 and _has_class_column(probe):
        return layout
    return replace(
        layout,
        rows=lambda output: best_class(output.T[:4] * scale, output.T[4:]),
        classes=probe.shape[1] - 4,
    )
