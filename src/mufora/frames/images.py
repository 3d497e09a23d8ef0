"""Image files."""

import io
import re
import warnings
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import PIL.Image
import simplejpeg

from mufora.errors import InputError
from mufora.files import read_bytes
from mufora.frames.arrays import MAX_PIXELS, Array, Image
from mufora.frames.bit_depth import narrowed

ENDINGS = {".png", ".jpg", ".jpeg", ".bmp", ".webp", ".tif", ".tiff"}
_ORIENTATION = 0x112
_LOST_DATA = re.compile("premature end|bad Huffman code|instead of RST", re.IGNORECASE)
_open = PIL.Image.open  # Ultralytics replaces it with one that installs packages.
getattr(cv2.utils, "logging", cv2).setLogLevel(0)  # We name broken files ourselves.


def open_header(content: bytes) -> Any:
    """Return Pillow's description of an image file, without its pixels."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return _open(io.BytesIO(content))


def decode_pixels(
    content: bytes, origin: object, upright: bool = True, thumbnail: bool = False
) -> Array:
    """Return them as BGR, in the depth in which they are stored. `upright` heeds EXIF.

    A `thumbnail` may be smaller and grey, which is enough to see that the file is sound.
    """
    try:
        header = open_header(content)
        if header.width * header.height > MAX_PIXELS:
            raise PIL.Image.DecompressionBombError
        header.verify()  # Else libpng prints its own complaint.
        image = _jpeg(content, thumbnail) if header.format == "JPEG" else None
    except PIL.Image.DecompressionBombError:
        limit = MAX_PIXELS // 10**6
        raise InputError(f"{origin}: more than {limit} megapixels; scale it down") from None
    except (OSError, SyntaxError, ValueError, IndexError):
        image = None
    else:
        if image is None or header.mode == "CMYK" or (upright and _orientation(header) != 1):
            turning = 0 if upright else cv2.IMREAD_IGNORE_ORIENTATION
            flags = cv2.IMREAD_COLOR | cv2.IMREAD_ANYDEPTH | turning
            image = cv2.imdecode(np.frombuffer(content, np.uint8), flags)
    if image is None:
        raise InputError(f"{origin}: broken or cut-off image; copy it again or remove it")
    return image


def _jpeg(content: bytes, thumbnail: bool) -> Array | None:
    """OpenCV would fill in what is lost. None for a harmless quirk, which only OpenCV reads."""
    small = (
        {"colorspace": "GRAY", "min_width": 1, "min_height": 1}
        if thumbnail
        else {"colorspace": "BGR"}
    )
    try:
        return np.asarray(simplejpeg.decode_jpeg(content, **small))
    except ValueError as error:
        if _LOST_DATA.search(str(error)):
            raise
        return None


def _orientation(header: Any) -> int:
    has_exif = "exif" in header.info  # Else Pillow would decode a PNG to look for it.
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return header.getexif().get(_ORIENTATION, 1) if has_exif else 1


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
            return Layout(header.size, _orientation(header))
    except (OSError, ValueError, PIL.Image.DecompressionBombError):
        return Layout((0, 0))
