"""The overlay beside the bird's-eye view, as an MP4 file."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import cv2
import imageio_ffmpeg
import numpy as np

from mufora.errors import InputError
from mufora.files import atomic, require_new
from mufora.frames import Frame, Image
from mufora.fuse.fusion import Fused
from mufora.view.birdseye import draw_birdseye
from mufora.view.overlay import draw_overlay

FRAMES_PER_S = 5
_WIDTH, _HEIGHT = 960, 540

Show = Callable[[Frame, Fused], None]


def picture(frame: Frame, fused: Fused, threshold: float) -> Image:
    camera = np.zeros((_HEIGHT, _WIDTH, 3), np.uint8)
    if frame.left is not None:
        overlay = draw_overlay(frame, fused.detections, threshold)
        scale = min(_WIDTH / overlay.shape[1], _HEIGHT / overlay.shape[0])
        size = max(int(overlay.shape[1] * scale), 1), max(int(overlay.shape[0] * scale), 1)
        top, left = (_HEIGHT - size[1]) // 2, (_WIDTH - size[0]) // 2
        smooth = cv2.INTER_AREA if scale < 1 else cv2.INTER_CUBIC
        camera[top : top + size[1], left : left + size[0]] = cv2.resize(
            overlay, size, interpolation=smooth
        )
    return np.hstack([camera, draw_birdseye(frame, fused, _HEIGHT)])


@contextmanager
def write_video(path: Path, threshold: float) -> Iterator[Show]:
    if path.suffix.lower() != ".mp4":
        raise InputError(f"--video {path}: not an MP4 name; end it with .mp4")
    require_new(path)
    with atomic(path) as partial:
        options = ["-preset", "veryfast", "-crf", "22"]
        size = _WIDTH + _HEIGHT, _HEIGHT
        encoder = imageio_ffmpeg.write_frames(
            str(partial),
            size,
            "bgr24",
            fps=FRAMES_PER_S,
            quality=None,
            macro_block_size=2,
            output_params=options,
        )
        encoder.send(None)
        try:
            yield lambda frame, fused: encoder.send(picture(frame, fused, threshold))
        finally:
            encoder.close()
