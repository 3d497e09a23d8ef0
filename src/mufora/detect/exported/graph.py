"""An exported network's inputs, outputs and metadata."""

import ast
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from mufora.detect import offline
from mufora.detect.cpu_engine import compiled_for_cpu
from mufora.errors import InputError
from mufora.files import read_yaml
from mufora.frames import Array, Image

_MASK = "pixel_mask"
_PREPARING = {"Divide", "Multiply", "Subtract", "Add", "Gather", "Split", "VariadicSplit"}


class Graph:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._model = offline.openvino().Core().read_model(path)
        images = [port for port in self._model.inputs if _MASK not in port.names]
        if len(images) != 1 or len(images[0].partial_shape) != 4:
            raise self.unknown("it takes more than one batch of images")
        self._input = images[0]
        if not self._input.element_type.is_real():
            raise self.unknown("it takes whole numbers, so it may want RGB or BGR")
        shape = _lengths(self._input)
        self._channels_last = shape[1] not in (1, 3) and shape[3] in (1, 3)
        if self._channels_last:
            shape = [shape[0], shape[3], *shape[1:3]]
        self._batch, self.channels = shape[0] or 1, shape[1] or 3
        self.size = (shape[2], shape[3]) if shape[2] and shape[3] else None
        """Its rows and columns, if they are fixed."""
        if self.channels not in (1, 3):
            raise self.unknown(f"it takes {self.channels} channels")
        if _first_steps(self._input) & _PREPARING:
            raise self.unknown("it scales or reorders its input itself")
        self._request = compiled_for_cpu(self._model).create_infer_request()

    def unknown(self, cause: str) -> InputError:
        return InputError(
            f"{self.path}: not a usual YOLO or DETR, as {cause}; run it from your own code, "
            "with --model module:function"
        )

    @cached_property
    def metadata(self) -> dict[str, Any]:
        """What Ultralytics and YOLOv5 store in an ONNX file, or beside an OpenVINO one."""
        beside = self.path.with_name("metadata.yaml")
        if self.path.suffix == ".xml" and beside.is_file():
            return read_yaml(beside)
        stored = {}
        for key in ("names", "imgsz", "stride", "task"):
            if self._model.has_rt_info(["framework", key]):
                text = self._model.get_rt_info(["framework", key]).astype(str)
                stored[key] = ast.literal_eval(text) if text[:1] in ("{", "[") else text
        if self._model.has_rt_info(["model_info", "labels"]):
            labels = self._model.get_rt_info(["model_info", "labels"]).astype(str)
            stored.setdefault("names", labels.split())
        return stored

    @property
    def output_names(self) -> list[str]:
        return [min(port.names, default="") for port in self._model.outputs]

    @property
    def output_shapes(self) -> list[list[int]]:
        return [_lengths(port) for port in self._model.outputs]

    def run(self, pixels: Array, mask: Array | None = None) -> list[Array]:
        """Take one image as channels x rows x columns, and return each output for it."""
        image = pixels[: self.channels]
        inputs = {self._input: image.transpose(1, 2, 0) if self._channels_last else image}
        for port in (port for port in self._model.inputs if _MASK in port.names):
            # Exporters fix the mask's size apart from the image's, and DETR scales it anyway.
            size = [
                own or side for own, side in zip(_lengths(port)[1:], image.shape[1:], strict=True)
            ]
            inputs[port] = mask if mask is not None and [*mask.shape] == size else np.ones(size)
        feed = [
            np.repeat(inputs[port][None], self._batch, 0).astype(port.element_type.to_dtype())
            for port in self._model.inputs
        ]
        return [output[0].astype(np.float32) for output in self._request.infer(feed).to_tuple()]


def _first_steps(port: Any) -> set[str]:
    steps = set[str]()
    for node in (target.get_node() for target in port.get_target_inputs()):
        kind = node.get_type_name()
        steps |= _first_steps(node.output(0)) if kind in ("Convert", "Transpose") else {kind}
    return steps


def _lengths(port: Any) -> list[int]:
    """With 0 where any length goes."""
    return [side.get_length() if side.is_static else 0 for side in port.partial_shape]


def unit_rgb(bgr: Image) -> Array:
    """Return channels x rows x columns, from 0 to 1."""
    return np.asarray(bgr.transpose(2, 0, 1)[::-1] / np.float32(255))


def noise(rows: int, columns: int) -> Image:
    """An image with nothing in it, whose outputs show how they are laid out."""
    return np.random.default_rng(0).integers(100, 140, (rows, columns, 3), dtype=np.uint8)


def best_class(centre_and_size: Array, scores: Array) -> Array:
    """Return 6 x N of xyxy, score and class, from 4 x N and classes x N."""
    return np.vstack([corners(centre_and_size), scores.max(axis=0), scores.argmax(axis=0)])


def corners(centre_and_size: Array) -> Array:
    centre, half = centre_and_size[:2], centre_and_size[2:] / 2
    return np.vstack([centre - half, centre + half])
