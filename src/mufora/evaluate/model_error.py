"""How far a figure from modelled weather may be off, apart from chance."""

import pandas as pd

from mufora.evaluate.run import Run
from mufora.frames.rig import VEHICLE
from mufora.weather.sensor_model import load_sensor_model

_ADDED = ["added_fog_m", "added_rain_mmh", "added_snow_mmh", "added_leaves_per_m3"]


def is_modelled(frames: pd.DataFrame) -> pd.Series:
    """Whether a frame's weather is ours: added, or rendered with the scene."""
    rendered = frames.synthetic & frames.weather.isin(["fog", "rain", "snow"])
    return rendered | frames[_ADDED].notna().any(axis=1)


def parts_behind(run: Run, sensor: str) -> list[str]:
    """Return the sensor model's parts on which a sensor's results may rest.

    A stack may have made its boxes of either. Our own detector reads only images.
    """
    if sensor != VEHICLE and run.info["models"]:
        return ["camera"]
    return list(run.info.get("sensors_read") or ("camera", "lidar"))


def _is_calibrated(run: Run, part: str, frames: pd.DataFrame) -> bool:
    """A calibration holds for fog, and a camera's only in the light that it was made in."""
    model, ours = run.info["sensor_model"], frames[is_modelled(frames)]
    other_weather = ours[_ADDED[1:]].notna().any(axis=1) | (ours.weather != "fog")
    fitted = model["fit"].get(part, {}).get("lighting", ["day"])
    lighting = {"night" if name in ("dim", "dark") else "day" for name in ours.lighting.unique()}
    in_its_light = part == "lidar" or lighting <= set(fitted)
    return bool(model[part]["calibrated"] and in_its_light and not other_weather.any())


def visibility_error(run: Run, parts: list[str], frames: pd.DataFrame) -> tuple[float, float]:
    """Return the multiples of the visibility that the plausible sensor models span."""
    model = run.info["sensor_model"]
    ends = [model[part]["visibility_error"] for part in parts]
    beyond = (p for p in parts if model[p]["calibrated"] and not _is_calibrated(run, p, frames))
    ends += [getattr(load_sensor_model(), part).visibility_error for part in beyond]
    return min(low for low, _ in ends), max(high for _, high in ends)


def parts_used(run: Run) -> list[str]:
    sensors = run.frames.sensor.unique()
    return sorted({part for sensor in sensors for part in parts_behind(run, sensor)})


def uncalibrated(run: Run, parts: list[str]) -> list[str]:
    """Return those of the parts that modelled weather has used without a calibration."""
    if "sensor_model" not in run.info or not is_modelled(run.frames).any():
        return []
    return [part for part in parts if not _is_calibrated(run, part, run.frames)]


def unchecked(run: Run, frames: pd.DataFrame, parts: list[str]) -> list[str]:
    """Name what these frames have that no real data has checked."""
    ours, model = frames[is_modelled(frames)], run.info.get("sensor_model", {})
    is_hall = run.info["settings"]["source"] == "hall"
    found = {
        "snow": ours.added_snow_mmh.notna().any(),
        "LiDAR reach in rain": "lidar" in parts
        and (ours.rain_rate_mmh > 0).any()
        and "lidar_in_rain" not in model.get("fit", {}),
        "leaves": ours.added_leaves_per_m3.notna().any(),
        "drops on the lens": "camera" in parts
        and run.info["settings"].get("lens_drops")
        and ours[_ADDED[1:3]].notna().any(axis=None),
        "the hall's dark": is_hall and frames.lighting.isin(["dim", "dark"]).any(),
    }
    return [name for name, is_there in found.items() if is_there]
