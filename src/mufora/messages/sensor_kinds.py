"""What an image or cloud topic carries, as far as its name tells."""

import re

_NOT_A_CAMERA = re.compile(
    r"overlay|debug|dbg|annotated|depth|disparity|confidence|segment|semantic|mask|range_image"
)
_NOT_A_LIDAR = re.compile(r"debug|dbg|depth|stereo|zed.*point_cloud|/points2$|(\b|_)map(\b|_)")
_RADAR = re.compile(r"radar|(\b|_)ars\d|smartmicro")


def is_camera(topic: str) -> bool:
    return not _NOT_A_CAMERA.search(topic.lower())


def is_radar(topic: str) -> bool:
    return bool(_RADAR.search(topic.lower())) and "lidar" not in topic.lower()


def is_lidar(topic: str) -> bool:
    return not _NOT_A_LIDAR.search(topic.lower()) and not is_radar(topic)
