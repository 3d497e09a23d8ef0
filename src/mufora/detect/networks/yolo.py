"""Any Ultralytics model with upright boxes. Masks and keypoints are not computed."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from mufora.detect import offline
from mufora.detect.spec import Spec
from mufora.errors import InputError
from mufora.frames.classes import plain_name

_HEADS = ("Detect", "v10Detect", "Segment", "Segment26", "Pose", "Pose26", "RTDETRDecoder")


class Head(torch.nn.Module):
    """Ultralytics' head, decoded in float32 and with nothing on the host, for CUDA graphs."""

    def __init__(self, head: Any) -> None:
        super().__init__()
        self.f, self.i = head.f, head.i  # How the model routes its layers.
        self.strides, self.bins = head.stride.tolist(), head.reg_max
        self.nms_free = head.cv2 is None
        self.boxes = head.one2one_cv2 if self.nms_free else head.cv2
        self.classes = head.one2one_cv3 if self.nms_free else head.cv3

    def forward(self, maps: list[torch.Tensor]) -> torch.Tensor:
        levels = []
        for i, (features, stride) in enumerate(zip(maps, self.strides, strict=True)):
            logit, index = self.classes[i](features).max(1)
            reach = self.boxes[i](features).float()
            if self.bins > 1:  # Each side's distance comes as a histogram.
                steps = torch.arange(self.bins, device=features.device).view(-1, 1, 1)
                reach = (reach.unflatten(1, (4, self.bins)).softmax(2) * steps).sum(2)
            left, top, right, bottom = reach.unbind(1)
            y = torch.arange(features.shape[2], device=features.device)[:, None] + 0.5
            x = torch.arange(features.shape[3], device=features.device) + 0.5
            box = [side * stride for side in (x - left, y - top, x + right, y + bottom)]
            levels.append(torch.stack([*box, logit.float().sigmoid(), index.float()], 1).flatten(2))
        return torch.cat(levels, 2)


class Yolo(torch.nn.Module):
    def __init__(self, model: Any, channels: int) -> None:
        super().__init__()
        self.model, self.channels = model, channels

    def lower_precision(self) -> None:
        self.half()

    def forward(self, rgb: torch.Tensor) -> torch.Tensor:
        pixels = rgb[:, :1] if self.channels == 1 else rgb
        output: torch.Tensor = self.model((pixels / 255).to(next(self.parameters()).dtype))
        if isinstance(self.model.model[-1], Head):
            return output
        output = output.float().transpose(1, 2)  # RT-DETR: centre, size, score and class.
        centre, size = output[:, :2] * rgb.shape[-1], output[:, 2:4] * rgb.shape[-1]
        return torch.cat([centre - size / 2, centre + size / 2, output[:, 4:]], 1)


def load(path: Path) -> tuple[torch.nn.Module, Spec]:
    loaded = offline.ultralytics().YOLO(path)
    model, kind = loaded.model, type(loaded.model.model[-1]).__name__
    if kind not in _HEADS:
        raise InputError(f"{path}: a {kind} model; give one with upright boxes and fixed classes")
    size, stride = loaded.overrides.get("imgsz", 640), max(int(model.stride.max()), 32)
    size = -(-(size if isinstance(size, int) else max(size)) // stride) * stride
    classes = [plain_name(name) for _, name in sorted(model.names.items())]
    if (channels := model.yaml.get("channels", 3)) not in (1, 3):
        raise InputError(f"{path}: takes {channels} channels; give a model for colour or grey")
    spec = Spec(classes, "stretch", size, grey=channels == 1)
    if kind == "RTDETRDecoder":
        model.model[-1].export = True
        return Yolo(model.fuse(verbose=False), channels), spec
    if model.model[-1].cv2 is not None:
        model.end2end = False  # Stock prediction takes the head with NMS where there are both.
    head = model.model[-1] = Head(model.fuse(verbose=False).model[-1])
    spec = replace(spec, resize="letterbox", stride=stride, nms_iou=None if head.nms_free else 0.7)
    return Yolo(model, channels), spec
