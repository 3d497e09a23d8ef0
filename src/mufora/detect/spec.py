"""What goes into a network and how to read what comes out. Needs no torch."""

from dataclasses import dataclass

import cv2
import numpy as np

from mufora.detect import resample
from mufora.frames import Array, Detections, Image

PAD_VALUE = 114
MAX_DETECTIONS = 300


@dataclass(frozen=True)
class Fit:
    """How an image is scaled and padded into the network's input."""

    height: int
    width: int
    top: int = 0
    bottom: int = 0
    left: int = 0
    right: int = 0


@dataclass(frozen=True)
class Spec:
    """Each rule follows the model's own library, so that scores equal its stock prediction."""

    classes: list[str]
    """Empty if the model tells neither their names nor their number."""
    resize: str
    """`letterbox` or `stretch` as in Ultralytics, `shortest` as in DETR, or `none`."""
    size: int = 0
    longest: int = 0
    stride: int = 32
    """A letterbox is padded to a multiple of this, or with 0 to its whole size."""
    nms_iou: float | None = None
    columns: int = 0
    """Of an input that is not square. `size` is then its rows."""
    grey: bool = False

    def fit(self, height: int, width: int) -> Fit:
        if self.resize == "none":
            return Fit(height, width)
        most_rows, most_columns = self.size, self.columns or self.size
        if self.resize == "stretch":
            return Fit(most_rows, most_columns)
        if self.resize == "shortest":
            short, long = sorted((height, width))
            edge = min(self.size, self.longest * short / long)
            sides = max(round(edge), 1), long if short == round(edge) else int(edge * long / short)
            return Fit(*(sides if height <= width else sides[::-1]))
        scale = min(most_rows / height, most_columns / width)
        rows, columns = (max(round(side * scale), 1) for side in (height, width))
        spare_y, spare_x = most_rows - rows, most_columns - columns
        if self.stride:
            spare_y, spare_x = spare_y % self.stride, spare_x % self.stride
        top, left = spare_y // 2, spare_x // 2
        return Fit(rows, columns, top, spare_y - top, left, spare_x - left)

    def prepare(self, image: Image) -> Image:
        fit = self.fit(*image.shape[:2])
        size = fit.width, fit.height
        if self.resize == "shortest":
            return resample.resize(image, fit.height, fit.width)
        if size != image.shape[1::-1]:
            image = cv2.resize(image, size)
        border = fit.top, fit.bottom, fit.left, fit.right
        return cv2.copyMakeBorder(image, *border, cv2.BORDER_CONSTANT, value=(PAD_VALUE,) * 3)

    def read(self, output: Array, height: int, width: int, min_score: float) -> Detections:
        """Turn a network's 6 x N rows of xyxy, score and class into detections, best first."""
        rows = output[:, output[4] >= min_score].T.astype(float)
        if self.nms_iou is None:
            order = np.argsort(-rows[:, 4], kind="stable")
        else:
            # Shifted apart by class, so that one pass keeps classes from suppressing each other.
            xywh = np.hstack([rows[:, :2] + rows[:, 5:] * 1e4, rows[:, 2:4] - rows[:, :2]])
            kept = cv2.dnn.NMSBoxes(xywh.tolist(), rows[:, 4].tolist(), 0, self.nms_iou)
            order = np.array(kept, np.intp).ravel()
        rows, fit = rows[order[:MAX_DETECTIONS]], self.fit(height, width)
        corners = (rows[:, :4].reshape(-1, 2) - (fit.left, fit.top)) * (
            width / fit.width,
            height / fit.height,
        )
        labels = [self.classes[i] if self.classes else str(i) for i in rows[:, 5].astype(int)]
        return Detections.of(corners.clip(0, (width, height)), rows[:, 4], labels)
