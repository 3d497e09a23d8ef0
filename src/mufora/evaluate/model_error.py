"""How far a figure from modelled weather may be off, apart from chance."""

import pandas as pd

from mufora.evaluate.run import Run
from mufora.frames.rig import VEHICLE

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


def visibility_error(run: Run, parts: list[str]) -> tuple[float, float]:
    """Return the multiples of the visibility that the plausible sensor models span."""
    ends = [run.info["sensor_model"][part]["visibility_error"] for part in parts]
    return min(low for low, _ in ends), max(high for _, high in ends)


def uncalibrated(run: Run) -> list[str]:
    """Return the parts of the sensor model that modelled weather has used without a calibration."""
    if "sensor_model" not in run.info or not is_modelled(run.frames).any():
        return []
    parts = {part for sensor in run.frames.sensor.unique() for part in parts_behind(run, sensor)}
    return [part for part in sorted(parts) if not run.info["sensor_model"][part]["calibrated"]]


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
