"""H.264 and H.265 in ROS messages. A picture goes out again as a keyframe, without loss."""

import copy
import re
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import numpy as np

from mufora.frames import Image
from mufora.messages import cdr

H264, H265 = "h264", "hevc"
_CODECS = {H264: "264|avc", H265: "265|hevc"}
_LOSSLESS = {
    H264: ("libx264", {"qp": "0"}),
    H265: ("libx265", {"x265-params": "lossless=1:log-level=none:info=0"}),
}


def codec_of(message: Any) -> str | None:
    """Publishers name the codec or their encoder, such as `libx264` or `hevc_nvenc`."""
    if message.__msgtype__ == cdr.IMAGE:
        return None
    text = (message.format if hasattr(message, "format") else message.encoding).lower()
    return next((codec for codec, words in _CODECS.items() if re.search(words, text)), None)


@dataclass(frozen=True)
class Picture:
    """Stands for an image message of a video, which is encoded only if someone wants it."""

    message: Any
    """As recorded, for all but its data."""
    frame: Any
    """PyAV's."""

    def image(self) -> Image:
        return np.ascontiguousarray(self.frame.to_ndarray(format="bgr24"))

    def showing(self, image: Image) -> "Picture":
        import av

        like = self.frame
        frame = av.VideoFrame.from_ndarray(image, "bgr24").reformat(
            format=like.format, dst_colorspace=like.colorspace, dst_color_range=like.color_range
        )
        frame.colorspace, frame.color_range = like.colorspace, like.color_range
        return Picture(self.message, frame)

    def keyframe(self) -> Any:
        """A stack can start at it, and answer it without waiting for the next."""
        import av

        name, options = _LOSSLESS[str(codec_of(self.message))]
        encoder: Any = av.CodecContext.create(name, "w")
        encoder.options = options | {"preset": "ultrafast", "tune": "zerolatency"}
        encoder.time_base, encoder.pix_fmt = Fraction(1, 30), self.frame.format.name
        for fact in ("width", "height", "colorspace", "color_range"):
            setattr(encoder, fact, getattr(self.frame, fact))
        packets = [*encoder.encode(self.frame), *encoder.encode(None)]
        message = copy.copy(self.message)
        message.data = np.frombuffer(b"".join(map(bytes, packets)), np.uint8)
        if hasattr(message, "flags"):
            message.flags = 1  # FFmpeg's mark of a keyframe.
        return message
