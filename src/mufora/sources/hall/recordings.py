"""The hall's sequences: the paper's matrix of weathers and distances, and two drives."""

import zlib
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, lru_cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from mufora.cache import cache_folder, cached
from mufora.files import CONFIG
from mufora.frames import Array, Conditions, Detections, Frame, Scan, View
from mufora.frames.arrays import make_cloud
from mufora.frames.mufora_rig import BASE_FROM_CAMERA, BASELINE_M, LENS, LIDARS
from mufora.frames.poses import pose, shifted, to_numbers
from mufora.frames.rig import LEFT, RIGHT, VEHICLE, Rig
from mufora.frames.solids import Solid, all_round, rectangle
from mufora.frames.transforms import BASE
from mufora.sources.sequence import Labels, Sequence, Source
from mufora.sources.stream import Stream
from mufora.weather.light import Arrays
from mufora.weather.medium import Medium
from mufora.weather.sensor_model import load_sensor_model
from mufora.weather.stage import add_weather
from mufora.weather.weather import Weather

DISTANCES_M = range(5, 55, 5)
RAIN_RATES_MMH = (20, 40, 60, 80, 100)
FOG_RAMP_M = np.geomspace(100, 8, 30).round(2)
STATIC_FRAMES = 4
DRIVE_FRAMES = 16
STREET = "street"
_OPENING = ("dry_light_10m", "fog_10m")
"""A viewer starts on a clear scene, and sees the fog close in."""
_STREET_M = 0
"""In place of a distance: the scene with many targets."""
_MOST_HIDDEN, _FARTHEST_M = 0.3, 55
PERIOD_NS = 400_000_000  # The archive's cameras run at about 2.5 Hz.
AIRLIGHT = np.array([0.56, 0.55, 0.54])
_START_NS = 1_700_000_000 * 10**9
_SCAN_LINES = dict(zip(LIDARS, (80, 200), strict=True))
_LAMPS_AND_HEADLIGHTS = {"light": (1.35, 0.0), "dim": (0.025, 0.5), "dark": (0.025, 0.0)}
_NOISE_LEVELS = {"light": 0.3, "dim": 3.0, "dark": 3.0}
_LIDAR_AXES = np.array([[-1.0, 0, 0], [0, 0, 1], [0, 1, 0]])
_CAMERA_FROM_LIDAR = {
    "lidar0": pose(_LIDAR_AXES, (-0.38, 0, 0)),
    "lidar1": pose(_LIDAR_AXES, (0.53, 0.03, 0)),
}
_LABELS = "labels"
RIG = Rig.around_camera(LENS, BASE_FROM_CAMERA, BASELINE_M, _CAMERA_FROM_LIDAR)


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
    plans[STREET] = [_Shot(_STREET_M, rig_xy_m=(13.0 * i, 0)) for i in range(8)]
    opening = {name: plans[name] for name in _OPENING}
    sequences = [
        _sequence(name, shots, _START_NS + order * 60 * 10**9)
        for order, (name, shots) in enumerate((opening | plans).items())
    ]
    return Source("hall", "hall", sequences, [], _code)


def _sequence(name: str, shots: list[_Shot], start_ns: int) -> Sequence:
    stamps_ns = start_ns + PERIOD_NS * (3 if name == STREET else 1) * np.arange(
        len(shots), dtype=np.int64
    )
    moving = name in ("drive", STREET)
    dry = Conditions(
        "dry",
        shots[0].lighting,
        synthetic=True,
        rain_rate_mmh=0.0,
        distance_m=None if moving else float(shots[0].distance_m),
    )

    rig = RIG
    if moving:
        rig = replace(RIG, transforms=RIG.transforms.copy())
        for stamp_ns, shot in zip(stamps_ns.tolist(), shots, strict=True):
            rig.transforms.add(BASE, "map", stamp_ns, to_numbers(shifted(*shot.rig_xy_m)))

    def stream(load: Callable[[Frame, _Shot], Any]) -> Stream[Any]:
        def message(index: int) -> Any:
            stamp_ns = int(stamps_ns[index])
            return load(Frame(name, str(stamp_ns), stamp_ns, stereo=RIG.stereo), shots[index])

        return Stream(stamps_ns, message)

    conditions = [shot.medium.added_to(dry).as_recorded() for shot in shots]
    return Sequence(
        name,
        stamps_ns,
        {side: stream(partial(_image, side)) for side in (LEFT, RIGHT)},
        {lidar: stream(partial(_cloud, lidar)) for lidar in LIDARS},
        (LEFT,),
        lambda stamp_ns: rig,
        conditions[0],
        Labels(lambda sequence, index, sensor: _labels(shots[index], sensor), all_round=True),
        {
            LEFT: stream(
                lambda frame, shot: _traced(LEFT, shot.distance_m, shot.rig_xy_m)["depth_m"]
            )
        },
        frame_conditions=conditions,
    )


def _image(side: str, frame: Frame, shot: _Shot) -> Array:
    layers = _traced(side, shot.distance_m, shot.rig_xy_m)
    lamps, headlights = _LAMPS_AND_HEADLIGHTS[shot.lighting]
    light = lamps * layers["wet" if shot.medium.rain_mmh else "lamps"]
    if headlights:
        light += headlights * layers["headlights"]
    noise_levels, sensors = _NOISE_LEVELS[shot.lighting], load_sensor_model("hall")
    camera = sensors.camera.model_copy(update={"noise_levels": noise_levels})
    sensors = sensors.model_copy(update={"camera": camera})
    weather = Weather.steady(shot.medium, sensors=sensors, airlight=AIRLIGHT * lamps)
    rng = weather.rng(frame.sequence, f"{side} noise", frame.stamp_ns)
    image = Arrays().encode(light, camera.gamma, Arrays().noise(LENS.size, rng) * noise_levels)
    view = View(frame.stamp_ns, image, LENS, BASE_FROM_CAMERA, layers["depth_m"])
    return add_weather(replace(frame, views={side: view}), weather).views[side].image


def _cloud(lidar: str, frame: Frame, shot: _Shot) -> Array:
    beams, weather = (
        _traced(lidar, shot.distance_m, shot.rig_xy_m)["beams"],
        Weather.steady(shot.medium),
    )
    rng = weather.rng(frame.sequence, f"{lidar} noise", frame.stamp_ns)
    noise_m = 0.01 * rng.standard_normal(len(beams), np.float32)
    photons = (beams[:, 4] * 2000).astype(np.uint32)
    clear = make_cloud(beams[:, :3].T * (beams[:, 3] + noise_m), intensity=photons)
    scan = Scan(frame.stamp_ns, clear, BASE_FROM_CAMERA @ _CAMERA_FROM_LIDAR[lidar])
    frame = replace(frame, scans={lidar: scan})
    return add_weather(frame, weather).scans[lidar].cloud


def _labels(shot: _Shot, sensor: str) -> Detections:
    traced = _traced(_LABELS, shot.distance_m, shot.rig_xy_m)
    ids = traced["targets"].tolist()
    names = [name.rstrip(" 0123456789") for name in ids]
    if sensor == VEHICLE:
        solids = []
        for name, own, (low, high) in zip(names, ids, traced["bounds"], strict=True):
            middle, size_m = (low + high) / 2 - (*shot.rig_xy_m, 0), high - low
            solids.append(
                Solid(name, 1, shifted(*middle), rectangle(*size_m[:2]), size_m[2], own, 0)
            )
        return all_round(solids)
    rows = traced[sensor]
    hidden = rows[:, 7] if shot.distance_m == _STREET_M else np.zeros(len(rows))
    counts = (hidden <= _MOST_HIDDEN) & (rows[:, 6] < _FARTHEST_M)
    labels = Detections.of(rows[:, :4], counts, names, rows[:, 4:7], ids, hidden)
    return labels[np.isfinite(rows[:, 0])]


def _world_from_camera(rig_xy_m: tuple[float, float]) -> Array:
    return np.asarray(shifted(*rig_xy_m) @ BASE_FROM_CAMERA)


@lru_cache(maxsize=6)
def _traced(sensor: str, distance_m: float, rig_xy_m: tuple[float, float]) -> dict[str, Array]:
    def trace(path: Path) -> None:
        np.savez(path, **_trace(sensor, distance_m, _world_from_camera(rig_xy_m)))  # type: ignore[arg-type]

    name = f"{sensor}_{distance_m:g}_{rig_xy_m[0]:g}_{rig_xy_m[1]:g}.npz"
    with np.load(cached(_cache() / name, trace)) as stored:
        return {k: v.astype("f4") if v.dtype == np.float16 else v for k, v in stored.items()}


def _trace(sensor: str, distance_m: float, world_from_camera: Array) -> dict[str, Array]:
    tracer = _tracer(distance_m)
    cameras = {LEFT: world_from_camera, RIGHT: world_from_camera @ shifted(BASELINE_M)}
    if sensor == _LABELS:
        boxes = {side: tracer.labels(at) for side, at in cameras.items()}
        return {"bounds": tracer.bounds(), "targets": np.array(tracer.targets)} | boxes
    if sensor in LIDARS:
        world_from_lidar = world_from_camera @ _CAMERA_FROM_LIDAR[sensor]
        return {"beams": tracer.scan(world_from_lidar, _SCAN_LINES[sensor])}
    layers = tracer.view(cameras[sensor])
    depth_m = layers.pop("depth_m")
    planes = {k: np.moveaxis(v, -1, 0).astype(np.float16, order="C") for k, v in layers.items()}
    return planes | {"depth_m": depth_m}


@lru_cache(maxsize=1)
def _tracer(distance_m: float) -> Any:
    from mufora.sources.hall import shapes, street  # trimesh is slow to import.
    from mufora.sources.hall.tracer import Tracer

    return Tracer(street.scene() if distance_m == _STREET_M else shapes.scene(distance_m))


def _code() -> list[Path]:
    return [*sorted(Path(__file__).parent.glob("*.py")), CONFIG / "sensors/hall.yaml"]


@cache
def _cache() -> Path:
    """A folder per version of this code, so that a changed hall is never read from old files."""
    code = b"".join(path.read_bytes() for path in _code())
    return cache_folder(f"hall/{zlib.crc32(code):08x}")
