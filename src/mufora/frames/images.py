"""Image files."""

import io
import warnings
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import PIL.Image

from mufora.errors import InputError
from mufora.files import read_bytes
from mufora.frames.arrays import MAX_PIXELS, Array, Image
from mufora.frames.bit_depth import narrowed

ENDINGS = {".png", ".jpg", ".jpeg", ".bmp", ".webp", ".tif", ".tiff"}
_ORIENTATION = 0x112
_AS_STORED = cv2.IMREAD_COLOR | cv2.IMREAD_ANYDEPTH
_open = PIL.Image.open  # Ultralytics replaces it with one that installs packages.
getattr(cv2.utils, "logging", cv2).setLogLevel(0)  # We name broken files ourselves.


def open_header(content: bytes) -> Any:
    """Return Pillow's description of an image file, without its pixels."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return _open(io.BytesIO(content))


def decode_image(content: bytes, origin: object, bits: int = 16) -> Image:
    """`bits` is how many of a 16-bit image's are used."""
    return narrowed(decode_pixels(content, origin), bits, origin)


def decode_pixels(content: bytes, origin: object, flags: int = _AS_STORED) -> Array:
    """Return them upright, and by default as BGR in the depth in which they are stored."""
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
        image = cv2.imdecode(np.frombuffer(content, np.uint8), flags)
    if image is None:
        raise InputError(f"{origin}: broken or cut-off image; copy it again or remove it")
    return image


def read_pixels(path: Path) -> Array:
    return decode_pixels(read_bytes(path, 8 * MAX_PIXELS), path)


def read_image(path: Path, bits: int = 16) -> Image:
    return narrowed(read_pixels(path), bits, path)


def is_wide(path: Path) -> bool:
    """Whether an image file may have more than 8 bits, by its start alone."""
    with suppress(OSError), path.open("rb") as file:
        return may_be_wide(file.read(25))
    return False


def may_be_wide(start: bytes) -> bool:
    return start[24:25] == b"\x10" if start[1:4] == b"PNG" else start[:2] in (b"II", b"MM")


@dataclass(frozen=True)
class Layout:
    stored: tuple[int, int]
    """Width and height, or zeros if the file is broken."""
    orientation: int = 1
    """EXIF's."""

    @property
    def size(self) -> tuple[int, int]:
        """As it is shown."""
        return self.stored[::-1] if self.orientation in (5, 6, 7, 8) else self.stored


def layout_of(path: Path) -> Layout:
    """From the header alone."""
    try:
        with warnings.catch_warnings(), _open(path) as header:
            warnings.simplefilter("ignore")
            has_exif = "exif" in header.info  # Else Pillow would decode a PNG to look for it.
            return Layout(header.size, header.getexif().get(_ORIENTATION, 1) if has_exif else 1)
    except (OSError, ValueError, PIL.Image.DecompressionBombError):
        return Layout((0, 0))
