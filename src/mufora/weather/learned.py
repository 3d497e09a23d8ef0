"""A `mufora learn-fog` folder as a weather."""

import threading
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import torch
from safetensors.torch import load_file

from mufora.depth.guided import guided_upsample
from mufora.errors import InputError
from mufora.files import read_json
from mufora.frames import Frame, Image
from mufora.weather.translator import TO_FOG, Translator

WEIGHTS = "fog.safetensors"


def to_tensor(image: Image, size: int) -> torch.Tensor:
    """The whole image, squeezed to 2:1: where a pixel lies in it says much about its distance."""
    small = cv2.resize(image, (size, size // 2), interpolation=cv2.INTER_AREA)
    return torch.from_numpy(small[..., ::-1].copy()).permute(2, 0, 1) / 127.5 - 1


class LearnedFog:
    """Changes the images alone. It has no visibility to report, and the clouds stay as they are."""

    def __init__(self, folder: Path, device: str) -> None:
        if not (folder / WEIGHTS).exists():
            raise InputError(
                f"{folder}: has no {WEIGHTS}; give a finished `mufora learn-fog` folder"
            )
        options = read_json(folder / "run.json")["options"]
        self._model, self._size, self._device = Translator(options["base"]), options["size"], device
        self._model.load_state_dict(load_file(folder / WEIGHTS), strict=False)
        self._model.to(device).eval()
        self._lock = threading.Lock()

    def __call__(self, frame: Frame) -> Frame:
        images = {name: self.image(view.image) for name, view in frame.views.items()}
        return replace(frame.with_images(images), conditions=frame.conditions.with_added(np.inf))

    def image(self, image: Image) -> Image:
        with self._lock, torch.no_grad():
            small = self._model(to_tensor(image, self._size)[None].to(self._device), TO_FOG)[0]
        # Applied as a smooth change of tone, which keeps every edge and so every label in place.
        planes = [
            guided_upsample(foggy, clear.astype(np.float32) / 255, 5, 1e-4)
            for foggy, clear in zip(
                ((small + 1) / 2).cpu().numpy()[::-1], cv2.split(image), strict=True
            )
        ]
        return np.asarray((cv2.merge(planes) * 255 + 0.5).clip(0, 255), np.uint8)
