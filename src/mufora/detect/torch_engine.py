"""Plain torch on the CPU, for what cannot be traced."""

import torch

from mufora.detect.networks import load_network
from mufora.detect.weights import Weights
from mufora.frames import Array, Image

ON_PLAIN_TORCH = "runs on plain torch, which is slower, as {}"


class TorchEngine:
    device, precision, name = "cpu", "float32", "torch"

    def __init__(self, weights: Weights, why: str) -> None:
        self._network, self.spec = load_network(weights)
        self.note = ON_PLAIN_TORCH.format(why)

    def __call__(self, images: list[Image]) -> list[Array]:
        return [run_network(self._network, self.spec.prepare(image)) for image in images]


def run_network(network: torch.nn.Module, bgr: Image) -> Array:
    rgb = torch.from_numpy(bgr).flip(-1).permute(2, 0, 1)[None].float()
    with torch.no_grad():
        rows: Array = network(rgb)[0].numpy()
    return rows
