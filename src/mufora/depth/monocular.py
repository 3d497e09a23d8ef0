"""Depth from one image, by Depth Anything V2 through transformers."""

import hashlib
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from mufora.cache import cache_folder, cached
from mufora.detect import offline
from mufora.detect.hub import hub_folder
from mufora.detect.weights import Weights
from mufora.errors import InputError, SetupError
from mufora.frames import Array, Image
from mufora.frames.arrays import SKY_M

DEFAULT_MODEL = "depth-anything/Depth-Anything-V2-Metric-Outdoor-Small-hf"
MIN_SAMPLES = 20
_ASSUMED_NEAREST_M = 4.0
"""The road at the bottom of a car camera's image, for a relative model without LiDAR."""


class Monocular:
    def __init__(self, folder: str, device: str) -> None:
        try:
            self._folder = Path(folder) if folder else hub_folder(DEFAULT_MODEL)
        except InputError as error:
            raise SetupError(
                f"these images need a depth model, but {error} as --depth-model"
            ) from error
        if not (self._folder / "config.json").exists():
            raise SetupError(f"{folder}: no config.json; give a Depth Anything folder")
        self._device = device
        self._cache = cache_folder(f"depth/{Weights('depth', self._folder).sha256[:20]}")

    @cached_property
    def _model(self) -> tuple[Any, Any]:
        library = offline.transformers()
        model = library.AutoModelForDepthEstimation.from_pretrained(
            self._folder, use_safetensors=True
        )
        return library.AutoImageProcessor.from_pretrained(self._folder), model.to(
            self._device
        ).eval()

    def depth_m(self, image: Image, pixels: Array, known_m: Array) -> Array:
        """Scale to the `known_m` depths at these flat `pixels`, if there are enough."""
        inverse, metric = self._inverse_depth(image)
        inverse = cv2.resize(inverse, image.shape[1::-1])
        if len(pixels) >= MIN_SAMPLES:
            scale, shift = _robust_line(inverse.ravel()[pixels], 1 / known_m)
            inverse = np.where(inverse > 0, inverse * scale + shift, 0)
        elif not metric:
            inverse = inverse / (_ASSUMED_NEAREST_M * max(float(np.quantile(inverse, 0.98)), 1e-9))
        return np.asarray(1 / inverse.clip(1 / SKY_M, 2), np.float32)

    def _inverse_depth(self, image: Image) -> tuple[Array, bool]:
        key = hashlib.sha256(np.ascontiguousarray(image).data).hexdigest()[:24]
        path = cached(self._cache / f"{key}-{image.shape[1]}.npz", partial(self._estimate, image))
        with np.load(path) as stored:
            return stored["inverse"], bool(stored["metric"])

    def _estimate(self, image: Image, path: Path) -> None:
        import torch

        processor, model = self._model
        inputs = processor(images=image[..., ::-1].copy(), return_tensors="pt").to(self._device)
        with torch.no_grad():
            output = model(**inputs).predicted_depth[0].float().cpu().numpy()
        if metric := model.config.depth_estimation_type == "metric":
            # It cannot say "farther than my limit", which is where the sky ends up.
            output = np.where(output < 0.97 * model.config.max_depth, 1 / output.clip(0.1), 0)
        np.savez(path, inverse=output.astype(np.float32), metric=metric)


def _robust_line(x: Array, y: Array) -> tuple[float, float]:
    """Least absolute deviations, by reweighting."""
    design, weight = np.column_stack([x, np.ones_like(x)]).astype(float), np.ones(len(x))
    for _ in range(10):
        line = np.linalg.lstsq(design * weight[:, None], y * weight, rcond=None)[0]
        weight = 1 / np.sqrt(np.abs(design @ line - y) + 1e-4)
    return float(line[0]), float(line[1])
