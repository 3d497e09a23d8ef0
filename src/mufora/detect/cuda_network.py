"""A network on the GPU with its resizing in front, so that only raw bytes travel there."""

from typing import Any

import torch
from torch.nn import functional

from mufora.detect import resample
from mufora.detect.networks import load_network
from mufora.detect.spec import PAD_VALUE, Spec
from mufora.detect.weights import Weights


def load_on_gpu(weights: Weights, device: str, half: bool) -> tuple[torch.nn.Module, Spec]:
    network: Any
    network, spec = load_network(weights)
    if half:
        network.lower_precision()
    return network.to(device, memory_format=torch.channels_last), spec


class FromPixels(torch.nn.Module):
    """Takes batch x `height` x `width` x BGR bytes."""

    def __init__(self, network: torch.nn.Module, spec: Spec, height: int, width: int) -> None:
        super().__init__()
        self.network, self.fit, self.antialias = (
            network,
            spec.fit(height, width),
            spec.resize == "shortest",
        )
        device = next(network.parameters()).device
        self.taps = [
            (torch.tensor(index, device=device), torch.tensor(weight, device=device), bits)
            for sizes in ((width, self.fit.width), (height, self.fit.height))
            for index, weight, bits in [resample.taps(*sizes)]
            if self.antialias
        ]
        self.opencv_taps = [
            torch.tensor(part, device=device)
            for sizes in ((height, self.fit.height), (width, self.fit.width))
            for part in resample.opencv_taps(*sizes)
            if not self.antialias and (height, width) != (self.fit.height, self.fit.width)
        ]

    def forward(self, bgr: torch.Tensor) -> torch.Tensor:
        fit = self.fit
        if self.antialias:
            pixels = bgr.flip(-1).permute(1, 2, 0, 3).flatten(2)
            for taps in self.taps:
                pixels = resample.resample_rows(pixels.transpose(0, 1), *taps).to(torch.uint8)
            rgb = pixels.unflatten(2, (-1, 3)).permute(2, 3, 0, 1).float()
        else:
            if self.opencv_taps:
                bgr = resample.resize_as_opencv(bgr, *self.opencv_taps)
            rgb = bgr.flip(-1).permute(0, 3, 1, 2).float()
        rgb = functional.pad(rgb, (fit.left, fit.right, fit.top, fit.bottom), value=PAD_VALUE)
        return self.network(rgb.contiguous(memory_format=torch.channels_last))  # type: ignore[no-any-return]
