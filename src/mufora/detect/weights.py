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

_CHOICES = "use detr, fasterrcnn, a YOLO name such as yolo11x, or the path of weights"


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


FAMILIES = {
    "detr": Family("detr", "facebook/detr-resnet-50"),
    "yolo": Family(
        r"yolo(v[589]|v10|11|12|26)[a-z]u?|rtdetr-[lx]",
        "https://github.com/ultralytics/assets/releases/download/v8.4.0/{}.pt",
        ".pt",
    ),
    "rcnn": Family(
        "fasterrcnn",
        "https://download.pytorch.org/models/fasterrcnn_resnet50_fpn_coco-258fb6c6.pth",
        ".pth",
        fixed_shapes=False,
    ),
}


@dataclass(frozen=True)
class Weights:
    family: str
    """One of `FAMILIES`."""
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
            *sorted(here.glob(f"networks/{self.family}.py")),
            *sorted(here.glob("c*.py")),
            here / "spec.py",
        ]
        recipe = zlib.crc32(b"".join(map(Path.read_bytes, code)) + repr(makers).encode())
        return cache_folder("engines") / f"{self.sha256[:20]}-{recipe:08x}"


def find_weights(model: str) -> Weights:
    """A file of that name wins over a download."""
    path = Path(model).expanduser()
    for key, family in FAMILIES.items():
        for own in (path / f"model{family.suffix}", path):  # `mufora finetune` leaves the first.
            if _holds(own, key):
                return Weights(key, own)
    for key, family in FAMILIES.items():
        if re.fullmatch(family.names, name := model.removesuffix(family.suffix)):
            origin = family.origin.format(name)
            return Weights(key, _download(origin) if family.suffix else hub_folder(origin))
    raise InputError(f"{model}: no weights of a known family there; {_CHOICES}")


def _holds(path: Path, family: str) -> bool:
    if suffix := FAMILIES[family].suffix:
        return path.suffix == suffix and path.is_file()
    config = path / "config.json"
    return config.is_file() and read_json(config).get("model_type") == family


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
