"""Images and depth. A changed image goes back into the form in which it came."""

import copy
import io
from typing import Any

import cv2
import numpy as np
from PIL import Image as Pillow
from PIL.JpegImagePlugin import get_sampling

from mufora.errors import InputError
from mufora.frames import Array, Image
from mufora.frames.arrays import MAX_PIXELS
from mufora.frames.images import decode_image, open_header
from mufora.messages import cdr

# Channels, and OpenCV's conversions to BGR and back.
_ENCODINGS: dict[str, tuple[int, int | None, int | None]] = {
    **dict.fromkeys(("bgr8", "8uc3"), (3, None, None)),
    "rgb8": (3, cv2.COLOR_RGB2BGR, cv2.COLOR_BGR2RGB),
    **dict.fromkeys(("bgra8", "8uc4"), (4, cv2.COLOR_BGRA2BGR, cv2.COLOR_BGR2BGRA)),
    "rgba8": (4, cv2.COLOR_RGBA2BGR, cv2.COLOR_BGR2RGBA),
    **dict.fromkeys(("mono8", "8uc1"), (1, cv2.COLOR_GRAY2BGR, cv2.COLOR_BGR2GRAY)),
    # ROS names a Bayer pattern by its first row, OpenCV by its second.
    "bayer_rggb8": (1, cv2.COLOR_BayerBG2BGR, None),
    "bayer_bggr8": (1, cv2.COLOR_BayerRG2BGR, None),
    "bayer_gbrg8": (1, cv2.COLOR_BayerGR2BGR, None),
    "bayer_grbg8": (1, cv2.COLOR_BayerGB2BGR, None),
    **dict.fromkeys(("yuv422", "uyvy"), (2, cv2.COLOR_YUV2BGR_UYVY, cv2.COLOR_BGR2YUV_UYVY)),
    **dict.fromkeys(("yuv422_yuy2", "yuyv"), (2, cv2.COLOR_YUV2BGR_YUY2, cv2.COLOR_BGR2YUV_YUY2)),
}
DEPTH_ENCODINGS = ("32fc1", "16uc1")


def encoding_of(message: Any) -> str:
    """Return a message's encoding; for a compressed one, that before compression, if stated."""
    if message.__msgtype__ == cdr.COMPRESSED_IMAGE:
        return str(message.format.lower().partition(";")[0].strip())
    return str(message.encoding.lower())


def _narrow(encoding: str) -> str:
    return encoding.removesuffix("16") + "8" if encoding.endswith("16") else encoding


def read_image(message: Any) -> Image:
    encoding = _narrow(encoding_of(message))
    if message.__msgtype__ == cdr.COMPRESSED_IMAGE:
        pixels = decode_image(message.data.tobytes(), "a compressed image message")
        if not (encoding.startswith("bayer") and encoding in _ENCODINGS and _is_grey(message)):
            return pixels
        pixels = cv2.extractChannel(pixels, 0)
    elif encoding not in _ENCODINGS:
        raise InputError(f"an image in encoding {message.encoding!r}; publish bgr8, rgb8 or mono8")
    elif encoding == encoding_of(message):
        pixels = _pixels(message, "u1", _ENCODINGS[encoding][0])
    else:
        pixels = (_pixels(message, "u2", _ENCODINGS[encoding][0]) >> 8).astype(np.uint8)
    conversion = _ENCODINGS[encoding][1]
    try:
        return pixels if conversion is None else cv2.cvtColor(pixels, conversion)
    except cv2.error as error:
        raise InputError(f"an image whose size does not suit {encoding}; fix its driver") from error


def _is_grey(message: Any) -> bool:
    return len(open_header(message.data.tobytes()).getbands()) == 1


def read_depth(message: Any) -> Array:
    millimetres = message.encoding.lower() == "16uc1"
    depth = _pixels(message, "u2" if millimetres else "f4", 1)[..., 0].astype(np.float32)
    return depth / np.float32(1000) if millimetres else depth


def _pixels(message: Any, kind: str, channels: int) -> Array:
    dtype = np.dtype((">" if message.is_bigendian else "<") + kind)
    height, width, step = message.height, message.width, message.step
    row_bytes = width * channels * dtype.itemsize
    if (
        not 0 < height * width <= MAX_PIXELS
        or step < row_bytes
        or len(message.data) < height * step
    ):
        is_huge = height * width > MAX_PIXELS
        fault = f"the limit is {MAX_PIXELS // 10**6} megapixels" if is_huge else "they do not fit"
        raise InputError(
            f"an image that claims {width}x{height} pixels in {len(message.data)} bytes, where "
            f"{fault}; fix its driver"
        )
    rows = np.ascontiguousarray(message.data[: height * step].reshape(height, step)[:, :row_bytes])
    return rows.view(dtype).reshape(height, width, channels)


def write_image(header: Any, image: Image, encoding: str = "bgr8") -> bytes:
    return _write(header, _encoded(image, encoding), encoding)


def _encoded(image: Image, encoding: str) -> Array:
    if encoding.startswith("bayer"):
        mosaic = np.empty(image.shape[:2], np.uint8)
        for site, colour in enumerate(encoding[6:10]):
            place = slice(site // 2, None, 2), slice(site % 2, None, 2)
            mosaic[place] = image[place][..., "bgr".index(colour)]
        return mosaic
    conversion = _ENCODINGS[encoding][2]
    return image if conversion is None else cv2.cvtColor(image, conversion)


def with_pixels(message: Any, image: Image) -> Any:
    """Return a copy of a message that shows this image, in its own encoding and layout."""
    changed, encoding = copy.copy(message), _narrow(encoding_of(message))
    if message.__msgtype__ == cdr.COMPRESSED_IMAGE:
        changed.data = _compressed_like(message.data.tobytes(), image, encoding)
        return changed
    pixels = _encoded(image, encoding)
    if encoding != encoding_of(message):
        pixels = (pixels * np.uint16(257)).astype(">u2" if message.is_bigendian else "<u2")
    rows = np.ascontiguousarray(pixels).reshape(len(pixels), -1).view(np.uint8)
    if padding := message.step - rows.shape[1]:
        rows = np.pad(rows, ((0, 0), (0, padding)))
    changed.data = rows.reshape(-1)
    return changed


def _compressed_like(original: bytes, image: Image, encoding: str) -> Array:
    before = open_header(original)
    if len(before.getbands()) == 1:
        mosaic = encoding.startswith("bayer") and encoding in _ENCODINGS
        image = _encoded(image, encoding if mosaic else "mono8")
    if before.format != "JPEG":
        wide = before.mode.startswith("I") or (before.format == "PNG" and original[24] == 16)
        pixels = image * np.uint16(257) if wide else image
        return np.asarray(cv2.imencode(f".{before.format}", pixels)[1].ravel())
    # With the camera's own tables, since they decide how much of a faint object survives.
    picture = Pillow.fromarray(image if image.ndim == 2 else cv2.cvtColor(image, cv2.COLOR_BGR2RGB))
    content = io.BytesIO()
    picture.save(content, "JPEG", qtables=before.quantization, subsampling=get_sampling(before))
    return np.frombuffer(content.getvalue(), np.uint8)


def write_depth(header: Any, depth_m: Array) -> bytes:
    return _write(header, depth_m.astype("<f4", copy=False), "32FC1")


def _write(header: Any, pixels: Array, encoding: str) -> bytes:
    height, width = pixels.shape[:2]
    data = np.ascontiguousarray(pixels).reshape(-1).view(np.uint8)
    return cdr.dump(
        cdr.new(cdr.IMAGE, header, height, width, encoding, 0, len(data) // height, data)
    )
