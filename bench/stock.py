"""Each library's own prediction, and how far our engines drift from it."""

import os
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from unittest.mock import patch

import numpy as np
from scipy.optimize import linear_sum_assignment

from mufora.detect import offline
from mufora.detect.weights import find_weights
from mufora.frames import Detections, Image
from mufora.frames.detections import iou
from mufora.weather.light import Arrays
from mufora.weather.veil import Veil

Predict = Callable[[Image], Detections]


def numpy_weather() -> AbstractContextManager[object]:
    """Within it, images get their weather from whole-array NumPy, and not from our loop."""
    return patch.object(Veil, "by_rows", lambda veil, rng: veil.by_planes(rng, Arrays()))


def stock(model: str, device: str = "cpu", min_score: float = 0.05) -> Predict:
    import torch

    weights = find_weights(model)
    if weights.family == "yolo":
        return stock_yolo(str(weights.path), device, min_score)
    library = offline.transformers()
    processor = library.AutoImageProcessor.from_pretrained(weights.path)
    network = library.AutoModelForObjectDetection.from_pretrained(weights.path).to(device).eval()

    @torch.no_grad()
    def predict(image: Image) -> Detections:
        outputs = network(
            **processor(images=image[..., ::-1].copy(), return_tensors="pt").to(device)
        )
        (found,) = processor.post_process_object_detection(outputs, min_score, [image.shape[:2]])
        names = [network.config.id2label[index] for index in found["labels"].tolist()]
        return Detections.of(
            found["boxes"].cpu().numpy().clip(0, image.shape[1::-1] * 2),
            found["scores"].cpu(),
            names,
        )

    return predict


def stock_yolo(path: str, device: str = "cpu", min_score: float = 0.05) -> Predict:
    import torch

    model = offline.ultralytics().YOLO(path)
    model.predict(np.zeros((64, 64, 3), np.uint8), device=device, verbose=False)
    torch.set_num_threads(len(os.sched_getaffinity(0)))  # It has just left one core idle.

    def predict(image: Image) -> Detections:
        (result,) = model.predict(image, conf=min_score, device=device, verbose=False)
        rows = result.boxes.data.cpu().numpy()
        return Detections.of(rows[:, :4], rows[:, 4], [result.names[int(i)] for i in rows[:, 5]])

    return predict


@dataclass(frozen=True)
class Drift:
    detections: int
    mean: float
    bias: float
    crossing: float

    @property
    def holds(self) -> bool:
        return self.mean <= 0.006 and abs(self.bias) <= 0.002 and self.crossing <= 0.02


def drift(ours: list[Detections], theirs: list[Detections]) -> Drift:
    """Over detections above 0.5 on either side. One without a partner counts as crossing 0.5."""
    pairs, alone = [], 0
    for a, b in zip(ours, theirs, strict=True):
        overlap = iou(a.xyxy[:, None], b.xyxy)
        fit = (
            overlap + 0.5 * (a.label[:, None] == b.label) - 0.1 * np.abs(a.score[:, None] - b.score)
        ) * (overlap > 0.5)
        i, j = linear_sum_assignment(fit, maximize=True)
        i, j = i[fit[i, j] > 0], j[fit[i, j] > 0]
        pairs.append(np.column_stack([a.score[i], b.score[j]]))
        alone += (np.delete(a.score, i) > 0.5).sum() + (np.delete(b.score, j) > 0.5).sum()
    scores = np.concatenate(pairs)
    scores = scores[scores.max(axis=1) > 0.5]
    change, total = scores[:, 0] - scores[:, 1], len(scores) + int(alone)
    crossing = ((scores.min(axis=1) <= 0.5).sum() + alone) / total
    return Drift(
        total,
        round(float(np.abs(change).mean()), 5),
        round(float(change.mean()), 5),
        round(float(crossing), 4),
    )
