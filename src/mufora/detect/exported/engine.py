from mufora.detect.exported import detr
from mufora.detect.exported.graph import Graph
from mufora.detect.exported.yolo import ExportedYolo
from mufora.detect.networks import loading
from mufora.detect.weights import Weights
from mufora.frames import Array, Image


class ExportedEngine:
    device, precision, name = "cpu", "as exported", "openvino"

    def __init__(self, weights: Weights) -> None:
        self._network: ExportedYolo | detr.WithProcessor | detr.Bare
        with loading(weights):
            graph = Graph(weights.path)
            if not detr.is_detr(graph):
                self._network = ExportedYolo(graph)
            elif folder := detr.settings_folder(graph):
                self._network = detr.WithProcessor(graph, folder)
            else:
                self._network = detr.Bare(graph)
        self.spec, self.note = self._network.spec, self._network.note

    def __call__(self, images: list[Image]) -> list[Array]:
        return [self._network(self.spec.prepare(image)) for image in images]
