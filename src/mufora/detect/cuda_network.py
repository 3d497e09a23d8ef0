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
        self.network, self.fit, self.exact = (
            network,
            spec.fit(height, width),
            spec.resize == "shortest",
        )
        device = next(network.parameters()).device
        self.taps = [
            (torch.tensor(index, device=device), torch.tensor(weight, device=device), bits)
            for sizes in ((width, self.fit.width), (height, self.fit.height))
            for index, weight, bits in [resample.taps(*sizes)]
            if self.exact
        ]

    def forward(self, bgr: torch.Tensor) -> torch.Tensor:
        fit, size = self.fit, (self.fit.height, self.fit.width)
        if self.exact:
            pixels = bgr.flip(-1).permute(1, 2, 0, 3).flatten(2)
            for taps in self.taps:
                pixels = resample.resample_rows(pixels.transpose(0, 1), *taps).to(torch.uint8)
            rgb = pixels.unflatten(2, (-1, 3)).permute(2, 3, 0, 1).float()
        else:
            rgb = bgr.flip(-1).permute(0, 3, 1, 2).float()
            if size != bgr.shape[1:3]:  # OpenCV's fixed-point resize rounds down a little.
                rgb = (functional.interpolate(rgb, size, mode="bilinear") + 0.4).floor()
        rgb = functional.pad(rgb, (fit.left, fit.right, fit.top, fit.bottom), value=PAD_VALUE)
        return self.network(rgb.contiguous(memory_format=torch.channels_last))  # type: ignore[no-any-return]
