"""Image files."""

import io
import warnings
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import PIL.Image

from mufora.errors import InputError
from mufora.files import read_bytes
from mufora.frames.arrays import MAX_PIXELS, Image

ENDINGS = {".png", ".jpg", ".jpeg", ".bmp", ".webp", ".tif", ".tiff"}
_open = PIL.Image.open  # Ultralytics replaces it with one that installs packages.
getattr(cv2.utils, "logging", cv2).setLogLevel(0)  # We name broken files ourselves.


def open_header(content: bytes) -> Any:
    """Return Pillow's description of an image file, without its pixels."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return _open(io.BytesIO(content))


def decode_image(content: bytes, origin: object) -> Image:
    try:
        header = open_header(content)
        if header.width * header.height > MAX_PIXELS:
            raise PIL.Image.DecompressionBombError
        header.verify()  # Else libpng prints its own complaint.
    except PIL.Image.DecompressionBombError:
        limit = MAX_PIXELS // 10**6
        raise InputError(f"{origin}: more than {limit} megapixels; scale it down") from None
    except (OSError, SyntaxError, ValueError, IndexError):
        image = None
    else:
        image = cv2.imdecode(np.frombuffer(content, np.uint8), cv2.IMREAD_COLOR)
    if image is None:
        raise InputError(f"{origin}: broken or cut-off image; copy it again or remove it")
    return image


def read_image(path: Path) -> Image:
    return decode_image(read_bytes(path, 8 * MAX_PIXELS), path)


def image_size(path: Path) -> tuple[int, int]:
    """Return width and height from the header alone, or zeros if it is broken."""
    try:
        with _open(path) as header:
            return header.size
    except (OSError, PIL.Image.DecompressionBombError):
        return 0, 0
