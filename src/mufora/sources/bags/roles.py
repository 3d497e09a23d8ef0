"""Which of a bag's topics are the cameras, LiDARs and weather sensors."""

import os
import re
from contextlib import suppress

from mufora.errors import InputError
from mufora.frames.frame import DEPTH, LABELS, LEFT, LIDARS, RIGHT
from mufora.messages import cdr, topics
from mufora.messages.images import DEPTH_ENCODINGS
from mufora.messages.weather import RAIN, READING_TYPES, VISIBILITY
from mufora.settings import Settings
from mufora.sources.bags.index import BagTopic

INFO = {LEFT: "left_info", RIGHT: "right_info"}
_WEATHER_WORDS = {VISIBILITY: r"visib|(\b|_)mor(\b|_)", RAIN: r"(\b|_)rain|precip"}
_DERIVED = re.compile(r"overlay|debug|dbg|annotated|depth|disparity|confidence|registered|fused")


class AmbiguousTopicError(InputError):
    """`mufora info` lists the topics all the same."""


def find_roles(bag: dict[str, BagTopic], settings: Settings) -> dict[str, BagTopic]:
    usable = [t for t in bag.values() if t.readable and not t.name.startswith("/mufora/")]
    cameras = [t for t in usable if t.type in (cdr.IMAGE, cdr.COMPRESSED_IMAGE)]
    own = [t for t in cameras if _is_camera(t, bag)]
    lefts = [t for t in own if "left" in t.name and t.name.replace("left", "right") in bag]
    found = {LEFT: _one("--left-topic", settings.left_topic, cameras, _rectified(lefts or own))}
    if left := found[LEFT]:
        partner = [t for t in own if t is not left and t.name == left.name.replace("left", "right")]
        found[RIGHT] = _one("--right-topic", settings.right_topic, cameras, partner)
    for side, info in INFO.items():
        if camera := found.get(side):
            found[info] = _info(camera, [t for t in usable if t.type == cdr.CAMERA_INFO])
    clouds = [t for t in usable if t.type == cdr.CLOUD and not _DERIVED.search(t.name)]
    for position, cloud in enumerate(clouds[: len(LIDARS)]):
        unit = re.fullmatch(r"/qb2_([0-7])/point_cloud", cloud.name)
        numbered = unit and all(c.name.startswith("/qb2_") for c in clouds)
        found[LIDARS[int(unit[1]) if unit and numbered else position]] = cloud
    sensors = [t for t in usable if t.type in READING_TYPES]
    for kind, given in ((VISIBILITY, settings.visibility_topic), (RAIN, settings.rain_topic)):
        named = [t for t in sensors if re.search(_WEATHER_WORDS[kind], t.name.lower())]
        found[kind] = _one(f"--{kind}-topic", given, sensors, named)
    found[LABELS], found[DEPTH] = bag.get(topics.LABELS), bag.get(topics.DEPTH)
    return {role: topic for role, topic in found.items() if topic}


def _one(
    option: str, given: str, possible: list[BagTopic], likely: list[BagTopic]
) -> BagTopic | None:
    if given:
        if chosen := next((topic for topic in possible if topic.name == given), None):
            return chosen
        names = ", ".join(topic.name for topic in possible) or "none"
        raise InputError(
            f"{option} {given}: the bag has no such topic of that kind; it has {names}"
        )
    if len(likely) > 1:
        names = ", ".join(topic.name for topic in likely)
        raise AmbiguousTopicError(f"the bag has {names}; choose one with {option}")
    return likely[0] if likely else None


def _is_camera(topic: BagTopic, bag: dict[str, BagTopic]) -> bool:
    if _DERIVED.search(topic.name.lower()):
        return False
    if topic.type == cdr.COMPRESSED_IMAGE:
        return topic.name.removesuffix("/compressed") not in bag.keys() - {topic.name}
    with suppress(InputError):
        return topic.read(0).encoding.lower() not in DEPTH_ENCODINGS
    return True


def _rectified(cameras: list[BagTopic]) -> list[BagTopic]:
    """Of one camera's raw and rectified topics, keep the rectified one."""
    places = {topic.name.partition("image")[0] for topic in cameras}
    return (len(places) == 1 and [topic for topic in cameras if "rect" in topic.name]) or cameras


def _info(camera: BagTopic, infos: list[BagTopic]) -> BagTopic | None:
    """A camera's info lies in its namespace, or the nearest one around it."""
    around = [i for i in infos if camera.name.startswith(os.path.dirname(i.name).rstrip("/") + "/")]
    return max(around, key=lambda info: len(info.name), default=None)
