"""Exports that give logits and boxes, as DETR and the other detectors of transformers do."""

from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np

from mufora.detect.exported.graph import Graph, best_class, noise, unit_rgb
from mufora.detect.hub import SETTINGS
from mufora.detect.spec import Spec
from mufora.errors import InputError
from mufora.frames import Array, Image

_MEAN, _STD = np.array([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]], np.float32)[..., None, None]
"""ImageNet's."""
_EMPTY_QUERIES = 0.9


def settings_folder(graph: Graph) -> Path | None:
    """The hub keeps exports in `onnx/`, below their settings."""
    here = graph.path.absolute().parent
    folders = (here, here.parent) if here.name in ("onnx", "openvino") else (here,)
    return next((f for f in folders if all((f / name).is_file() for name in SETTINGS)), None)


def is_detr(graph: Graph) -> bool:
    shapes = graph.output_shapes
    return len(shapes) > 1 and len(shapes[0]) == len(shapes[1]) == 3


def _logits_and_boxes(graph: Graph, outputs: list[Array]) -> tuple[Array, Array]:
    first, second = outputs[:2]
    if "box" in graph.output_names[0] or second.shape[1] != 4:
        first, second = second, first
    if second.shape != (len(first), 4) or np.abs(second).max() > 2:
        raise graph.unknown(f"its outputs have the shapes {[o.shape for o in outputs]}")
    if 0 <= first.min() <= first.max() <= 1:
        raise graph.unknown("it gives probabilities, and no logits")
    return first, second


class WithProcessor:
    """Its own processor prepares the image and reads the outputs."""

    note = ""

    def __init__(self, graph: Graph, folder: Path) -> None:
        from mufora.detect.networks import hugging_face

        self._graph, self._processor = graph, hugging_face.load_processor(folder)
        self.spec = Spec(hugging_face.classes_of(hugging_face.load_config(folder)), "none")
        self._settings: dict[str, Any] = {}
        shapes = {
            self._processor(images=noise(*sides), return_tensors="pt")["pixel_values"].shape[2:]
            for sides in ((64, 96), (96, 64))
        }
        if graph.size and shapes != {graph.size}:
            rows, columns = graph.size
            self._settings = {"size": {"height": rows, "width": columns}, "do_pad": False}
            self.note = f"has a fixed size, so images are stretched to {columns}x{rows}"
        self(noise(64, 96))

    def __call__(self, bgr: Image) -> Array:
        import torch

        from mufora.detect.networks.hugging_face import predict
        from mufora.detect.networks.rows import as_rows

        def run(inputs: Any) -> Any:
            mask = inputs["pixel_mask"][0].numpy() if "pixel_mask" in inputs else None
            outputs = self._graph.run(inputs["pixel_values"][0].numpy(), mask)
            logits, boxes = map(torch.from_numpy, _logits_and_boxes(self._graph, outputs))
            return SimpleNamespace(logits=logits[None], pred_boxes=boxes[None])

        found = predict(self._processor, run, bgr[..., ::-1], **self._settings)
        return np.asarray(as_rows([found])[0])


class Bare:
    """The published DETR shows itself by its last class, which means "no object"."""

    note = "has no settings beside it, and gets its images as the published DETR does"

    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        logits, _ = self._outputs(noise(*graph.size or (128, 192)))
        if (logits.argmax(axis=1) == logits.shape[1] - 1).mean() < _EMPTY_QUERIES:
            raise InputError(
                f"{graph.path}: nothing says how to feed it and read its logits; put its "
                f"{' and '.join(SETTINGS)} beside it, or run it with --model module:function"
            )
        classes = [str(index) for index in range(logits.shape[1] - 1)]
        self.spec = Spec(classes, "shortest", 800, 1333)
        if graph.size:
            self.spec = Spec(classes, "stretch", graph.size[0], columns=graph.size[1])

    def _outputs(self, bgr: Image) -> tuple[Array, Array]:
        return _logits_and_boxes(self._graph, self._graph.run((unit_rgb(bgr) - _MEAN) / _STD))

    def __call__(self, bgr: Image) -> Array:
        logits, boxes = self._outputs(bgr)
        odds = np.exp(logits - logits.max(axis=1, keepdims=True))
        chances = odds / odds.sum(axis=1, keepdims=True)
        return best_class((boxes * (bgr.shape[1::-1] * 2)).T, chances.T[:-1])
