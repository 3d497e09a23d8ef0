"""float16 on a GPU. An image size that recurs is replayed as a CUDA graph."""

from collections import Counter
from functools import cached_property

import numpy as np
import torch

from mufora.detect.compiled import Compiled, Forward, Shape
from mufora.detect.cuda_network import FromPixels, load_on_gpu
from mufora.detect.spec import Spec
from mufora.detect.torch_engine import ON_PLAIN_TORCH
from mufora.detect.weights import FAMILIES, Weights
from mufora.frames import Array, Image

MAX_GRAPHS = 12
CALLS_BEFORE_GRAPH = 2
CALLS_BEFORE_COMPILING = 300
_MAX_BATCH_PIXELS = 2**25


class Graph:
    """One captured pass, from pinned host memory back to pinned host memory."""

    def __init__(self, forward: Forward, shape: Shape) -> None:
        self._forward = forward  # The graph points into its weights.
        pixels = torch.zeros((*shape, 3), dtype=torch.uint8, pin_memory=True)
        self._stream = torch.cuda.Stream()
        self._stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(self._stream):
            output = torch.empty(forward(pixels.cuda()).shape, pin_memory=True)
        self._graph = torch.cuda.CUDAGraph()
        # Thread-local, since decoding threads may use the device meanwhile.
        with torch.cuda.graph(self._graph, stream=self._stream, capture_error_mode="thread_local"):
            output.copy_(forward(pixels.cuda(non_blocking=True)), non_blocking=True)
        self._pixels, self._output = pixels.numpy(), output.numpy()

    def __call__(self, images: list[Image]) -> list[Array]:
        for slot, image in zip(self._pixels, images, strict=False):
            np.copyto(slot, image)
        with torch.cuda.stream(self._stream):
            self._graph.replay()
        self._stream.synchronize()
        return list(self._output[: len(images)].copy())


class CudaEngine:
    def __init__(self, weights: Weights, device: str, half: bool) -> None:
        self._static = FAMILIES[weights.family].fixed_shapes
        half = half and self._static  # The others' drift in float16 has not been measured.
        self.device = f"{device} ({torch.cuda.get_device_name(device)})"
        self.precision, self._compiled_shapes = "float16" if half else "float32", set[Shape]()
        self._weights, self._device, self._half = weights, device, half
        self._graphs: dict[Shape, Graph] = {}
        self._calls: Counter[Shape] = Counter()
        self._compiled = Compiled(weights, device) if half else None
        why = FAMILIES[weights.family].why_untraceable
        self.note = why and ON_PLAIN_TORCH.format(why)
        self.spec = (self._compiled and self._compiled.spec()) or self._loaded[1]

    @property
    def name(self) -> str:
        compiled = "".join(
            f", compiled for {b}x{w}x{h}" for b, h, w in sorted(self._compiled_shapes)
        )
        return f"cuda graphs{compiled}" if self._static else "torch"

    @cached_property
    def _loaded(self) -> tuple[torch.nn.Module, Spec]:
        return load_on_gpu(self._weights, self._device, self._half)

    def _largest_batch(self, height: int, width: int) -> int:
        fit = self.spec.fit(height, width)
        return max(1, _MAX_BATCH_PIXELS // max(height * width, fit.height * fit.width))

    def compile(self, batch: int, height: int, width: int) -> None:
        shape = min(batch, self._largest_batch(height, width)), height, width
        if self._compiled:
            self._compiled.build(shape)

    def __call__(self, images: list[Image]) -> list[Array]:
        """Takes images of one size."""
        height, width = images[0].shape[:2]
        shape = len(images), height, width
        if shape in self._graphs and self._calls[shape] > CALLS_BEFORE_COMPILING:
            return self._graphs[shape](images)  # The set-up below would cost a tenth of the pass.
        most = self._largest_batch(height, width)
        batches = (images[start : start + most] for start in range(0, len(images), most))
        # float32 must mean that, where cuDNN would use a 10-bit mantissa.
        with (
            torch.cuda.device(self._device),
            torch.no_grad(),
            torch.backends.cudnn.flags(enabled=True, allow_tf32=False),
        ):
            return [output for batch in batches for output in self._run(batch, height, width)]

    def _run(self, images: list[Image], height: int, width: int) -> list[Array]:
        shape = len(images), height, width
        # A short last batch fits into a graph that is there already.
        shape = min(
            (s for s in self._graphs if s[1:] == shape[1:] and s[0] >= shape[0] > 1), default=shape
        )
        self._calls[shape] += 1
        if shape not in self._graphs:
            forward = self._compiled.load(shape) if self._compiled else None
            if forward:
                self._compiled_shapes.add(shape)
                self._calls[shape] = CALLS_BEFORE_COMPILING + 1
            else:
                forward = FromPixels(self._loaded[0], self.spec, height, width)
                recurs = self._calls[shape] > CALLS_BEFORE_GRAPH and len(self._graphs) < MAX_GRAPHS
                if not (recurs and self._static):
                    return list(forward(torch.from_numpy(np.stack(images)).cuda()).cpu().numpy())
            self._graphs[shape] = Graph(forward, shape)
        due = self._compiled and self._calls[shape] == CALLS_BEFORE_COMPILING
        if due and self._compiled and not self._compiled.has(shape):
            self._compiled.build_for_next_run(shape)
        return self._graphs[shape](images)
