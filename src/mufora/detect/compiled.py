"""Ahead-of-time compilation for one GPU and input shape. It takes minutes, so it is cached."""

import json
import os
import signal
import subprocess
import sys
import warnings
from collections.abc import Callable
from dataclasses import asdict
from functools import partial
from pathlib import Path

import torch

from mufora.cache import cached, is_whole
from mufora.detect.cuda_network import FromPixels, load_on_gpu
from mufora.detect.spec import Spec
from mufora.detect.weights import Weights
from mufora.errors import at_exit
from mufora.files import read_json

Shape = tuple[int, int, int]
"""Batch, height and width."""
Forward = Callable[[torch.Tensor], torch.Tensor]


class Compiled:
    def __init__(self, weights: Weights, device: str) -> None:
        self._weights, self._device = weights, device
        self._folder = weights.engine_folder(torch.__version__, torch.cuda.get_device_name(device))

    def path(self, shape: Shape) -> Path:
        return self._folder / "{}x{}x{}.pt2".format(*shape)

    def has(self, shape: Shape) -> bool:
        return is_whole(self.path(shape))

    def spec(self) -> Spec | None:
        """With this and a compiled shape, the model's own library is never imported."""
        path = self._folder / "spec.json"
        return Spec(**read_json(path)) if is_whole(path) else None

    def load(self, shape: Shape) -> Forward | None:
        if not self.has(shape):
            return None
        # The public loader first probes the CPU with a C++ compiler, for up to 45 s.
        loader = torch._C._aoti.AOTIModelPackageLoader(
            str(self.path(shape)), "model", True, 1, torch.device(self._device).index or 0
        )
        return lambda pixels: loader.run([pixels])[0]

    def build(self, shape: Shape) -> None:
        cached(self.path(shape), partial(self._compile, shape))

    def _compile(self, shape: Shape, package: Path) -> None:
        from torch._inductor import aoti_compile_and_package

        network, spec = load_on_gpu(self._weights, self._device, half=True)
        example = torch.zeros((*shape, 3), dtype=torch.uint8, device=self._device)
        cached(self._folder / "spec.json", lambda path: path.write_text(json.dumps(asdict(spec))))
        with torch.no_grad(), warnings.catch_warnings():
            warnings.simplefilter("ignore")
            module = FromPixels(network, spec, *shape[1:])
            program = torch.export.export(module, (example,), strict=False)
            aoti_compile_and_package(program, package_path=str(package))

    def build_for_next_run(self, shape: Shape) -> None:
        """Compile on spare CPU time. This run keeps its kernels, so its scores stay comparable."""
        weights = self._weights
        words = [weights.family, weights.path, self._device, *shape]
        child = subprocess.Popen(
            ["nice", "-n19", sys.executable, "-m", __name__, *map(str, words)],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
        at_exit.callback(child.communicate)  # Also keeps the pipe open until then.


if __name__ == "__main__":
    import threading

    def end_with_parent() -> None:
        os.read(0, 1)
        os.killpg(0, signal.SIGKILL)  # The compilers too.

    threading.Thread(target=end_with_parent, daemon=True).start()
    family, path, device, batch, height, width = sys.argv[1:]
    Compiled(Weights(family, Path(path)), device).build((int(batch), int(height), int(width)))
