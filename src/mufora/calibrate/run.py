"""From recordings to a sensor model's file."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from mufora.calibrate import camera, lidar
from mufora.calibrate.fitting import Fit, cross_validated, fitted, shows_fog
from mufora.calibrate.pairs import Pair, find_pairs
from mufora.depth.estimator import DepthEstimator
from mufora.errors import InputError
from mufora.files import atomic, require_new
from mufora.options import Options, ReadingOptions
from mufora.sources.opening import open_source
from mufora.weather.sensor_model import SensorModel, load_sensor_model


def calibrate(options: Options, weathered: list[str], path: Path) -> tuple[SensorModel, list[str]]:
    """Return the model, and notes. The clear source of `options` may hold the weather too."""
    require_new(path)
    own, notes = options.source, list[str]()
    # A log, and a choice of sequences, are those of the weather.
    clear = open_source(replace(own, readings=ReadingOptions(), sequence=()) if weathered else own)
    sources = [open_source(replace(own, source=name)) for name in weathered] or [clear]
    sequences = [sequence for source in sources for sequence in source.sequences]
    pairs = find_pairs(
        clear.sequences, sequences, DepthEstimator(options.weather.depth_model), notes
    )
    if any(pair.real.conditions.synthetic for pair in pairs):
        notes.append("the weather is synthetic, so the model is that of no real sensor")
    model = fit_model(pairs, notes)
    content = _rounded(model.model_dump(mode="json", exclude_none=True))
    with atomic(path) as partial:
        partial.write_text(
            yaml.safe_dump(content, sort_keys=False, default_flow_style=None), "utf-8"
        )
    return model, list(dict.fromkeys(notes))


def fit_model(pairs: list[Pair], notes: list[str]) -> SensorModel:
    default, facts = load_sensor_model(), dict[str, Any]()
    camera_model, lidar_model = default.camera, default.lidar
    images, clouds = list(camera.image_samples(pairs)), list(lidar.cloud_samples(pairs))
    in_fog = [sample for sample in clouds if sample.pair.medium.visibility_m]
    in_rain = [sample for sample in clouds if sample.pair.medium.rain_mmh]
    if (images and not shows_fog(camera_model, images)) or (
        in_fog and not shows_fog(lidar_model, in_fog)
    ):
        raise InputError(
            "the recordings in fog look like the clear one; check the visibility's unit and times"
        )
    if len({sample.level for sample in images}) > 1:
        of_camera = cross_validated(camera_model, camera.FITTED, images, camera.MOST_ERROR_LEVELS)
        # Dense fog shows it best, as it leaves no texture.
        densest = sorted(images, key=lambda sample: sample.level)[: -(-len(images) // 3)]
        noise_levels = float(np.median([sample.noise_levels for sample in densest]))
        camera_model = of_camera.model.model_copy(update={"noise_levels": noise_levels})
        lighting = sorted({"day" if sample.by_day else "night" for sample in images})
        facts["camera"] = _facts(of_camera) | {"lighting": lighting}
    if len({sample.level for sample in in_fog}) > 1:
        of_lidar = cross_validated(lidar_model, lidar.FITTED_IN_FOG, in_fog, lidar.MOST_ERROR_SHARE)
        lidar_model = lidar.with_clutter(of_lidar.model, "fog_clutter", in_fog)
        facts["lidar"] = _facts(of_lidar)
    if in_rain:
        lidar_model = fitted(lidar_model, lidar.FITTED_IN_RAIN, in_rain)
        lidar_model = lidar.with_clutter(lidar_model, "rain_clutter", in_rain)
        facts["lidar_in_rain"] = {"levels": len({sample.level for sample in in_rain})}
    if not facts:
        cause = notes[0] if notes else "the fog has only one level"
        raise InputError(f"{cause}; give recordings of one still scene at two or more visibilities")
    for name, part in (("camera", camera_model), ("lidar", lidar_model)):
        if not part.calibrated:
            doubt = facts.get(name, {}).get("doubt") or "it has no two levels of fog"
            notes.append(f"the {name} stays uncalibrated: {doubt}")
    return SensorModel(camera=camera_model, lidar=lidar_model, fit=facts)


def _facts(fit: Fit[Any]) -> dict[str, Any]:
    facts = {"levels": fit.levels, "error": fit.error, "default_error": fit.default_error}
    return facts | ({"doubt": fit.doubt} if fit.doubt else {})


def _rounded(content: Any) -> Any:
    if isinstance(content, dict):
        return {key: _rounded(value) for key, value in content.items()}
    if isinstance(content, list):
        return list(map(_rounded, content))
    return float(f"{content:.3g}") if isinstance(content, float) else content
