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
from mufora.learn.fitting import CLEAR, MEASURED, MOTION, fit, render
from mufora.learn.folder import training_folder
from mufora.learn.views import View
from mufora.pipeline.stages import Stages
from mufora.pipeline.variants import variants
from mufora.restore.dehaze import dark_channel
from mufora.settings import Settings
from mufora.sources.opening import evenly_spaced, open_source
from mufora.sources.sequence import Sequence
from mufora.weather.medium import OPTICAL_DEPTH_AT_VISIBILITY

MIN_TRAVEL_M = 3.0
MAX_VIEWS = {True: 24, False: 8}
"""By whether the rig moves."""
_HOLD_EVERY = 4


@dataclass(frozen=True)
class Options:
    steps: int
    start_visibility_m: float
    clear: str
    """A glob for the clear recording, `auto` or `none`."""


def defog(settings: Settings, options: Options) -> tuple[Path, dict[str, Any]]:
    device = pick_device(settings.device)
    views, truths, basis = _gather(settings, options)
    with training_folder("defog", settings, vars(options)) as (folder, info):
        torch.manual_seed(settings.seed)
        scans = [transform(v.world_from_camera, v.points()) for v in views if not v.held_out]
        world = scans[-1] if basis == CLEAR else np.concatenate(scans, axis=1)
        _, cell, counts = np.unique(world.T // 1, axis=0, return_inverse=True, return_counts=True)
        world = world[:, counts[cell.ravel()] > 2]  # A stray echo would become a wall.
        rays = [view.rays(world, device) for view in views]
        field, betas, lifted = fit(
            views, rays, world, basis, options.steps, options.start_visibility_m, device
        )
        rows = []
        for view, own, truth, beta in zip(views, rays, truths, betas, strict=True):
            if not view.clear:
                rows.append(_save(view, *render(field, lifted, own, view), truth, folder))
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


def _gather(settings: Settings, options: Options) -> tuple[list[View], list[Image | None], str]:
    """Return the views, their clear images where we added the fog, and what fixes its density."""
    sequences, chosen = open_source(settings).sequences, variants(settings)
    sequences = [s for s in sequences if s.moving] if len(sequences) > 1 else sequences
    if len(sequences) != 1 or len(chosen) != 1:
        raise InputError(
            f"{settings.source}: defog fits one sequence in one fog; "
            "choose with --sequence and --fog"
        )
    sequence, stages = evenly_spaced(sequences[0], MAX_VIEWS[sequences[0].moving]), Stages(settings)
    views, truths = [], list[Image | None]()
    for index in sequence.indices:
        recorded, pose = sequence.frame(index), sequence.poses(index)
        if recorded.left is None or (sequence.moving and pose is None):
            continue
        if not (
            recorded.calibration
            and recorded.calibration.camera_from_lidar.keys() & recorded.clouds.keys()
        ):
            continue
        (frame,) = stages.apply(recorded, chosen, sequence.progress(index))
        views.append(View(frame, recorded.calibration.base_from_camera if pose is None else pose))
        truths.append(recorded.left if chosen[0].adds_weather else None)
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
            [replace(v, moving=True, held_out=i % _HOLD_EVERY == 2) for i, v in enumerate(views)],
            truths,
            MOTION,
        )
    if clear := _clear_view(settings, options.clear, sequence):
        return [*views, clear], [*truths, None], CLEAR
    if not all(view.frame.conditions.visibility_smoothed_m for view in views):
        raise InputError(
            f"{sequence.name}: from one viewpoint any fog density fits the images; "
            "give a clear recording with --clear, or the visibility with --weather-log"
        )
    return views, truths, MEASURED


def _clear_view(settings: Settings, pattern: str, foggy: Sequence) -> View | None:
    if pattern == "none" or foggy.moving:
        return None
    known = foggy.conditions
    same = ("dry", known.lighting, known.distance_m or -1)
    for other in open_source(
        replace(settings, sequence=() if pattern == "auto" else (pattern,))
    ).sequences:
        own = other.conditions
        if other.name != foggy.name and (
            pattern != "auto" or (own.weather, own.lighting, own.distance_m) == same
        ):
            frame, reference = other.frame(other.indices[0]), foggy.calibration(0)
            # Another day's recording has another calibration, as the rig was moved.
            unmoved = pattern != "auto" or frame.calibration is reference
            if frame.left is not None and frame.calibration and unmoved:
                return View(frame, frame.calibration.base_from_camera, clear=True)
    return None


def _save(
    view: View, image: Image, depth_m: Array, truth: Image | None, folder: Path
) -> dict[str, Any]:
    frame = view.frame
    assert frame.left is not None
    files = {
        "foggy": frame.left,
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
            "dark_channel_psnr_db": cv2.PSNR(dark_channel(frame.left), truth),
        }
    return row
