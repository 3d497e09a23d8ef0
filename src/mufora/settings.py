"""Every option, once: for the command line, the launch file, ROS parameters and run.json.

The launch file imports this under ROS's own Python, so it needs nothing beyond PyYAML.
"""

import difflib
from dataclasses import asdict, dataclass, field, fields
from functools import cache
from pathlib import Path
from typing import Any

from mufora import values as v
from mufora.errors import InputError
from mufora.files import CONFIG, read_yaml

SOURCE, WEATHER, DETECTOR, RESULTS = "source", "weather and remedies", "detector", "results"
PLAYER, STACK, BENCHMARK = "player", "your own stack", "benchmark"


def _option(group: str, parse: v.Parse, shape: str, meaning: str) -> Any:
    """`shape` is the value's name in help; none marks a flag, and `…` a list."""
    return field(metadata={"group": group, "parse": parse, "shape": shape, "help": meaning})


# fmt: off
@dataclass(frozen=True)
class Settings:
    source: str = _option(SOURCE, v.path, "SOURCE", "a MuFoRa folder, bag, KITTI folder, image set, or hall")
    sequence: tuple[str, ...] = _option(SOURCE, v.several(v.text), "GLOB…", "use only these sequences")
    frames: int = _option(SOURCE, v.number(kind=int), "N", "use N evenly spaced frames of each sequence")
    calib: str = _option(SOURCE, v.path, "DIR", "MuFoRa's calibration files, if not beside the dataset")
    fog_logs: str = _option(SOURCE, v.path, "DIR", "MuFoRa's visibility logs, if not beside the dataset")
    weather_log: str = _option(SOURCE, v.path, "CSV", "your own log of visibility or rain rate")
    log_timezone: str = _option(SOURCE, v.text, "ZONE", "for times in that log without one, such as Europe/Berlin")
    log_dates: str = _option(SOURCE, v.word("", "dmy", "mdy"), "dmy|mdy", "how to read 01/02/2024 in that log")
    left_topic: str = _option(SOURCE, v.topic, "TOPIC", "the bag's camera to detect in, if it has several")
    right_topic: str = _option(SOURCE, v.topic, "TOPIC", "its stereo partner")
    visibility_topic: str = _option(SOURCE, v.topic, "TOPIC", "the bag's visibility in metres")
    rain_topic: str = _option(SOURCE, v.topic, "TOPIC", "the bag's rain rate in mm/h")

    fog: tuple[float | str, ...] = _option(WEATHER, v.several(v.file_or(v.number(5))), "METRES…", "add fog of this visibility, or from a visibility log or a learn-fog folder")
    rain: tuple[float, ...] = _option(WEATHER, v.several(v.number(0.1, 300)), "MMH…", "add rain of this rate")
    snow: tuple[float, ...] = _option(WEATHER, v.several(v.number(0.1, 20)), "MMH…", "add snow of this rate, as melted water")
    patchiness: float = _option(WEATHER, v.number(0, 1), "SHARE", "how much the added fog's density varies, in drifting patches")
    seed: int = _option(WEATHER, v.number(kind=int), "N", "for everything random")
    depth_model: str = _option(WEATHER, v.path, "PATH", "a Depth Anything folder, for images without LiDAR or stereo")
    dehaze: tuple[str, ...] = _option(WEATHER, v.several(v.word("dcp", "physical")), "dcp|physical…", "remove haze before detection")
    lidar_filter: bool = _option(WEATHER, v.flag, "", "remove weather clutter from the clouds")

    model: tuple[str, ...] = _option(DETECTOR, v.several(v.path), "MODEL…", "detr, fasterrcnn, a YOLO name such as yolo11x, a path, or none")
    device: str = _option(DETECTOR, v.device, "DEVICE", "auto, cpu, cuda or cuda:N")
    precision: str = _option(DETECTOR, v.word("auto", "float32"), "auto|float32", "auto is float16 on a GPU")
    min_score: float = _option(DETECTOR, v.number(0.001, 1), "SCORE", "keep detections down to this score, for mAP")
    tile: tuple[int, ...] = _option(DETECTOR, v.several(v.number(64, 4096, int)), "PIXELS…", "also detect in upscaled tiles of this size")
    fuse: bool = _option(DETECTOR, v.flag, "", "give detections a range from LiDAR or stereo")

    out: str = _option(RESULTS, v.path, "DIR", "the run folder; by default a new one in runs/")
    threshold: float = _option(RESULTS, v.number(0, 1), "SCORE", "the score from which a detection counts")
    classes: tuple[str, ...] = _option(RESULTS, v.several(v.text), "NAME…", "the classes to report, the main one first")
    targets: str = _option(RESULTS, v.path, "YAML", "where the targets are in each unlabelled sequence")
    video: str = _option(RESULTS, v.path, "FILE", "write the overlay and a bird's-eye view, as .mp4")

    rate: float | str = _option(PLAYER, v.word("auto", "max", otherwise=v.number(0.001)), "R|max", "the highest pace; auto is max in lockstep without a viewer, else 1")
    loop: bool = _option(PLAYER, v.flag, "", "play until interrupted; only the first pass is scored")
    start_paused: bool = _option(PLAYER, v.flag, "", "wait for Space or the resume service")
    start_offset: float = _option(PLAYER, v.number(), "SECONDS", "skip the start")
    playback_duration: float = _option(PLAYER, v.number(), "SECONDS", "stop after this much recorded time")
    topics: tuple[str, ...] = _option(PLAYER, v.several(v.topic), "TOPIC…", "publish only these, besides what mufora's own nodes need")
    remap: tuple[str, ...] = _option(PLAYER, v.several(v.remapping), "OLD:=NEW…", "rename topics")
    sync: str = _option(PLAYER, v.word("auto", "exact", "recorded"), "exact|recorded", "one stamp per frame, or each message's own; auto is recorded for bags")
    profile: str = _option(PLAYER, v.path, "NAME", "topics and formats of dataset, zed, qb2, autoware, or a YAML file")
    viewer: str = _option(PLAYER, v.word("auto", "none", "rviz", "rerun"), "rviz|rerun|none", "auto is RViz where there is a display")
    record: str = _option(PLAYER, v.path, "BAG", "save inputs and results in a new bag")

    stack: str = _option(STACK, v.text, "COMMAND", "start this anew for each sequence")
    wait_for: tuple[str, ...] = _option(STACK, v.several(v.topic), "TOPIC…", "hold each frame until these answer; with --model none, the first is scored")
    class_names: tuple[str, ...] = _option(STACK, v.several(v.text), "NAME…", "for numeric class ids: coco80, coco91, or ID=NAME pairs")
    max_lag: float = _option(STACK, v.number(), "SECONDS", "how far answers may trail in recorded time before replay waits")
    max_age: float = _option(STACK, v.number(), "SECONDS", "how old a result a frame without its own may take")
    timeout: float = _option(STACK, v.number(0.01), "SECONDS", "how long to wait for a frame's answer")
    connect_timeout: float = _option(STACK, v.number(0.01), "SECONDS", "how long to wait for the stack to start")
    realtime: bool = _option(STACK, v.flag, "", "never wait; count drops and latency")

    protocol: str = _option(BENCHMARK, v.word("", "paper"), "paper", "sample and report as the MuFoRa paper does")
    ball_labels: str = _option(BENCHMARK, v.path, "DIR", "the authors' annotations folder, if not beside the dataset")
    workers: int = _option(BENCHMARK, v.number(kind=int), "N", "run on N local Ray workers")
    ray_address: str = _option(BENCHMARK, v.text, "ADDRESS", "run on this Ray cluster, or on `local`: one worker per GPU")
# fmt: on

    @classmethod
    def load(cls, config: str = "", usual: dict[str, Any] | None = None, /, **given: Any) -> "Settings":
        """Combine the defaults, `usual` ones, a parameter file and `given`, in rising priority."""
        chosen = defaults() | (usual or {}) | (read_parameters(Path(config)) if config else {}) | given
        options = {option.name: option for option in fields(cls)}
        parsed = {}
        for name, value in chosen.items():
            where = f"--{name.replace('_', '-')}" if name in given else f"{config}: {name}"
            if name not in options:
                close = difflib.get_close_matches(name, options, 1)
                remedy = f"did you mean {close[0]}?" if close else "remove it"
                raise InputError(f"{where}: no such option; {remedy}")
            try:
                parsed[name] = options[name].metadata["parse"](value)
            except ValueError as error:
                shown = ",".join(map(str, value)) if isinstance(value, list) else value
                raise InputError(f"{where} {shown}: {error}") from error
        return cls(**parsed)

    def as_parameters(self) -> dict[str, Any]:
        """Return values that JSON and ROS can hold. ROS has no empty or mixed lists."""
        return {
            name: ([str(item) for item in value] or "") if isinstance(value, tuple) else value
            for name, value in asdict(self).items()
        }

    @property
    def models(self) -> tuple[str, ...]:
        return tuple(model for model in self.model if model != "none")


@cache
def defaults() -> dict[str, Any]:
    return read_parameters(CONFIG / "defaults.yaml")


def read_parameters(path: Path) -> dict[str, Any]:
    """Read a ROS parameter file, or plain `name: value` lines."""
    flat: dict[str, Any] = {}
    for key, value in read_yaml(path).items():
        is_node = isinstance(value, dict) and isinstance(value.get("ros__parameters"), dict)
        flat.update(value["ros__parameters"] if is_node else {key: value})
    return {name.lower().replace("-", "_"): value for name, value in flat.items()}
