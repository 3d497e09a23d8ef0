"""torchvision's Faster R-CNN with a ResNet-50 FPN, which resizes and suppresses for itself."""

from pathlib import Path
from typing import Any

import torch
from torch.nn import functional
from torchvision.models.detection import FasterRCNN
from torchvision.models.detection.backbone_utils import resnet_fpn_backbone
from torchvision.ops import FrozenBatchNorm2d

from mufora.detect.spec import Spec
from mufora.frames.classes import COCO91


class Rcnn(torch.nn.Module):
    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model

    def forward(self, rgb: torch.Tensor) -> torch.Tensor:
        rows = [
            torch.cat(
                [found["boxes"], found["scores"][:, None], found["labels"][:, None].float()], 1
            )
            for found in self.model([rgb[i] / 255 for i in range(len(rgb))])
        ]
        if len(rows) == 1:
            return rows[0].transpose(0, 1)[None]
        most = max(map(len, rows))
        return torch.stack([functional.pad(found.T, (0, most - len(found))) for found in rows])


def build(size: int = 800) -> Any:
    """`size` is the short side to which images are scaled."""

    def norm(channels: int) -> Any:
        return FrozenBatchNorm2d(channels, eps=0.0)  # As the COCO weights were trained.

    backbone = resnet_fpn_backbone(backbone_name="resnet50", weights=None, norm_layer=norm)
    return FasterRCNN(
        backbone, len(COCO91), min_size=size, max_size=size * 1333 // 800, box_score_thresh=0.001
    )


def restore(path: Path, size: int = 0) -> Any:
    """Read torchvision's state dict, to which `mufora finetune` adds its `size`."""
    state = torch.load(path, "cpu", weights_only=True)
    stored = int(state.pop("size", 800))
    model = build(size or stored)
    model.load_state_dict(state)
    return model


def load(path: Path) -> tuple[torch.nn.Module, Spec]:
    return Rcnn(restore(path)), Spec([name or "unknown" for name in COCO91], "none")
