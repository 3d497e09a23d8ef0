"""Any object detector of transformers, between its own processor's two halves."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

from mufora.detect import offline
from mufora.detect.hub import SETTINGS
from mufora.detect.networks.rows import as_rows
from mufora.detect.spec import Spec
from mufora.errors import InputError
from mufora.frames import Image
from mufora.frames.classes import plain_name

_LOWEST_SCORE = 0.001


class Processed(torch.nn.Module):
    def __init__(self, model: Any, processor: Any) -> None:
        super().__init__()
        self.model, self.processor = model, processor

    def forward(self, rgb: torch.Tensor) -> torch.Tensor:
        def run(inputs: Any) -> Any:
            return self.model(**inputs.to(rgb.device))

        images = rgb.permute(0, 2, 3, 1).byte().cpu().numpy()
        return as_rows([predict(self.processor, run, image) for image in images])


def predict(processor: Any, run: Callable[[Any], Any], rgb: Image, **settings: Any) -> Any:
    """Return one image's boxes, scores and labels."""
    inputs = processor(
        images=rgb.copy(), input_data_format="channels_last", return_tensors="pt", **settings
    )
    return processor.post_process_object_detection(
        run(inputs), threshold=_LOWEST_SCORE, target_sizes=[rgb.shape[:2]]
    )[0]


def load_model(folder: Path) -> Any:
    library = offline.transformers()
    config = load_config(folder)
    if type(config) not in library.MODEL_FOR_OBJECT_DETECTION_MAPPING:
        raise InputError(
            f"{folder}: a {config.model_type} model; give an object detector with fixed classes"
        )
    model, loading = library.AutoModelForObjectDetection.from_pretrained(
        folder, config=config, local_files_only=True, dtype=torch.float32, output_loading_info=True
    )
    if missing := sorted(loading["missing_keys"]):  # transformers fills them with random numbers.
        raise InputError(f"{folder}: has no weights for {missing[0]}; save the whole detector")
    return model


def load_config(folder: Path) -> Any:
    return offline.transformers().AutoConfig.from_pretrained(folder, trust_remote_code=False)


def load_processor(folder: Path) -> Any:
    if not (folder / SETTINGS[1]).is_file():
        raise InputError(
            f"{folder}: has no {SETTINGS[1]}; save the image processor there, with save_pretrained"
        )
    library = offline.transformers()
    return library.AutoImageProcessor.from_pretrained(folder, trust_remote_code=False)


def classes_of(config: Any) -> list[str]:
    """The ids of a set such as COCO have gaps, which some folders leave out."""
    names = config.id2label
    return [plain_name(names.get(index, str(index))) for index in range(max(names) + 1)]


def load(path: Path) -> tuple[torch.nn.Module, Spec]:
    model = load_model(path)
    return Processed(model, load_processor(path)), Spec(classes_of(model.config), "none")
