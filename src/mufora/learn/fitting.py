"""Fits the field and the fog to views, and renders the clear scene."""

import numpy as np
import torch

from mufora.errors import InputError
from mufora.frames import Array
from mufora.frames.conditions import OPTICAL_DEPTH_AT_VISIBILITY
from mufora.frames.lens import range_per_depth
from mufora.learn.field import Field, Fog, Rays
from mufora.learn.views import PosedView
from mufora.progress import Progress
from mufora.weather.image_facts import haziest_colour
from mufora.weather.light import linear_levels

MOTION, CLEAR, MEASURED = "motion", "clear recording", "measured visibility"
"""What fixes the fog's density."""
_RAYS = 3072


def fit(
    views: list[PosedView],
    rays: list[Rays],
    world: Array,
    basis: str,
    steps: int,
    start_visibility_m: float,
    device: str,
    gamma: float,
) -> tuple[Field, list[float], Fog]:
    used = [i for i, view in enumerate(views) if not view.held_out]
    pool = Rays(
        *(
            torch.cat([getattr(rays[i], name) for i in used])
            for name in ("origin", "direction", "guide_m")
        )
    )
    colours, lidar_m = (
        torch.cat(parts)
        for parts in zip(*(views[i].targets(world, device, gamma) for i in used), strict=True)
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
    foggiest = min((view.image for view in views), key=np.std)
    airlight = torch.tensor(
        linear_levels(gamma)[haziest_colour(foggiest)], device=device, requires_grad=True
    )
    reference_m = float(lidar_m[ranged].median()) * (basis == MOTION)
    usual = colours[ranged].median(0).values if reference_m else 0.5 * airlight.detach()
    field = Field(low - 2, high + torch.tensor([10, 10, 8], device=device), usual)
    starts_m = [
        v.frame.conditions.visibility_smoothed_m if basis == MEASURED else start_visibility_m
        for v in views
    ]
    log_beta = torch.tensor(
        OPTICAL_DEPTH_AT_VISIBILITY / np.array(starts_m), dtype=torch.float32, device=device
    ).log()
    log_beta.requires_grad_(basis != MEASURED)
    # A drive has one fog. A static recording's changes, so each frame has its own.
    slot = torch.arange(len(views), device=device) * (basis != MOTION)
    foggy = torch.tensor([not view.clear for view in views], device=device)
    # Each foggy view's gain and black level, since a camera re-exposes as the fog changes.
    exposure = torch.zeros((len(views), 2), device=device, requires_grad=basis != MEASURED)
    groups = [
        {"params": field.parameters(), "lr": 0.02},
        {"params": [log_beta], "lr": 0.04},
        {"params": [airlight], "lr": 0.003},
        {"params": [exposure], "lr": 0.01},
    ]
    optimizer = torch.optim.Adam(groups, betas=(0.9, 0.99), eps=1e-10, fused=True)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, steps)
    half = _RAYS // 2
    # A pixel of pure veil says nothing of the scene, and would paint fog onto a guessed surface.
    telling = torch.cat(
        [ranged, torch.nonzero(torch.cat([views[i].shows_scene(device) for i in used]))[:, 0]]
    )
    with Progress(steps, unit="steps") as progress:
        for _ in range(steps):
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
            shifts = exposure * foggy[:, None]
            if basis == MOTION:  # No clear view sets the scale, so the average exposure does.
                shifts = shifts - shifts[used].mean(0)
            log_gain, black = shifts[owner[picks]].T[..., None]
            seen = (seen - black) * log_gain.exp()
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
def render(field: Field, fog: Fog, rays: Rays, view: PosedView) -> tuple[Array, Array]:
    """Return planes of light without the fog, and the depth."""
    parts = []
    for start in range(0, len(rays.guide_m), 2**14):
        weight, colour, range_m = field(rays[start : start + 2**14])
        parts.append(
            (
                weight[..., None] * torch.cat([fog.veil(colour, range_m), range_m[..., None]], -1)
            ).sum(1)
        )
    planes = torch.cat(parts).T.reshape(4, view.lens.height, view.lens.width).cpu().numpy()
    return planes[:3], planes[3] / range_per_depth(view.lens)
