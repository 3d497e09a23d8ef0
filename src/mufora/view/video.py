"""The overlay beside the bird's-eye view, as an MP4 file."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import imageio_ffmpeg
import numpy as np

from mufora.errors import InputError
from mufora.files import atomic, require_new
from mufora.frames import Image
from mufora.view.birdseye import draw_birdseye
from mufora.view.overlay import draw_cameras, fitted
from mufora.view.scene import Scene

FRAMES_PER_S = 5
_WIDTH, _HEIGHT = 960, 540

Show = Callable[[Scene], None]


def picture(scene: Scene) -> Image:
    cameras, overlay = np.zeros((_HEIGHT, _WIDTH, 3), np.uint8), draw_cameras(scene)
    if overlay is not None:
        overlay = fitted(overlay, min(_WIDTH / overlay.shape[1], _HEIGHT / overlay.shape[0]))
        height, width = overlay.shape[:2]
        top, left = (_HEIGHT - height) // 2, (_WIDTH - width) // 2
        cameras[top : top + height, left : left + width] = overlay
    return np.hstack([cameras, draw_birdseye(scene, _HEIGHT)])


@contextmanager
def write_video(path: Path) -> Iterator[Show]:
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
            yield lambda scene: encoder.send(picture(scene))
        finally:
            encoder.close()
