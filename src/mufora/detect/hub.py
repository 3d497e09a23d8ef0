"""Downloads of weights. Only the first one uses the network."""

import urllib.request
from pathlib import Path
from shutil import copyfileobj

from mufora.cache import cache_folder
from mufora.detect import offline  # noqa: F401
from mufora.errors import InputError
from mufora.files import atomic

SETTINGS = ("config.json", "preprocessor_config.json")
TENSORS = ("model*.safetensors", "pytorch_model*.bin")
"""Of a transformers folder, in the order in which it prefers them."""


def tensor_files(folder: Path) -> list[Path]:
    return next(filter(None, (sorted(folder.glob(pattern)) for pattern in TENSORS)), [])


def hub_folder(repository: str) -> Path:
    """Return a local copy of a model on the Hugging Face hub."""
    from huggingface_hub import snapshot_download, try_to_load_from_cache

    try:
        settings = [try_to_load_from_cache(repository, name) for name in SETTINGS]
        folder = Path(str(settings[0])).parent
        if all(isinstance(file, str) for file in settings) and tensor_files(folder):
            return folder
        for pattern in TENSORS:
            wanted = [*SETTINGS, pattern, f"{pattern}.index.json"]
            folder = Path(snapshot_download(repository, allow_patterns=wanted))
            if tensor_files(folder):
                break
    except Exception as error:  # Its errors have no common base.
        raise InputError(
            f"{repository}: is no path here, and could not be downloaded from huggingface.co "
            f"({type(error).__name__}); download it elsewhere and give its folder"
        ) from error
    return folder


def download(url: str) -> Path:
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
