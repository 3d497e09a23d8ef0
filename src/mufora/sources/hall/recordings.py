"""The hall's sequences: the paper's matrix of weathers and distances, and one drive."""

import zlib
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, lru_cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from mufora.files import atomic, cache_folder
from mufora.frames import Array, Calibration, Conditions, Detections, Frame, rig
from mufora.frames.arrays import make_cloud
from mufora.frames.calibration import pose
from mufora.frames.classes import TARGETS
from mufora.frames.frame import DEPTH, LABELS, LEFT, RIGHT
from mufora.sources.sequence import Sequence, Source, Stream
from mufora.weather.camera import Look
from mufora.weather.light import arrays
from mufora.weather.medium import Medium
from mufora.weather.stage import add_weather, frame_rng

DISTANCES_M = range(5, 55, 5)
RAIN_RATES_MMH = (20, 40, 60, 80, 100)
FOG_RAMP_M = np.geomspace(8, 100, 30).round(2)
STATIC_FRAMES = 4
DRIVE_FRAMES = 16
PERIOD_NS = 400_000_000  # The archive's cameras run at about 2.5 Hz.
AIRLIGHT = np.array([0.56, 0.55, 0.54])
_START_NS = 1_700_000_000 * 10**9
_SCAN_LINES = dict(zip(rig.LIDARS, (80, 200), strict=True))
_LAMPS_AND_HEADLIGHTS = {"light": (1.0, 0.0), "dim": (0.025, 0.5), "dark": (0.025, 0.0)}
_NOISE_LEVELS = {"light": 1.5, "dim": 3.0, "dark": 3.0}
_LIDAR_AXES = np.array([[-1.0, 0, 0], [0, 0, 1], [0, 1, 0]])
CALIBRATION = Calibration(
    rig.CAMERA,
    rig.BASELINE_M,
    {"lidar0": pose(_LIDAR_AXES, (-0.38, 0, 0)), "lidar1": pose(_LIDAR_AXES, (0.53, 0.03, 0))},
    rig.BASE_FROM_CAMERA,
)


@dataclass(frozen=True)
class _Shot:
    """Where the targets and the rig stand, and what lies between them."""

    distance_m: float
    lighting: str = "light"
    medium: Medium = Medium()  # noqa: RUF009
    rig_xy_m: tuple[float, float] = (0.0, 0.0)


def open_hall() -> Source:
    plans = {
        f"fog_{d}m": [_Shot(d, medium=Medium(float(v))) for v in FOG_RAMP_M] for d in DISTANCES_M
    }
    for lighting in _LAMPS_AND_HEADLIGHTS:
        plans |= {f"dry_{lighting}_{d}m": [_Shot(d, lighting)] * STATIC_FRAMES for d in DISTANCES_M}
    for mmh in RAIN_RATES_MMH:
        rain = Medium(rain_mmh=mmh)
        plans |= {
            f"rain_{mmh}mm_{d}m": [_Shot(d, medium=rain)] * STATIC_FRAMES for d in DISTANCES_M
        }
    plans["drive"] = [
        _Shot(40, rig_xy_m=(2.0 * i, round(0.6 * float(np.sin(i / 2.5)), 2)))
        for i in range(DRIVE_FRAMES)
    ]
    sequences = [
        _sequence(name, shots, _START_NS + order * 60 * 10**9)
        for order, (name, shots) in enumerate(plans.items())
    ]
    return Source("hall", "hall", sequences)


def _sequence(name: str, shots: list[_Shot], start_ns: int) -> Sequence:
    stamps_ns = start_ns + PERIOD_NS * np.arange(len(shots), dtype=np.int64)
    moving = name == "drive"
    dry = Conditions(
        "dry",
        shots[0].lighting,
        synthetic=True,
        rain_rate_mmh=0.0,
        distance_m=None if moving else float(shots[0].distance_m),
    )

    def stream(load: Callable[[Frame, _Shot], Any]) -> Stream[Any]:
        def message(index: int) -> Any:
            stamp_ns = int(stamps_ns[index])
            return load(Frame(name, str(stamp_ns), stamp_ns, calibration=CALIBRATION), shots[index])

        return Stream(stamps_ns, message)

    streams = {
        LEFT: stream(partial(_image, LEFT)),
        RIGHT: stream(partial(_image, RIGHT)),
        **{lidar: stream(partial(_cloud, lidar)) for lidar in rig.LIDARS},
        LABELS: stream(_labels),
        DEPTH: stream(lambda frame, shot: _traced(LEFT, shot.distance_m, shot.rig_xy_m)["depth_m"]),
    }
    conditions = [shot.medium.added_to(dry) for shot in shots]
    return Sequence(
        name,
        stamps_ns,
        streams,
        conditions[0],
        lambda index: CALIBRATION,
        frame_conditions=conditions,
        poses=lambda index: _world_from_camera(shots[index].rig_xy_m) if moving else None,
        moving=moving,
    )


def _image(side: str, frame: Frame, shot: _Shot) -> Array | None:
    layers = _traced(side, shot.distance_m, shot.rig_xy_m)
    lamps, headlights = _LAMPS_AND_HEADLIGHTS[shot.lighting]
    light = lamps * layers["wet" if shot.medium.rain_mmh else "lamps"]
    if headlights:
        light += headlights * layers["headlights"]
    look = Look(AIRLIGHT * lamps, _NOISE_LEVELS[shot.lighting])
    noise = arrays().noise(light.shape, frame_rng(frame, 0, side)) * look.noise_levels
    image = arrays().encode(light, noise)
    # Both cameras see the same drops, so the right image goes through the stage as a pair.
    left_depth_m = _traced(LEFT, shot.distance_m, shot.rig_xy_m)["depth_m"]
    pair = frame.with_parts({LEFT: image, side: image, DEPTH: left_depth_m})
    return np.asarray(add_weather(pair, shot.medium, look=look).parts()[side])


def _cloud(lidar: str, frame: Frame, shot: _Shot) -> Array:
    beams = _traced(lidar, shot.distance_m, shot.rig_xy_m)["beams"]
    noise_m = 0.01 * frame_rng(frame, 1, lidar).standard_normal(len(beams), np.float32)
    photons = (beams[:, 4] * 2000).astype(np.uint32)
    clear = {lidar: make_cloud(beams[:, :3].T * (beams[:, 3] + noise_m), intensity=photons)}
    return add_weather(replace(frame, clouds=clear), shot.medium).clouds[lidar]


def _labels(frame: Frame, shot: _Shot) -> Detections:
    rows = _traced(LABELS, shot.distance_m, shot.rig_xy_m)["rows"]
    return Detections.of(rows[:, :4], [1] * len(rows), TARGETS, rows[:, 4:])[
        np.isfinite(rows[:, 0])
    ]


def _world_from_camera(rig_xy_m: tuple[float, float]) -> Array:
    return np.asarray(pose(np.eye(3), (*rig_xy_m, 0)) @ rig.BASE_FROM_CAMERA)


@lru_cache(maxsize=6)
def _traced(sensor: str, distance_m: float, rig_xy_m: tuple[float, float]) -> dict[str, Array]:
    path = _cache() / f"{sensor}_{distance_m:g}_{rig_xy_m[0]:g}_{rig_xy_m[1]:g}.npz"
    if not path.exists():
        with atomic(path) as partial_path:
            np.savez(partial_path, **_trace(sensor, distance_m, _world_from_camera(rig_xy_m)))  # type: ignore[arg-type]
    with np.load(path) as stored:
        return {k: v.astype("f4") if v.dtype == np.float16 else v for k, v in stored.items()}


def _trace(sensor: str, distance_m: float, world_from_camera: Array) -> dict[str, Array]:
    tracer = _tracer(distance_m)
    if sensor == LABELS:
        return {"rows": tracer.labels(world_from_camera)}
    if sensor in rig.LIDARS:
        world_from_lidar = world_from_camera @ CALIBRATION.camera_from_lidar[sensor]
        return {"beams": tracer.scan(world_from_lidar, _SCAN_LINES[sensor])}
    offset = pose(np.eye(3), (rig.BASELINE_M if sensor == RIGHT else 0, 0, 0))
    layers = tracer.view(world_from_camera @ offset)
    depth_m = layers.pop("depth_m")
    planes = {k: np.moveaxis(v, -1, 0).astype(np.float16, order="C") for k, v in layers.items()}
    return planes | {"depth_m": depth_m}


@lru_cache(maxsize=1)
def _tracer(distance_m: float) -> Any:
    from mufora.sources.hall.tracer import Tracer  # trimesh is slow to import.

    return Tracer(distance_m)


@cache
def _cache() -> Path:
    """A folder per version of this code, so that a changed hall is never read from old files."""
    code = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
    return cache_folder(f"hall/{zlib.crc32(code):08x}")
