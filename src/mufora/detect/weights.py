"""From `--model` to weights on disk. Only a first download uses the network."""

import hashlib
import re
import urllib.request
import zlib
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from shutil import copyfileobj

from mufora.detect import offline  # noqa: F401
from mufora.errors import InputError
from mufora.files import atomic, cache_folder, read_json

DETR = "facebook/detr-resnet-50"
_YOLO_NAME = re.compile(r"yolo(v[589]|v10|11|12|26)[a-z]u?|rtdetr-[lx]")
_YOLO_URL = "https://github.com/ultralytics/assets/releases/download/v8.4.0/{}.pt"
_RCNN_URL = "https://download.pytorch.org/models/fasterrcnn_resnet50_fpn_coco-258fb6c6.pth"
_CHOICES = "use detr, fasterrcnn, a YOLO name such as yolo11x, or the path of weights"


@dataclass(frozen=True)
class Weights:
    family: str
    """detr, yolo or rcnn."""
    path: Path

    @cached_property
    def sha256(self) -> str:
        """Of the file, or of a folder's weights and settings in the order of their names."""
        files = [self.path]
        if self.path.is_dir():
            files = sorted([*self.path.glob("*.safetensors"), *self.path.glob("*config.json")])
        digest = hashlib.sha256()
        for file in files:
            with file.open("rb") as content:
                while block := content.read(2**20):
                    digest.update(block)
        return digest.hexdigest()

    def engine_folder(self, *makers: str) -> Path:
        """Return a place in the cache that changes with the weights, our code and its `makers`."""
        here = Path(__file__).parent
        code = [
            here / "networks" / f"{self.family}.py",
            *sorted(here.glob("c*.py")),
            here / "spec.py",
        ]
        recipe = zlib.crc32(b"".join(map(Path.read_bytes, code)) + repr(makers).encode())
        return cache_folder("engines") / f"{self.sha256[:20]}-{recipe:08x}"


def find_weights(model: str) -> Weights:
    path = Path(model).expanduser()
    if model == "detr":
        return Weights("detr", hub_folder(DETR))
    if model == "fasterrcnn":
        return Weights("rcnn", _download(_RCNN_URL))
    for name in ("model.pt", "model.pth", "model/config.json"):  # As `mufora finetune` leaves it.
        if (path / name).is_file():
            return find_weights(str(path / name.removesuffix("/config.json")))
    if path.is_dir() and (path / "config.json").exists():
        if read_json(path / "config.json").get("model_type") != "detr":
            raise InputError(f"{path}: not a DETR model; {_CHOICES}")
        return Weights("detr", path)
    if path.is_file() and path.suffix in (".pt", ".pth"):
        return Weights("yolo" if path.suffix == ".pt" else "rcnn", path)
    if _YOLO_NAME.fullmatch(name := model.removesuffix(".pt")):
        return Weights("yolo", _download(_YOLO_URL.format(name)))
    raise InputError(f"{model}: no weights there; {_CHOICES}")


def hub_folder(repository: str) -> Path:
    from huggingface_hub import snapshot_download, try_to_load_from_cache

    needed = ["model.safetensors", "config.json", "preprocessor_config.json"]
    cached = [try_to_load_from_cache(repository, name) for name in needed]
    if all(isinstance(file, str) for file in cached):
        return Path(str(cached[0])).parent
    try:
        return Path(snapshot_download(repository, allow_patterns=needed))
    except Exception as error:  # Its errors have no common base.
        raise InputError(
            f"{repository}: could not be downloaded from huggingface.co ({type(error).__name__}); "
            "download it elsewhere and give its folder"
        ) from error


def _download(url: str) -> Path:
    path = cache_folder("weights") / url.rpartition("/")[2]
    if not path.exists():
        try:
            with atomic(path) as partial, urllib.request.urlopen(url, timeout=30) as response:
                with partial.open("wb") as file:
                    copyfileobj(response, file)
                if response.length:
                    raise OSError("the connection closed early")
        except OSError as error:
            raise InputError(
                f"{url}: could not be downloaded ({error}); download it elsewhere and give its path"
            ) from error
    return path
