"""Fits the clear scene, and where the views allow it the fog, to foggy frames."""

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
from mufora.frames.calibration import range_per_depth
from mufora.learn.field import Field, Fog, Rays
from mufora.learn.folder import training_folder
from mufora.learn.views import View
from mufora.pipeline.stages import Stages
from mufora.pipeline.variants import variants
from mufora.progress import Progress
from mufora.restore.dehaze import dark_channel
from mufora.settings import Settings
from mufora.sources.opening import evenly_spaced, open_source
from mufora.sources.sequence import Sequence
from mufora.weather.camera import haziest_colour
from mufora.weather.light import LINEAR, arrays
from mufora.weather.medium import OPTICAL_DEPTH_AT_VISIBILITY

MOTION, CLEAR, MEASURED = "motion", "clear recording", "measured visibility"
MIN_TRAVEL_M = 3.0
MAX_VIEWS = {True: 24, False: 8}
"""By whether the rig moves."""
_RAYS = 3072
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
        field, betas, lifted = _fit(views, rays, world, basis, options, device)
        rows = []
        for view, own, truth, beta in zip(views, rays, truths, betas, strict=True):
            if not view.clear:
                rows.append(_save(view, *_render(field, lifted, own, view), truth, folder))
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


def _fit(
    views: list[View], rays: list[Rays], world: Array, basis: str, options: Options, device: str
) -> tuple[Field, list[float], Fog]:
    used = [i for i, view in enumerate(views) if not view.held_out]
    pool = Rays(
        *(
            torch.cat([getattr(rays[i], name) for i in used])
            for name in ("origin", "direction", "guide_m")
        )
    )
    colours, lidar_m = (
        torch.cat(parts) for parts in zip(*(views[i].targets(device) for i in used), strict=True)
    )
    owner = torch.cat([torch.full((len(rays[i].guide_m),), i, device=device) for i in used])
    # A return that disagrees with all scans together is fog, or seen past an edge.
    ranged = torch.nonzero((lidar_m / pool.guide_m - 1).abs() < 0.05)[:, 0]
    if not len(ranged):
        raise InputError(
            f"{views[0].frame.sequence}: its LiDAR sees nothing but fog; choose a thinner one"
        )
    low, high = torch.tensor(
        np.quantile(world, [0.001, 0.999], axis=1), dtype=torch.float32, device=device
    )
    first = views[0].frame.left
    assert first is not None
    airlight = torch.tensor(LINEAR[haziest_colour(first)], device=device, requires_grad=True)
    reference_m = float(lidar_m[ranged].median()) * (basis == MOTION)
    usual = colours[ranged].median(0).values if reference_m else 0.5 * airlight.detach()
    field = Field(low - 2, high + torch.tensor([10, 10, 8], device=device), usual)
    starts_m = [
        v.frame.conditions.visibility_smoothed_m
        if basis == MEASURED
        else options.start_visibility_m
        for v in views
    ]
    log_beta = torch.tensor(
        OPTICAL_DEPTH_AT_VISIBILITY / np.array(starts_m), dtype=torch.float32, device=device
    ).log()
    log_beta.requires_grad_(basis != MEASURED)
    # A drive has one fog. A static recording's changes, so each frame has its own.
    slot = torch.arange(len(views), device=device) * (basis != MOTION)
    foggy = torch.tensor([not view.clear for view in views], device=device)
    groups = [
        {"params": field.parameters(), "lr": 0.02},
        {"params": [log_beta], "lr": 0.04},
        {"params": [airlight], "lr": 0.003},
    ]
    optimizer = torch.optim.Adam(groups, betas=(0.9, 0.99), eps=1e-10, fused=True)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, options.steps)
    half = _RAYS // 2
    # A pixel of pure veil says nothing of the scene, and would paint fog onto a guessed surface.
    telling = torch.cat(
        [ranged, torch.nonzero(torch.cat([views[i].shows_scene(device) for i in used]))[:, 0]]
    )
    with Progress(options.steps, unit="steps") as progress:
        for _ in range(options.steps):
            picks = torch.cat(
                [
                    ranged[torch.randint(len(ranged), (half,), device=device)],
                    telling[torch.randint(len(telling), (half,), device=device)],
                ]
            )
            weight, colour, range_m = field(pool[picks])
            beta = (log_beta[slot].exp() * foggy)[owner[picks]]
            # Only rays of known length may speak on the fog's density.
            beta = torch.cat([beta[:half], beta[half:].detach()])
            veiled = Fog(beta, airlight, reference_m, beta).veil(colour, range_m)
            seen = (weight[..., None] * veiled).sum(1)
            colour_loss = torch.nn.functional.smooth_l1_loss(seen, colours[picks], beta=0.02)
            depth_loss = ((weight * range_m)[:half].sum(1) / lidar_m[picks[:half]] - 1).abs().mean()
            # No surface is darker than black, which bounds beta from above.
            clear = Fog(torch.zeros_like(beta), airlight, reference_m, beta).veil(colour, range_m)
            impossible = (weight.detach()[..., None] * (-clear).relu()).sum(1).mean()
            optimizer.zero_grad()
            (
                colour_loss + 0.3 * depth_loss + 0.1 * impossible + 3e-3 * field.roughness()
            ).backward()
            optimizer.step()
            schedule.step()
            progress.step()
    lifted = Fog(
        torch.zeros(1, device=device), airlight.detach(), reference_m, log_beta[:1].detach().exp()
    )
    return field, log_beta[slot].exp().tolist(), lifted


@torch.no_grad()
def _render(field: Field, fog: Fog, rays: Rays, view: View) -> tuple[Image, Array]:
    parts = []
    for start in range(0, len(rays.guide_m), 2**14):
        weight, colour, range_m = field(rays[start : start + 2**14])
        parts.append(
            (
                weight[..., None] * torch.cat([fog.veil(colour, range_m), range_m[..., None]], -1)
            ).sum(1)
        )
    planes = torch.cat(parts).T.reshape(4, view.camera.height, view.camera.width).cpu().numpy()
    return arrays().encode(planes[:3]), planes[3] / range_per_depth(view.camera)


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
