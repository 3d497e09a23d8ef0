"""Which of a bag's topics are the cameras, LiDARs and weather sensors."""

import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial

from mufora.errors import InputError
from mufora.frames.bit_depth import bits_of
from mufora.frames.sensor_names import distinct_names, same_but_for_form
from mufora.messages import cdr
from mufora.messages.clouds import is_cloud_type
from mufora.messages.images import encoding_of, is_picture, is_wide, stored_pixels
from mufora.messages.rig import info_topic_of, is_named_rectified
from mufora.messages.sensor_kinds import is_camera, is_lidar, is_radar
from mufora.messages.video import codec_of
from mufora.messages.weather import READING_TYPES
from mufora.options import RigOptions, SourceOptions
from mufora.sources.bags.index import BagTopic
from mufora.sources.stream import Role

_NO_INSTRUMENT = re.compile(r"debug|target|set_?point|desired|command|(\b|_)cmd|goal|threshold")
_WEATHER_WORDS = {Role.VISIBILITY: r"visib|(\b|_)mor(\b|_)", Role.RAIN: r"(\b|_)rain|precip"}
_PLAIN_NAMES = {
    Role.VISIBILITY: r"(\w+_)?(visibility|mor)(_(range|distance))?(_(m|meters|metres))?",
    Role.RAIN: r"(\w+_)?(rain(fall)?|precip(itation)?)(_?(rate|intensity))?(_mm_?(per_)?hr?)?",
}
"""The last part of a topic's name. With words such as `km` or `level`, it may be anything."""
_SHOWS_THE_SCENE = re.compile(
    r"image|video|theora|ffmpeg|h26[45]|disparity|packet|scan|cloud|lidar|laser|velodyne|ouster|"
    r"hesai|pandar|nebula|livox|rslidar|occupancy|costmap|grid_?map|event_?array"
)
_SMALL_BYTES = 4096
"""A larger message of a type that we do not know may well hold a picture or a scan."""


class AmbiguousTopicError(InputError):
    """`mufora info` lists the topics all the same."""


@dataclass(frozen=True)
class CameraTopics:
    images: BagTopic
    info: BagTopic | None
    copy_of: str | None = None
    bits: int = 16


@dataclass(frozen=True)
class Roles:
    cameras: dict[str, CameraTopics] = field(default_factory=dict)
    clouds: dict[str, BagTopic] = field(default_factory=dict)
    readings: dict[Role, BagTopic] = field(default_factory=dict)

    def of(self, topic: BagTopic) -> tuple[Role, str]:
        """Return a topic's role, and the sensor that it belongs to."""
        for name, camera in self.cameras.items():
            if topic in (camera.images, camera.info):
                return Role.IMAGE if topic is camera.images else Role.CAMERA_INFO, name
        for name, cloud in self.clouds.items():
            if topic is cloud:
                return Role.CLOUD, name
        kinds = (kind for kind, reading in self.readings.items() if topic is reading)
        return next(kinds, None) or _role_in_weather(topic), ""


def find_roles(
    bag: Mapping[str, BagTopic],
    options: SourceOptions,
    names: Mapping[str, str],
    problems: list[str],
) -> Roles:
    """`names` are those that a bag of ours has for its sensors, by topic."""
    usable = [t for t in bag.values() if t.readable and not t.name.startswith("/mufora/")]
    rig = options.rig
    asked = {"/" + entry.lstrip("/") for entry in (*rig.cameras, rig.left_topic, rig.right_topic)}
    asked |= names.keys()
    images = _camera_images([t for t in usable if t.type in cdr.IMAGES], asked, problems)
    infos = {t.name: t for t in usable if t.type == cdr.CAMERA_INFO}
    if rig.right_topic and rig.right_topic not in {topic.name for topic in images}:
        raise InputError(f"--right-topic {rig.right_topic}: the bag has no such image topic")
    sensors, readings = [t for t in usable if t.type in READING_TYPES], {}
    given = {
        Role.VISIBILITY: options.readings.visibility_topic,
        Role.RAIN: options.readings.rain_topic,
    }
    for kind, words in _WEATHER_WORDS.items():
        possible = [topic for topic in sensors if re.search(words, topic.name.lower())]
        likely = [
            topic
            for topic in possible
            if _is_plainly(kind, topic.name) and not _is_a_share(kind, topic)
        ]
        option = f"--{kind.name.lower()}-topic"
        if reading := _one(option, given[kind], sensors, likely):
            readings[kind] = reading
        else:
            unit = "metres" if kind is Role.VISIBILITY else "mm/h"
            problems += [
                f"{t.name} is not used; if it is in {unit}, give {option}" for t in possible
            ]
    clouds = [t for t in usable if is_cloud_type(t.type) and (t.name in names or _is_lidar(t))]
    cameras = _with_bits(_cameras(images, infos, names), rig, problems)
    return Roles(cameras, _lidars(clouds, names), readings)


def _is_a_share(kind: Role, topic: BagTopic) -> bool:
    """Autoware's LiDAR filter, for one, has a "visibility" from 0 to 1."""
    if kind is not Role.VISIBILITY or topic.type not in cdr.FLOATS:
        return False
    with suppress(InputError):
        return not any(topic.read(index).data > 1 for index in range(len(topic)))
    return False


def _is_plainly(kind: Role, topic: str) -> bool:
    if _NO_INSTRUMENT.search(topic.lower()):
        return False
    last = re.sub(r"/(data|value)$", "", topic.lower()).rpartition("/")[2]
    return bool(re.fullmatch(_PLAIN_NAMES[kind], last))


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


def _camera_images(images: list[BagTopic], asked: set[str], problems: list[str]) -> list[BagTopic]:
    named = [t for t in images if t.name in asked or is_camera(t.name)]
    pictures = [t for t in named if t.name in asked or t.first(is_picture) is not False]
    # Depth cameras use 16UC1 too, and they come with a picture.
    doubtful = [t for t in pictures if t.name not in asked and t.first(encoding_of) == "16uc1"]
    cameras = [topic for topic in pictures if topic not in doubtful] or doubtful
    for topic in named:
        if topic not in cameras:
            remedy = "; if it is one, name it in --cameras" if topic in doubtful else ""
            problems.append(
                f"{topic.name} is not taken for a camera, as it is in "
                f"{str(topic.first(encoding_of)).upper()}{remedy}"
            )
    return cameras


def _with_bits(
    cameras: dict[str, CameraTopics], options: RigOptions, problems: list[str]
) -> dict[str, CameraTopics]:
    """A camera whose depth is in doubt stops the run, unless others were chosen."""
    chosen = {entry.lower().strip("/") for entry in options.cameras or [options.left_topic]} - {""}
    known = {}
    for name, camera in cameras.items():
        topic, bits = camera.images, 16
        if topic.first(is_wide):
            load = partial(topic.read, convert=stored_pixels)
            try:
                bits = options.image_bits or bits_of(len(topic), load, topic.name, problems)
            except InputError as error:
                if not chosen or chosen & {name.lower(), topic.name.lower().strip("/")}:
                    raise AmbiguousTopicError(error) from None
                problems.append(f"{error}, if you need it")
                continue
        known[name] = replace(camera, bits=bits)
    return {n: c if c.copy_of in known else replace(c, copy_of=None) for n, c in known.items()}


def _is_radar(topic: BagTopic) -> bool:
    if is_radar(f"{topic.name} {topic.type}"):
        return True
    cloud = topic.first() if topic.type == cdr.CLOUD else None
    return cloud is not None and any(entry.name.lower() == "rcs" for entry in cloud.fields)


def _is_lidar(topic: BagTopic) -> bool:
    return is_lidar(topic.name) and not topic.channel.latched and not _is_radar(topic)


def _role_in_weather(topic: BagTopic) -> Role:
    """What we cannot tell to be blind to the weather must not reach a stack in clear air."""
    short_type = topic.type.rpartition("/")[2].lower()
    if _is_radar(topic) or short_type == "imu" or re.search(r"(\b|_)imu(\b|_)", topic.name):
        return Role.UNAFFECTED
    is_map = re.search(r"(\b|_)map(\b|_)", topic.name) and len(topic) == 1
    if topic.channel.latched or is_map or topic.type in (cdr.TRANSFORMS, cdr.CAMERA_INFO):
        return Role.OTHER
    if _SHOWS_THE_SCENE.search(short_type):
        return Role.UNCHANGEABLE
    plain = cdr.starts_with_header(topic.type) is not None and "multiarray" not in short_type
    with suppress(InputError):
        if not plain and len(topic.raw(len(topic) // 2)) > _SMALL_BYTES:
            return Role.UNCHANGEABLE
    return Role.OTHER


def _cameras(
    images: list[BagTopic], infos: Mapping[str, BagTopic], names: Mapping[str, str]
) -> dict[str, CameraTopics]:
    def preference(topic: BagTopic) -> tuple[bool, ...]:
        """Of one camera's topics, the best to detect in comes first."""
        grey = bool(re.search("mono|gr[ae]y|uc1", f"{topic.name} {topic.first(encoding_of)}"))
        raw, compressed = not is_named_rectified(topic.name), topic.type != cdr.IMAGE
        return topic.name not in names, grey, raw, compressed, bool(topic.first(codec_of))

    forms: list[list[BagTopic]] = []
    for topic in sorted(images, key=preference):
        same = (
            group
            for group in forms
            if group[0].frame_id == topic.frame_id and same_but_for_form(group[0].name, topic.name)
        )
        if group := next(same, None):
            group.append(topic)
        else:
            forms.append([topic])
    usual = distinct_names([group[0].name for group in forms]) if forms else []
    named = [
        (names.get(group[0].name, name), group) for name, group in zip(usual, forms, strict=True)
    ]
    cameras: dict[str, CameraTopics] = {}
    for original, group in sorted(
        named, key=lambda pair: (pair[1][0].name not in names, _rank(pair[0]))
    ):
        for topic in group:
            name = names.get(topic.name) or _free_name(topic, group[0], original, cameras)
            info = info_topic_of(topic.name, infos)
            copy_of = None if topic is group[0] else original
            original = name if topic is group[0] else original
            cameras[name] = CameraTopics(topic, infos[info] if info else None, copy_of)
    return cameras


def _rank(name: str) -> tuple[bool, bool, str]:
    """Where no transform tells, the names say which camera looks ahead."""
    return (
        not re.fullmatch("(front|cent(er|re)|main)+", name.replace("_", "")),
        "front" not in name,
        name,
    )


def _free_name(topic: BagTopic, first: BagTopic, name: str, taken: Mapping[str, object]) -> str:
    """A copy is named after what its topic has that the first one's lacks, as `front_raw`."""
    words = [w for w in re.split("[/_]", topic.name) if w not in re.split("[/_]", first.name)]
    short = "_".join([name, *words])
    return short if short not in taken else topic.name.strip("/").replace("/", "_")


def _lidars(clouds: list[BagTopic], names: Mapping[str, str]) -> dict[str, BagTopic]:
    stated = {names[cloud.name]: cloud for cloud in clouds if cloud.name in names}
    for cloud in clouds if not stated else ():  # MuFoRa's keep their numbers if one is missing.
        if unit := re.fullmatch(r"/qb2_(\d)/point_cloud", cloud.name):
            stated[f"lidar{unit[1]}"] = cloud
    free = (f"lidar{n}" for n in range(len(clouds)) if f"lidar{n}" not in stated)
    return stated | {next(free): cloud for cloud in clouds if cloud not in stated.values()}
