"""Images and depth. A changed image goes back into the form in which it came."""

import copy
import io
import re
from functools import partial
from typing import Any

import cv2
import numpy as np
from PIL import Image as Pillow
from PIL.JpegImagePlugin import get_sampling

from mufora.errors import InputError
from mufora.frames import Array, Image
from mufora.frames.bit_depth import narrowed, widened
from mufora.frames.frame import Undecoded
from mufora.frames.images import decode_pixels, may_be_wide, open_header
from mufora.messages import cdr, encodings
from mufora.messages.video import Picture, codec_of

# image_transport names the file's order after "compressed". Without one, it is the source's.
_RED_FIRST = re.compile(r".*compressed rgb.*|rgb.*compressed\s*")
_JPEG_START, _COMPRESSED = b"\xff\xd8", "a compressed image message"


def encoding_of(message: Any) -> str:
    """Return a message's encoding; for a compressed one, that before compression, if stated."""
    text = message.format if hasattr(message, "format") else message.encoding
    return str(text.lower().partition(";")[0].strip())


def is_picture(message: Any) -> bool:
    is_depth = "compresseddepth" in getattr(message, "format", "").lower()
    return not (is_depth or encodings.holds_measurements(encoding_of(message)))


def is_wide(message: Any) -> bool:
    """Whether it may have 16 bits a channel."""
    if message.__msgtype__ == cdr.IMAGE:
        return encodings.in_8_bits(encoding_of(message)) != encoding_of(message)
    return may_be_wide(message.data[:32].tobytes())


def require_readable(message: Any) -> None:
    """Refuse a kind of message that `read_image` can never read."""
    if codec_of(message) or message.__msgtype__ in cdr.VIDEOS:
        raise InputError(
            f"video ({encoding_of(message)}), of which only H.264 and H.265 in a bag are read; "
            "republish it as images"
        )
    if message.__msgtype__ == cdr.IMAGE:
        encodings.require_picture(encoding_of(message))


def stored_pixels(message: Any) -> Array:
    require_readable(message)
    if message.__msgtype__ == cdr.IMAGE:
        return encodings.stored_pixels(message)
    # A camera's info describes its pixels as they are stored, whatever their EXIF data says.
    return decode_pixels(message.data.tobytes(), _COMPRESSED, upright=False)


def read_image(message: Any, bits: int = 16) -> Image:
    """`bits` is how many of a 16-bit image's are used."""
    if isinstance(message, Picture):
        return message.image()
    pixels = narrowed(stored_pixels(message), bits, "an image")
    if message.__msgtype__ == cdr.IMAGE:
        return encodings.to_bgr(pixels, encoding_of(message))
    held = _held_by_file(message)
    if encodings.is_mosaic(held):
        return encodings.to_bgr(cv2.extractChannel(pixels, 0), held)
    return encodings.to_bgr(pixels, held) if held == "rgb8" else pixels


def checked_image(message: Any, bits: int = 16) -> Image | Undecoded:
    """Fail where `read_image` would. For a JPEG, a thumbnail shows that in half the time."""
    if message.__msgtype__ == cdr.COMPRESSED_IMAGE and message.data[:2].tobytes() == _JPEG_START:
        content = message.data.tobytes()
        decode_pixels(content, _COMPRESSED, upright=False, thumbnail=True)
        header = open_header(content)
        if header.mode == "RGB":
            return Undecoded(header.size, partial(read_image, message, bits))
    return read_image(message, bits)


def _held_by_file(message: Any) -> str:
    """Return the encoding of the array that OpenCV makes of a compressed image."""
    if len(open_header(message.data.tobytes()).getbands()) == 1:
        return encoding_of(message) if encodings.is_mosaic(encoding_of(message)) else "mono8"
    return "rgb8" if _RED_FIRST.fullmatch(message.format.lower()) else "bgr8"


def with_pixels(message: Any, image: Image, bits: int = 16) -> Any:
    """Return a copy of a message that shows this image, in its own encoding and layout."""
    if isinstance(message, Picture):
        return message.showing(image)
    changed = copy.copy(message)
    if message.__msgtype__ == cdr.IMAGE:
        pixels = encodings.from_bgr(image, encoding_of(message))
        changed.data = encodings.stored_data(
            message, widened(pixels, bits) if is_wide(message) else pixels
        )
    else:
        pixels = encodings.from_bgr(image, _held_by_file(message))
        changed.data = _compressed_like(message, pixels, bits)
    return changed


def _compressed_like(message: Any, pixels: Array, bits: int) -> Array:
    before = open_header(message.data.tobytes())
    if before.format != "JPEG":
        wide = is_wide(message) and (before.format == "PNG" or stored_pixels(message).itemsize > 1)
        pixels = widened(pixels, bits) if wide else pixels
        return np.asarray(cv2.imencode(f".{before.format}", pixels)[1].ravel())
    # With the camera's own tables, since they decide how much of a faint object survives.
    picture = Pillow.fromarray(pixels if pixels.ndim == 2 else encodings.from_bgr(pixels, "rgb8"))
    content = io.BytesIO()
    kept = {"qtables": before.quantization, "exif": before.info.get("exif", b"")}
    picture.save(content, "JPEG", subsampling=get_sampling(before), **kept)
    return np.frombuffer(content.getvalue(), np.uint8)


def dump_image(message: Any) -> bytes:
    return cdr.dump(message.keyframe() if isinstance(message, Picture) else message)


def write_image(header: Any, image: Image, encoding: str = "bgr8") -> bytes:
    return _write(header, encodings.from_bgr(image, encoding), encoding)


def read_depth(message: Any) -> Array:
    millimetres = message.encoding.lower() == "16uc1"
    depth = encodings.numbers(message, "u2" if millimetres else "f4", 1)[..., 0].astype(np.float32)
    return depth / np.float32(1000) if millimetres else depth


def write_depth(header: Any, depth_m: Array) -> bytes:
    return _write(header, depth_m.astype("<f4", copy=False), "32FC1")


def _write(header: Any, pixels: Array, encoding: str) -> bytes:
    height, width = pixels.shape[:2]
    data = np.ascontiguousarray(pixels).reshape(-1).view(np.uint8)
    return cdr.dump(
        cdr.new(cdr.IMAGE, header, height, width, encoding, 0, len(data) // height, data)
    )
