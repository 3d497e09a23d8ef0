"""Images, depth and camera intrinsics."""

from typing import Any

import cv2
import numpy as np

from mufora.errors import InputError
from mufora.frames import Array, Camera, Image
from mufora.frames.arrays import MAX_PIXELS
from mufora.frames.images import decode_image
from mufora.messages import cdr

# Channels, and OpenCV's conversion to BGR. ROS names a Bayer pattern by its first row, OpenCV by
# its second.
_READ = {
    "bgr8": (3, None),
    "8uc3": (3, None),
    "rgb8": (3, cv2.COLOR_RGB2BGR),
    "bgra8": (4, cv2.COLOR_BGRA2BGR),
    "8uc4": (4, cv2.COLOR_BGRA2BGR),
    "rgba8": (4, cv2.COLOR_RGBA2BGR),
    "mono8": (1, cv2.COLOR_GRAY2BGR),
    "8uc1": (1, cv2.COLOR_GRAY2BGR),
    "bayer_rggb8": (1, cv2.COLOR_BayerBG2BGR),
    "bayer_bggr8": (1, cv2.COLOR_BayerRG2BGR),
    "bayer_gbrg8": (1, cv2.COLOR_BayerGR2BGR),
    "bayer_grbg8": (1, cv2.COLOR_BayerGB2BGR),
    **dict.fromkeys(("yuv422", "uyvy"), (2, cv2.COLOR_YUV2BGR_UYVY)),
    **dict.fromkeys(("yuv422_yuy2", "yuyv"), (2, cv2.COLOR_YUV2BGR_YUY2)),
}
ENCODINGS = {
    "bgr8": None,
    "rgb8": cv2.COLOR_BGR2RGB,
    "bgra8": cv2.COLOR_BGR2BGRA,
    "rgba8": cv2.COLOR_BGR2RGBA,
    "mono8": cv2.COLOR_BGR2GRAY,
}
"""Those that we write."""
DEPTH_ENCODINGS = ("32fc1", "16uc1")


def read_image(message: Any) -> Image:
    if message.__msgtype__ == cdr.COMPRESSED_IMAGE:
        return decode_image(message.data.tobytes(), "a compressed image message")
    encoding = message.encoding.lower()
    wide = encoding.endswith("16")
    if (narrow := encoding.replace("16", "8") if wide else encoding) not in _READ:
        raise InputError(f"an image in encoding {message.encoding!r}; publish bgr8, rgb8 or mono8")
    channels, conversion = _READ[narrow]
    pixels = _pixels(message, "u2" if wide else "u1", channels)
    if wide:
        pixels = (pixels >> 8).astype(np.uint8)
    try:
        return pixels if conversion is None else cv2.cvtColor(pixels, conversion)
    except cv2.error as error:
        raise InputError(f"an image whose size does not suit {encoding}; fix its driver") from error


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
        raise InputError(
            f"an image that claims {width}x{height} pixels in {len(message.data)} bytes, where the "
            f"limit is {MAX_PIXELS // 10**6} megapixels; fix its driver"
        )
    rows = np.ascontiguousarray(message.data[: height * step].reshape(height, step)[:, :row_bytes])
    return rows.view(dtype).reshape(height, width, channels)


def write_image(header: Any, image: Image, encoding: str = "bgr8") -> bytes:
    conversion = ENCODINGS[encoding]
    return _write(
        header, image if conversion is None else cv2.cvtColor(image, conversion), encoding
    )


def write_image_like(original: Any, header: Any, image: Image) -> bytes:
    """Write a changed image in the original's form, but never with loss."""
    if original.__msgtype__ == cdr.COMPRESSED_IMAGE:
        png = cv2.imencode(".png", image)[1].ravel()
        return cdr.dump(cdr.new(cdr.COMPRESSED_IMAGE, header, "bgr8; png compressed bgr8", png))
    return write_image(
        header, image, original.encoding if original.encoding in ENCODINGS else "bgr8"
    )


def write_depth(header: Any, depth_m: Array) -> bytes:
    return _write(header, depth_m.astype("<f4", copy=False), "32FC1")


def _write(header: Any, pixels: Array, encoding: str) -> bytes:
    height, width = pixels.shape[:2]
    data = np.ascontiguousarray(pixels).reshape(-1).view(np.uint8)
    return cdr.dump(
        cdr.new(cdr.IMAGE, header, height, width, encoding, 0, len(data) // height, data)
    )


def write_camera_info(header: Any, camera: Camera, baseline_m: float = 0.0) -> bytes:
    k = np.array([[camera.fx, 0, camera.cx], [0, camera.fy, camera.cy], [0, 0, 1]])
    p = np.column_stack([k, np.array([-camera.fx * baseline_m or 0, 0, 0])])
    size, lens = (camera.height, camera.width), ("plumb_bob", np.zeros(5))
    whole = cdr.new("sensor_msgs/RegionOfInterest", 0, 0, 0, 0, False)
    matrices = k.ravel(), np.eye(3).ravel(), p.ravel()
    return cdr.dump(cdr.new(cdr.CAMERA_INFO, header, *size, *lens, *matrices, 0, 0, whole))


def read_camera_info(message: Any, rectified: bool = True) -> tuple[Camera, float] | None:
    """Return the camera and how far it is right of its stereo reference; None if uncalibrated."""
    p, k = message.p.tolist(), message.k.tolist()
    fx, fy, cx, cy = (p[0], p[5], p[2], p[6]) if rectified and p[0] else (k[0], k[4], k[2], k[5])
    if not (fx > 0 and fy > 0):
        return None
    return Camera(message.width, message.height, fx, fy, cx, cy), -p[3] / p[0] if p[0] else 0.0
