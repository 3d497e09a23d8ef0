"""The pictures of ROS's `image_encodings.hpp`: from a message's bytes to BGR, and back."""

import re
from typing import Any

import cv2
import numpy as np

from mufora.errors import InputError
from mufora.frames import Array, Image
from mufora.frames.arrays import MAX_PIXELS

# Channels, and OpenCV's conversions to BGR and back.
_PACKED: dict[str, tuple[int, int | None, int | None]] = {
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
_PLANAR = {"nv12": (2, False), "nv21": (2, True), "nv24": (1, False)}
"""A plane of Y, then pairs of U and V: the pixels per pair along a side, and if V comes first."""
_YUV_FROM_BGR = np.array(  # BT.601 in video levels, as OpenCV has it for the other YUV encodings.
    [
        [0.097906, 0.504129, 0.256788, 16],
        [0.439216, -0.290993, -0.148223, 128],
        [-0.071427, -0.367788, 0.439216, 128],
        [0, 0, 0, 1],
    ]
)
_BGR_FROM_YUV = np.linalg.inv(_YUV_FROM_BGR)
_MEASUREMENTS = re.compile(r"\d+[sf]c\d*|\d+uc(2|[5-9]|\d\d+)|32uc\d")


def holds_measurements(encoding: str) -> bool:
    """Signed or real numbers have no white, and two channels no colour."""
    return bool(_MEASUREMENTS.fullmatch(encoding))


def in_8_bits(encoding: str) -> str:
    return re.sub("^16(?=uc)|16$", "8", encoding)


def is_mosaic(encoding: str) -> bool:
    return encoding.startswith("bayer") and in_8_bits(encoding) in _PACKED


def require_picture(encoding: str) -> None:
    if in_8_bits(encoding) not in (*_PACKED, *_PLANAR):
        raise InputError(f"an image in encoding {encoding!r}; publish bgr8, rgb8 or mono8")


def stored_pixels(message: Any) -> Array:
    """Return rows x columns x the encoding's own channels, in its own depth."""
    encoding = message.encoding.lower()
    require_picture(encoding)
    if encoding in _PLANAR:
        luma, chroma = _planes(message, message.data)
        chroma = cv2.resize(chroma, luma.shape[::-1], interpolation=cv2.INTER_NEAREST)
        return np.dstack([luma, chroma[..., ::-1] if _PLANAR[encoding][1] else chroma])
    narrow = in_8_bits(encoding)
    return numbers(message, "u1" if narrow == encoding else "u2", _PACKED[narrow][0])


def stored_data(message: Any, pixels: Array) -> Array:
    """The reverse of `stored_pixels`: the bytes that take the place of a message's."""
    data, encoding = np.zeros_like(message.data), message.encoding.lower()
    if encoding in _PLANAR:
        luma, chroma = _planes(message, data)
        pairs = cv2.resize(pixels[..., 1:], chroma.shape[1::-1], interpolation=cv2.INTER_AREA)
        luma[:], chroma[:] = pixels[..., 0], pairs[..., ::-1] if _PLANAR[encoding][1] else pairs
    else:
        pixels = pixels.astype(pixels.dtype.newbyteorder(_order(message)), order="C", copy=False)
        rows = pixels.reshape(len(pixels), -1).view(np.uint8)
        _rows(message, data, 0, len(rows), message.step, rows.shape[1])[:] = rows
    return np.asarray(data)


def to_bgr(pixels: Array, encoding: str) -> Image:
    """Takes 8 bits a channel."""
    if encoding in _PLANAR:
        return np.asarray(cv2.transform(pixels, _BGR_FROM_YUV[:3]))
    conversion = _PACKED[in_8_bits(encoding)][1]
    try:
        return pixels if conversion is None else cv2.cvtColor(pixels, conversion)
    except cv2.error as error:
        raise InputError(f"an image whose size does not suit {encoding}; fix its driver") from error


def from_bgr(image: Image, encoding: str) -> Array:
    if encoding in _PLANAR:
        return np.asarray(cv2.transform(image, _YUV_FROM_BGR[:3]))
    if is_mosaic(encoding):
        mosaic = np.empty(image.shape[:2], np.uint8)
        for site, colour in enumerate(encoding[6:10]):
            place = slice(site // 2, None, 2), slice(site % 2, None, 2)
            mosaic[place] = image[place][..., "bgr".index(colour)]
        return mosaic
    conversion = _PACKED[in_8_bits(encoding)][2]
    return image if conversion is None else cv2.cvtColor(image, conversion)


def numbers(message: Any, kind: str, channels: int) -> Array:
    dtype = np.dtype(_order(message) + kind)
    height, row_bytes = message.height, message.width * channels * dtype.itemsize
    rows = np.ascontiguousarray(_rows(message, message.data, 0, height, message.step, row_bytes))
    return np.asarray(rows.view(dtype).reshape(height, message.width, channels))


def _order(message: Any) -> Any:
    return ">" if message.is_bigendian else "<"


def _planes(message: Any, data: Array) -> tuple[Array, Array]:
    """Some drivers count the colour plane into `step`, or into `height`, to fill the formula."""
    side = _PLANAR[message.encoding.lower()][0]
    height, width, step, luma_share = message.height, message.width, message.step, side / 3
    if len(data) * luma_share < height * step - 0.5:
        if step * luma_share >= width - 0.5:
            step = round(step * luma_share)
        elif height % 3 == 0:
            height = round(height * luma_share)
    pairs, lines = -(-width // side), -(-height // side)
    chroma = _rows(message, data, height * step, lines, step * 2 // side, 2 * pairs)
    return _rows(message, data, 0, height, step, width), chroma.reshape(lines, pairs, 2)


def _rows(message: Any, data: Array, start: int, count: int, step: int, row_bytes: int) -> Array:
    size = message.height * message.width
    if not 0 < size <= MAX_PIXELS or step < row_bytes or len(data) < start + count * step:
        is_huge = size > MAX_PIXELS
        fault = f"the limit is {MAX_PIXELS // 10**6} megapixels" if is_huge else "they do not fit"
        raise InputError(
            f"an image that claims {message.width}x{message.height} pixels in {len(data)} bytes, "
            f"where {fault}; fix its driver"
        )
    return data[start : start + count * step].reshape(count, step)[:, :row_bytes]
