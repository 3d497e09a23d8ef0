"""`mufora defog`: chooses the views and what can fix the fog, and saves the results."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import torch

from mufora.detect.detector import pick_device
from mufora.errors import InputError
from mufora.files import atomic
from mufora.frames import Array, Image
from mufora.frames.arrays import transform
from mufora.frames.conditions import OPTICAL_DEPTH_AT_VISIBILITY
from mufora.learn.fitting import CLEAR, MEASURED, MOTION, fit, render
from mufora.learn.folder import training_folder
from mufora.learn.views import PosedView
from mufora.options import Options, SourceOptions
from mufora.pipeline.stages import Stages
from mufora.pipeline.variants import variants
from mufora.restore.dehaze import dark_channel
from mufora.sources.opening import open_source
from mufora.sources.sequence import Sequence
from mufora.weather.exposure import exposed_anew
from mufora.weather.light import Arrays
from mufora.weather.sensor_model import load_sensor_model

MIN_TRAVEL_M = 3.0
MAX_VIEWS = {True: 24, False: 8}
"""By whether the rig moves."""
_HOLD_EVERY = 4


@dataclass(frozen=True)
class Fitting:
    steps: int
    start_visibility_m: float
    clear: str
    """A glob for the clear recording, `auto` or `none`."""


def defog(options: Options, fitting: Fitting) -> tuple[Path, dict[str, Any]]:
    device = pick_device(options.detector.device)
    camera = load_sensor_model(options.weather.sensor_model).camera
    views, truths, basis = _gather(options, fitting)
    with training_folder("defog", options, vars(fitting)) as (folder, info):
        torch.manual_seed(options.weather.seed)
        scans = [transform(v.world_from_camera, v.points()) for v in views if not v.held_out]
        world = scans[-1] if basis == CLEAR else np.concatenate(scans, axis=1)
        _, cell, counts = np.unique(world.T // 1, axis=0, return_inverse=True, return_counts=True)
        world = world[:, counts[cell.ravel()] > 2]  # A stray echo would become a wall.
        rays = [view.rays(world, device) for view in views]
        field, betas, lifted = fit(
            views,
            rays,
            world,
            basis,
            fitting.steps,
            fitting.start_visibility_m,
            device,
            camera.gamma,
        )
        rows = []
        for view, own, truth, beta in zip(views, rays, truths, betas, strict=True):
            if not view.clear:
                light, depth_m = render(field, lifted, own, view)
                if basis != CLEAR:  # Which has given the field its exposure.
                    light = exposed_anew(light, Arrays().decode(view.image, camera.gamma), camera)
                image = Arrays().encode(light, camera.gamma)
                rows.append(_save(view, image, depth_m, truth, folder))
                estimate = None if basis == MEASURED else beta
                rows[-1] |= {
                    "beta_per_m": estimate,
                    "visibility_m": estimate and OPTICAL_DEPTH_AT_VISIBILITY / estimate,
                }
        held = [row for row in rows if row["held_out"]]
        info |= {
            name: _median(rows, name)
            for name in ("beta_per_m", "visibility_m", "measured_visibility_m")
        }
        info |= {name: _median(held, name) for name in ("psnr_db", "dark_channel_psnr_db")}
        synthetic = any(view.frame.conditions.synthetic for view in views)
        info |= {
            "beta_from": basis,
            "airlight_bgr": lifted.airlight.tolist(),
            "synthetic": synthetic,
            "device": device,
            "views": rows,
        }
    return folder, info


def _median(rows: list[dict[str, Any]], name: str) -> float | None:
    known = [row[name] for row in rows if row.get(name) is not None]
    return float(np.median(known)) if known else None


def _gather(options: Options, fitting: Fitting) -> tuple[list[PosedView], list[Image | None], str]:
    """Return the views, their clear images where we added the fog, and what fixes its density."""
    sequences, chosen = open_source(options.source).sequences, variants(options)
    if options.source.source == "hall" and not options.source.sequence:
        sequences = [s for s in sequences if s.name == "drive"]
    sequences = [s for s in sequences if s.moving] if len(sequences) > 1 else sequences
    if len(sequences) != 1 or len(chosen) != 1:
        raise InputError(
            f"{options.source.source}: defog fits one sequence in one fog; "
            "choose with --sequence and --fog"
        )
    sequence, stages = (
        sequences[0].evenly_spaced(MAX_VIEWS[sequences[0].moving]),
        Stages.of(options),
    )
    views, truths = [], list[Image | None]()
    for index in sequence.indices:
        if view := PosedView.of(sequence.frame(index), sequence.moving):
            views.append(replace(view, frame=stages.apply(view.frame, chosen, sequence)[0]))
            truths.append(view.image if chosen[0].adds_weather else None)
    if not views:
        raise InputError(
            f"{sequence.name}: no frame has an image, a calibrated cloud and a pose; use hall, "
            "MuFoRa or KITTI raw"
        )
    if views[0].frame.conditions.weather not in ("fog", None):
        raise InputError(f"{sequence.name}: has no fog; add some with --fog 40")
    if (
        np.linalg.norm(np.ptp([view.world_from_camera[:3, 3] for view in views], axis=0))
        >= MIN_TRAVEL_M
    ):
        return (
            [replace(v, held_out=i % _HOLD_EVERY == 2) for i, v in enumerate(views)],
            truths,
            MOTION,
        )
    if clear := _clear_view(options.source, fitting.clear, sequence):
        return [*views, clear], [*truths, None], CLEAR
    if not all(view.frame.conditions.visibility_smoothed_m for view in views):
        raise InputError(
            f"{sequence.name}: from one viewpoint any fog density fits the images; "
            "give a clear recording with --clear, or the visibility with --weather-log"
        )
    return views, truths, MEASURED


def _clear_view(source: SourceOptions, pattern: str, foggy: Sequence) -> PosedView | None:
    if pattern == "none" or foggy.moving:
        return None
    known = foggy.conditions
    same = ("dry", known.lighting, known.distance_m or -1)
    for other in open_source(
        replace(source, sequence=() if pattern == "auto" else (pattern,))
    ).sequences:
        own = other.conditions
        if other.name != foggy.name and (
            pattern != "auto" or (own.weather, own.lighting, own.distance_m) == same
        ):
            view = PosedView.of(other.frame(other.indices[0]), moves=False)
            # Another day's recording has another calibration, as the rig was moved.
            if view and (pattern != "auto" or other.first_rig is foggy.first_rig):
                return replace(view, clear=True)
    return None


def _save(
    view: PosedView, image: Image, depth_m: Array, truth: Image | None, folder: Path
) -> dict[str, Any]:
    frame = view.frame
    files = {
        "foggy": view.image,
        "defogged": image,
        "depth": (depth_m * 256).clip(0, 2**16 - 1).astype(np.uint16),
    }
    for kind, picture in files.items():
        with atomic(folder / kind / f"{frame.stamp_ns}.png") as partial:
            partial.write_bytes(cv2.imencode(".png", picture)[1].tobytes())
    row = {
        "frame": frame.name,
        "held_out": view.held_out,
        "measured_visibility_m": frame.conditions.visibility_smoothed_m,
    }
    if truth is not None:
        row |= {
            "psnr_db": cv2.PSNR(image, truth),
            "dark_channel_psnr_db": cv2.PSNR(dark_channel(view.image), truth),
        }
    return row
