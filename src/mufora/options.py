"""Every option, once, in small groups. The command line, launch file and ROS parameters are flat.

The launch file imports this under ROS's own Python, so it needs nothing beyond PyYAML.
"""

import difflib
from collections.abc import Iterator
from dataclasses import Field, dataclass, field, fields, replace
from pathlib import Path
from typing import Any, ClassVar, TypeVar

from mufora import values as v
from mufora.errors import InputError
from mufora.files import read_yaml

G = TypeVar("G", bound="Group")
LOWEST_SCORE = 0.001


def _option(default: Any, parse: v.Parse, shape: str, meaning: str) -> Any:
    """`shape` is the value's name in help; none marks a flag, and `…` a list."""
    return field(default=default, metadata={"parse": parse, "shape": shape, "help": meaning})


@dataclass(frozen=True)
class Group:
    """Options that are used together. A field may be another group."""

    TITLE: ClassVar[str] = ""

    @classmethod
    def options(cls) -> Iterator[tuple[type["Group"], Field[Any]]]:
        """Yield each option with the innermost group that holds it."""
        for entry in fields(cls):
            if isinstance(entry.default, Group):
                yield from entry.default.options()
            else:
                yield cls, entry

    @classmethod
    def names(cls) -> list[str]:
        return [option.name for _, option in cls.options()]

    @classmethod
    def load(
        cls: type[G], config: str = "", usual: dict[str, Any] | None = None, /, **given: Any
    ) -> G:
        """Combine the defaults, `usual` ones, a parameter file and `given`, in rising priority."""
        chosen = (usual or {}) | (read_parameters(Path(config)) if config else {}) | given
        parsers = {option.name: option.metadata["parse"] for _, option in cls.options()}
        parsed = {}
        for name, value in chosen.items():
            where = f"--{name.replace('_', '-')}" if name in given else f"{config}: {name}"
            if name not in parsers:
                close = difflib.get_close_matches(name, parsers, 1)
                remedy = f"did you mean {close[0]}?" if close else "remove it"
                raise InputError(f"{where}: no such option; {remedy}")
            try:
                parsed[name] = parsers[name](value)
            except ValueError as error:
                shown = ",".join(map(str, value)) if isinstance(value, list) else value
                raise InputError(f"{where} {shown}: {error}") from error
        return cls().changed(**parsed)

    @classmethod
    def pick(cls: type[G], parameters: dict[str, Any]) -> G:
        """Load this group's options from a mapping that holds others too."""
        return cls.load(**{name: parameters[name] for name in cls.names() if name in parameters})

    def changed(self: G, **parsed: Any) -> G:
        """Return a copy with these options, in whichever group they lie."""
        updates = {}
        for entry in fields(self):
            value = getattr(self, entry.name)
            if isinstance(value, Group):
                updates[entry.name] = value.changed(**parsed)
            elif entry.name in parsed:
                updates[entry.name] = parsed[entry.name]
        return replace(self, **updates)

    def as_parameters(self) -> dict[str, Any]:
        """Return flat values that JSON and ROS can hold. ROS has no empty or mixed lists."""
        flat: dict[str, Any] = {}
        for entry in fields(self):
            value = getattr(self, entry.name)
            if isinstance(value, Group):
                flat |= value.as_parameters()
            elif isinstance(value, tuple):
                flat[entry.name] = [str(item) for item in value] or ""
            else:
                flat[entry.name] = value
        return flat


# fmt: off
@dataclass(frozen=True)
class RigOptions(Group):
    TITLE = "cameras"
    cameras: tuple[str, ...] = _option((), v.several(v.text), "NAME…", "the cameras to score, by name or topic, or none; by default all but a stereo pair's right half")
    left_topic: str = _option("", v.topic, "TOPIC", "score only this camera of a bag")
    right_topic: str = _option("", v.topic, "TOPIC", "its stereo partner")
    rectified: str = _option("auto", v.word("auto", otherwise=v.yes_or_no), "yes|no", "whether a bag's images are rectified, where their topic's name does not say")
    image_bits: int = _option(0, v.one_of(0, 8, 10, 12, 14, 16), "N", "how many bits of 16-bit images are used, where they do not show it")


@dataclass(frozen=True)
class LabelOptions(Group):
    TITLE = "labels"
    labels: tuple[str, ...] = _option((), v.several(v.path), "TOPIC|FILE…", "ground truth: a bag's topics, a label file or folder, a run's reference folder, or none")
    targets: str = _option("", v.path, "YAML", "where the targets are in each unlabelled sequence")
    class_names: tuple[str, ...] = _option((), v.several(v.text), "OLD=NEW…", "rename classes; numeric ids also take coco80 or coco91")


@dataclass(frozen=True)
class ReadingOptions(Group):
    TITLE = "recorded weather"
    weather_log: str = _option("", v.path, "CSV", "your own log of visibility or rain rate")
    log_timezone: str = _option("", v.text, "ZONE", "for times in that log without one, such as Europe/Berlin")
    log_dates: str = _option("", v.word("", "dmy", "mdy"), "dmy|mdy", "how to read 01/02/2024 in that log")
    log_units: tuple[str, ...] = _option((), v.several(v.text), "UNIT…", "of that log's columns that state none, such as km,mm/h")
    visibility_topic: str = _option("", v.topic, "TOPIC", "the bag's visibility in metres")
    rain_topic: str = _option("", v.topic, "TOPIC", "the bag's rain rate in mm/h")
    recorded_weather: str = _option("", v.word("", "dry", "fog", "rain", "snow"), "dry|fog|rain|snow", "what a source without readings shows")
    recorded_lighting: str = _option("", v.word("", "light", "dim", "dark"), "light|dim|dark", "how a source that does not say so is lit")


@dataclass(frozen=True)
class ArchiveOptions(Group):
    TITLE = "the MuFoRa archive"
    calib: str = _option("", v.path, "DIR", "its calibration files, if not beside the dataset")
    fog_logs: str = _option("", v.path, "DIR", "its visibility logs, if not beside the dataset")


@dataclass(frozen=True)
class SourceOptions(Group):
    TITLE = "source"
    source: str = _option("hall", v.path, "SOURCE", "a MuFoRa, KITTI or nuScenes folder, a bag, an image set, or hall")
    sequence: tuple[str, ...] = _option((), v.several(v.text), "GLOB…", "use only these sequences")
    frames: int = _option(0, v.number(kind=int), "N", "use N evenly spaced frames of each sequence")
    rig: RigOptions = RigOptions()
    truth: LabelOptions = LabelOptions()
    readings: ReadingOptions = ReadingOptions()
    archive: ArchiveOptions = ArchiveOptions()


@dataclass(frozen=True)
class WeatherOptions(Group):
    TITLE = "added weather"
    fog: tuple[float | str, ...] = _option((), v.several(v.file_or(v.number(5))), "METRES…", "add fog of this visibility, or from a visibility log or a learn-fog folder")
    rain: tuple[float, ...] = _option((), v.several(v.number(0.1, 300)), "MMH…", "add rain of this rate")
    snow: tuple[float, ...] = _option((), v.several(v.number(0.1, 20)), "MMH…", "add snow of this rate, as melted water")
    leaves: tuple[float, ...] = _option((), v.several(v.number(0.01, 10)), "PER_M3…", "add so many falling leaves per cubic metre; 1 is a gust under trees")
    lens_drops: float = _option(0.0, v.number(0, 0.9), "SHARE", "in added rain or snow, cover this share of each lens with drops")
    sensor_model: str = _option("default", v.path, "FILE", "how the sensors take weather: default, hdl64, vlp16, or a file from `mufora calibrate`")
    patchiness: float = _option(0.0, v.number(0, 1), "SHARE", "how much the added fog's density varies, in drifting patches")
    seed: int = _option(0, v.number(kind=int), "N", "for everything random")
    depth_model: str = _option("", v.path, "PATH", "a Depth Anything folder, for images without LiDAR or stereo")


@dataclass(frozen=True)
class RemedyOptions(Group):
    TITLE = "remedies"
    dehaze: tuple[str, ...] = _option((), v.several(v.word("dcp", "physical")), "dcp|physical…", "remove haze before detection")
    lidar_filter: bool = _option(False, v.flag, "", "remove weather clutter from the clouds")


@dataclass(frozen=True)
class DetectorOptions(Group):
    TITLE = "detector"
    model: tuple[str, ...] = _option(("detr",), v.several(v.path), "MODEL…", "detr, fasterrcnn, a YOLO name such as yolo11x, a Hugging Face id, a path, module:function, or none")
    device: str = _option("auto", v.device, "DEVICE", "auto, cpu, cuda or cuda:N")
    precision: str = _option("auto", v.word("auto", "float32"), "auto|float32", "auto is float16 on a GPU")
    min_score: float = _option(0.05, v.number(LOWEST_SCORE, 1), "SCORE", "keep detections down to this score, for mAP; never above --threshold")
    tile: tuple[int, ...] = _option((), v.several(v.number(64, 4096, int)), "PIXELS…", "also detect in upscaled tiles of this size")

    @property
    def models(self) -> tuple[str, ...]:
        return tuple(model for model in self.model if model != "none")


@dataclass(frozen=True)
class ScopeOptions(Group):
    TITLE = "what counts"
    region: tuple[float, ...] = _option((), v.exactly(4, v.number()), "AHEAD,BEHIND,LEFT,RIGHT", "only objects within these metres of base_link")
    corridor: float = _option(0.0, v.number(), "METRES", "only objects in a straight lane of this width ahead")
    max_occlusion: float = _option(1.0, v.share, "SHARE", "only labels that are hidden by at most this share")


@dataclass(frozen=True)
class ScoringOptions(Group):
    TITLE = "scoring"
    fuse: bool = _option(True, v.flag, "", "give detections a range from LiDAR or stereo")
    threshold: float = _option(0.5, v.number(0, 1), "SCORE", "the score from which a detection counts")
    classes: tuple[str, ...] = _option((), v.several(v.text), "NAME…", "the classes to report, the main one first")
    braking: float = _option(0.0, v.number(0, 15), "M/S2", "for the stopping speed; by default 7 when dry, 5 in fog or rain, 2.5 in snow")
    reaction: float = _option(0.5, v.number(0, 10), "SECONDS", "the time before braking starts")
    scope: ScopeOptions = ScopeOptions()


@dataclass(frozen=True)
class OutputOptions(Group):
    TITLE = "output"
    out: str = _option("", v.path, "DIR", "the run folder; by default a new one in runs/")
    video: str = _option("", v.path, "FILE", "write the overlay and a bird's-eye view, as .mp4")
    viewer: str = _option("none", v.word("auto", "none", "rviz", "rerun"), "rviz|rerun|none", "auto is RViz where there is a display")
    layout: str = _option("", v.path, "FILE", "your own RViz layout, in place of the one that is made for the rig")
    record: str = _option("", v.path, "BAG", "save inputs and results in a new bag")


@dataclass(frozen=True)
class PlayerOptions(Group):
    TITLE = "player"
    rate: float | str = _option("auto", v.word("auto", "max", otherwise=v.number(0.001)), "R|max", "the highest pace; auto is max in lockstep without a viewer, else 1")
    loop: bool = _option(False, v.flag, "", "play until interrupted; only the first pass is scored")
    start_paused: bool = _option(False, v.flag, "", "wait for Space or the resume service")
    start_offset: float = _option(0.0, v.number(), "SECONDS", "skip the start")
    playback_duration: float = _option(0.0, v.number(), "SECONDS", "stop after this much recorded time")
    topics: tuple[str, ...] = _option((), v.several(v.topic), "TOPIC…", "publish only these, besides what mufora's own nodes need")
    remap: tuple[str, ...] = _option((), v.several(v.remapping), "OLD:=NEW…", "rename topics")
    sync: str = _option("auto", v.word("auto", "exact", "recorded"), "exact|recorded", "one stamp per frame, or each message's own; auto is recorded for bags and drives")
    profile: str = _option("auto", v.path, "NAME", "topics and formats of dataset, zed, qb2, autoware, or a YAML file")


@dataclass(frozen=True)
class StackOptions(Group):
    TITLE = "your own stack"
    stack: str = _option("", v.text, "COMMAND", "start this anew for each sequence")
    wait_for: tuple[str, ...] = _option((), v.several(v.topic), "TOPIC…", "hold each frame until these answer; with --model none, the first is scored")
    max_lag: float = _option(0.0, v.number(), "SECONDS", "how far answers may trail in recorded time before replay waits")
    max_age: float = _option(0.0, v.number(), "SECONDS", "how old a result a frame without its own may take")
    timeout: float = _option(30.0, v.number(0.01), "SECONDS", "how long to wait for a frame's answer")
    connect_timeout: float = _option(60.0, v.number(0.01), "SECONDS", "how long to wait for the stack to start")
    realtime: bool = _option(False, v.flag, "", "never wait; count drops and latency")
    network: bool = _option(False, v.flag, "", "let DDS reach other hosts, as your ROS environment says")


@dataclass(frozen=True)
class PaperOptions(Group):
    TITLE = "the MuFoRa papers"
    protocol: str = _option("", v.word("", "paper"), "paper", "sample and report as the MuFoRa paper does")
    ball_labels: str = _option("", v.path, "DIR", "the authors' annotations folder, if not beside the dataset")


@dataclass(frozen=True)
class ClusterOptions(Group):
    TITLE = "several workers"
    workers: int = _option(0, v.number(kind=int), "N", "run on N local Ray workers")
    ray_address: str = _option("", v.text, "ADDRESS", "run on this Ray cluster, or on `local`: one worker per GPU")


@dataclass(frozen=True)
class LimitOptions(Group):
    TITLE = "the search"
    vary: str = _option("fog", v.word("fog", "rain", "snow"), "fog|rain|snow", "the weather to search")
    keep: float = _option(0.95, v.open_share, "SHARE", "the share of the objects that the curve keeps")


@dataclass(frozen=True)
class ReferenceOptions(Group):
    TITLE = "what to judge against"
    reference: str = _option("auto", v.word("auto", "labels", "clear", otherwise=v.path), "auto|labels|clear|MODEL", "whose objects count; auto is the labels if there are any, else the subject's own results in clear air")
    baseline: str = _option("", v.path, "RUN", "exit 1 if worse than that run, on its objects")
    tolerance: float = _option(0.02, v.share, "SHARE", "by how much a class may be worse than in the baseline")


NOT_FOR_NODES = (PaperOptions, ClusterOptions, LimitOptions, ReferenceOptions)
# fmt: on


@dataclass(frozen=True)
class Options(Group):
    """All groups, for the drivers. A stage takes only the group that it uses."""

    source: SourceOptions = SourceOptions()
    weather: WeatherOptions = WeatherOptions()
    remedies: RemedyOptions = RemedyOptions()
    detector: DetectorOptions = DetectorOptions()
    scoring: ScoringOptions = ScoringOptions()
    output: OutputOptions = OutputOptions()
    player: PlayerOptions = PlayerOptions()
    stack: StackOptions = StackOptions()
    paper: PaperOptions = PaperOptions()
    cluster: ClusterOptions = ClusterOptions()
    limit: LimitOptions = LimitOptions()
    against: ReferenceOptions = ReferenceOptions()

    def __post_init__(self) -> None:
        # A detection that was not kept cannot count, so the threshold would not be the true one.
        if self.detector.min_score > self.scoring.threshold:
            lowered = replace(self.detector, min_score=max(self.scoring.threshold, LOWEST_SCORE))
            object.__setattr__(self, "detector", lowered)


def as_text(value: Any) -> str:
    """Return a value as one would type it."""
    if isinstance(value, bool):
        return str(value).lower()
    return ",".join(map(str, value)) if isinstance(value, tuple) else str(value)


def read_parameters(path: Path) -> dict[str, Any]:
    """Read a ROS parameter file, or plain `name: value` lines."""
    flat: dict[str, Any] = {}
    for key, value in read_yaml(path).items():
        is_node = isinstance(value, dict) and isinstance(value.get("ros__parameters"), dict)
        flat.update(value["ros__parameters"] if is_node else {key: value})
    return {name.lower().replace("-", "_"): value for name, value in flat.items()}
