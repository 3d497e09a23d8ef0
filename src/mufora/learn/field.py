"""A small radiance field of the clear scene, seen through fog of learnable density and colour."""

from dataclasses import dataclass

import torch
from torch.nn import functional

SAMPLES = 10
_CELLS = (24, 96, 512)
"""Along the scene's longest side, at each scale."""


@dataclass(frozen=True)
class Rays:
    origin: torch.Tensor
    direction: torch.Tensor
    """Of unit length."""
    guide_m: torch.Tensor
    """Roughly where the surface is, from all LiDAR scans together."""

    def __getitem__(self, chosen: torch.Tensor | slice) -> "Rays":
        return Rays(self.origin[chosen], self.direction[chosen], self.guide_m[chosen])


class Field(torch.nn.Module):
    """Density and colour, as sums over three axis-aligned planes at three scales.

    Colour ignores the direction of view: that is what lets distance reveal the fog. It is stored
    as it looks from `Fog.reference_m`, so that beta can move without every colour moving with it.
    """

    def __init__(self, low: torch.Tensor, high: torch.Tensor, usual_colour: torch.Tensor) -> None:
        super().__init__()
        self._low, self._size, self._usual = (
            low,
            high - low,
            torch.logit(usual_colour.clamp(0.01, 0.9)),
        )
        self._axes = [(0, 1), (0, 2), (1, 2)] * len(_CELLS)
        counts = [
            (self._size / self._size.max() * cells).ceil().clamp(min=2).long().tolist()
            for cells in _CELLS
            for _ in range(3)
        ]
        self.planes = torch.nn.ParameterList(
            torch.zeros(1, 4, count[b], count[a], device=low.device)
            for count, (a, b) in zip(counts, self._axes, strict=True)
        )

    def forward(self, rays: Rays) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
        """Return each sample's weight, linear colour and range."""
        steps = torch.linspace(-1, 1, SAMPLES, device=rays.origin.device)
        range_m = rays.guide_m[:, None] * torch.exp(0.1 * steps)
        points = rays.origin[:, None] + rays.direction[:, None] * range_m[..., None]
        place = ((points - self._low) / self._size * 2 - 1)[None]
        looked_up = (
            functional.grid_sample(
                plane, place[..., axes], padding_mode="border", align_corners=True
            )[0]
            for plane, axes in zip(self.planes, self._axes, strict=True)
        )
        values = torch.stack(list(looked_up)).sum(0)
        # Untrained, it turns opaque at the guide. The last sample takes what light is left.
        opacity = torch.sigmoid(values[3] + 10 * steps)
        opacity = torch.cat([opacity[:, :-1], torch.ones_like(opacity[:, :1])], 1)
        passed = torch.cumprod(
            torch.cat([torch.ones_like(opacity[:, :1]), 1 - opacity[:, :-1] + 1e-6], 1), 1
        )
        return opacity * passed, torch.sigmoid(values[:3].permute(1, 2, 0) + self._usual), range_m

    def roughness(self) -> torch.Tensor:
        """Keeps what no view shows clearly near its surroundings."""
        return torch.stack(
            [
                plane.square().mean() * (1 + scale // 3) ** 2
                for scale, plane in enumerate(self.planes)
            ]
        ).sum()


@dataclass(frozen=True)
class Fog:
    beta_per_m: torch.Tensor
    """For each ray."""
    airlight: torch.Tensor
    reference_m: float
    reference_beta_per_m: torch.Tensor
    """The fog through which the field's colours are stored."""

    def veil(self, colour: torch.Tensor, range_m: torch.Tensor) -> torch.Tensor:
        depth = (
            self.beta_per_m[:, None] * range_m
            - self.reference_beta_per_m[:, None] * self.reference_m
        )
        return self.airlight + (colour - self.airlight) * torch.exp(-depth)[..., None]
