"""From `--model` to weights on disk, and the family that runs them."""

import hashlib
import re
import zipfile
import zlib
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from mufora.cache import cache_folder
from mufora.detect.hub import SETTINGS, download, hub_folder, tensor_files
from mufora.errors import InputError
from mufora.files import blocks_of, read_json

EXPORTED = "exported"
"""ONNX and OpenVINO files, which bring their own graph and so need no family."""
_EXPORTED_SUFFIXES = (".onnx", ".xml")
_CHOICES = (
    "use detr, fasterrcnn, a YOLO name such as yolo11x, a Hugging Face id, module:function, "
    "or the path of weights"
)
_ULTRALYTICS_ASSETS = (
    r"yolo(v8|11|26)[nsmlx](-seg|-pose)?",
    r"yolov8[nsmlx]-oiv7|yolov8x-pose-p6|yolo11n-grayscale|yolo12[nsmlx]",
    r"yolo26[nsmlx]-(objv1-150|objv1-seg|distill)",
    r"yolov3(-spp|-tiny)?u|yolov5[nsmlx]6?u|yolov9[tsmce]|yolov9[ce]-seg|yolov10[nsmblx]",
    r"rtdetr-[lx]",
)
"""Those with upright boxes and fixed classes."""


@dataclass(frozen=True)
class Family:
    """How to find a family's weights. `networks/` has a module of its name that loads them."""

    names: str
    """A pattern for the names that `--model` takes."""
    origin: str
    """A URL, or a repository on the Hugging Face hub. `{}` stands for the name."""
    suffix: str = ""
    """Of its files. Without one, its weights are a transformers folder."""
    fixed_shapes: bool = True
    """Whether its tensors have the same shapes whatever it finds, as CUDA graphs need."""
    why_untraceable: str = ""


FAMILIES = {
    "detr": Family("detr", "facebook/detr-resnet-50"),
    "yolo": Family(
        "|".join(_ULTRALYTICS_ASSETS),
        "https://github.com/ultralytics/assets/releases/download/v8.4.0/{}.pt",
        ".pt",
    ),
    "rcnn": Family(
        "fasterrcnn",
        "https://download.pytorch.org/models/fasterrcnn_resnet50_fpn_coco-258fb6c6.pth",
        ".pth",
        fixed_shapes=False,
    ),
    "hugging_face": Family(
        r"\w[\w.-]*/[\w.-]+(?<!\.pt)(?<!\.pth)(?<!\.onnx)(?<!\.xml)",
        "{}",
        fixed_shapes=False,
        why_untraceable="its own image processor runs around it",
    ),
}


@dataclass(frozen=True)
class Weights:
    family: str
    """One of `FAMILIES`, or `EXPORTED`."""
    path: Path

    @cached_property
    def sha256(self) -> str:
        """Of all files that decide its results, in the order of their names."""
        path, files = self.path, [self.path]
        if path.is_dir():
            files = [*tensor_files(path), *path.glob("*config.json")]
        elif self.family == EXPORTED:
            tensors = (f"{path.stem}.bin", f"{path.name}.data", f"{path.name}_data")
            beside = (path.with_name(name) for name in (*tensors, "metadata.yaml", *SETTINGS))
            files += filter(Path.is_file, beside)
        digest = hashlib.sha256()
        for block in blocks_of(sorted(files)):
            digest.update(block)
        return digest.hexdigest()

    def engine_folder(self, *makers: str) -> Path:
        """Return a place in the cache that changes with the weights, our code and its `makers`."""
        here = Path(__file__).parent
        code = [
            *sorted(here.glob(f"networks/{self.family}.py")),
            *sorted(here.glob("c*.py")),
            here / "spec.py",
        ]
        recipe = zlib.crc32(b"".join(map(Path.read_bytes, code)) + repr(makers).encode())
        return cache_folder("engines") / f"{self.sha256[:20]}-{recipe:08x}"


def find_weights(model: str) -> Weights:
    """A file of that name wins over a download."""
    path = Path(model).expanduser()
    finetuned = [path / f"model{family.suffix}" for family in FAMILIES.values()]
    for place in (*finetuned, path):
        if weights := _weights_at(place):
            return weights
    is_a_path = path.exists() or (len(path.parts) > 1 and path.parent.exists())
    for key, family in FAMILIES.items():
        if not re.fullmatch(family.names, name := model.removesuffix(family.suffix)):
            continue
        origin = family.origin.format(name)
        if family.suffix:
            return Weights(key, download(origin))
        if not ("/" in name and is_a_path) and (weights := _weights_at(hub_folder(origin))):
            return weights
    raise InputError(f"{model}: no weights of a known family there; {_CHOICES}")


def _weights_at(path: Path) -> Weights | None:
    if path.is_dir():
        if (path / "config.json").is_file() and tensor_files(path):
            return Weights("detr" if _is_plain_detr(path) else "hugging_face", path)
        graphs = sorted(file for file in path.iterdir() if file.suffix in _EXPORTED_SUFFIXES)
        if len(graphs) > 1:
            raise InputError(f"{path}: holds {graphs[0].name} and {graphs[1].name}; name one")
        return Weights(EXPORTED, graphs[0]) if graphs else None
    if not path.is_file():
        return None
    if path.suffix in _EXPORTED_SUFFIXES:
        return Weights(EXPORTED, path)
    if _is_rcnn(path):
        return Weights("rcnn", path)
    keys = (key for key, family in FAMILIES.items() if path.suffix == family.suffix != "")
    return next((Weights(key, path) for key in keys), None)


def _is_rcnn(path: Path) -> bool:
    """People save its state under any ending."""
    with suppress(zipfile.BadZipFile), zipfile.ZipFile(path) as archive:
        pickles = (name for name in archive.namelist() if name.endswith("/data.pkl"))
        return any(b"roi_heads.box_predictor" in archive.read(name) for name in pickles)
    return False


def _is_plain_detr(folder: Path) -> bool:
    """Whether it is built and fed as the published DETR is, which our fast path relies on."""
    if not (folder / SETTINGS[1]).is_file():
        return False
    config, processor = (read_json(folder / name) for name in SETTINGS)
    usual = {
        "do_resize": True,
        "do_rescale": True,
        "do_normalize": True,
        "rescale_factor": 1 / 255,
        "resample": 2,
        "pad_size": None,
    }
    size, backbone = processor.get("size"), (config.get("backbone"), config.get("backbone_config"))
    return (
        config.get("model_type") == "detr"
        and config.get("position_embedding_type", "sine") == "sine"
        and "resnet" in str(backbone)
        and isinstance(size, dict)
        and {key for key in size if size[key]} == {"shortest_edge", "longest_edge"}
        and {"image_mean", "image_std"} <= processor.keys()
        and all(processor.get(key, value) == value for key, value in usual.items())
    )
