"""torchvision's Faster R-CNN with a ResNet-50 FPN, which resizes and suppresses for itself."""

from argparse import Namespace
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torchvision.models.detection import FasterRCNN, fasterrcnn_resnet50_fpn_v2
from torchvision.models.detection.backbone_utils import resnet_fpn_backbone
from torchvision.ops import FrozenBatchNorm2d

from mufora.detect.networks.rows import as_rows
from mufora.detect.spec import Spec
from mufora.errors import InputError
from mufora.frames.classes import COCO91

_CLASSIFIER = "roi_heads.box_predictor.cls_score.weight"
_ONLY_IN_V2 = "backbone.fpn.inner_blocks.0.1.weight"
_ONLY_IF_NORMS_LEARNED = "backbone.body.bn1.num_batches_tracked"


class Rcnn(torch.nn.Module):
    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model

    def forward(self, rgb: torch.Tensor) -> torch.Tensor:
        return as_rows(self.model([rgb[i] / 255 for i in range(len(rgb))]))


def build(size: int = 800, classes: int = len(COCO91), v2: bool = False, eps: float = 0.0) -> Any:
    """`size` is the short side to which images are scaled. COCO's weights need an `eps` of 0."""
    settings = {"min_size": size, "max_size": size * 1333 // 800, "box_score_thresh": 0.001}
    if v2:
        return fasterrcnn_resnet50_fpn_v2(num_classes=classes, **settings)
    norm = partial(FrozenBatchNorm2d, eps=eps)
    backbone = resnet_fpn_backbone(backbone_name="resnet50", weights=None, norm_layer=norm)
    return FasterRCNN(backbone, classes, **settings)


def restore(path: Path, size: int = 0) -> Any:
    """Read torchvision's state dict, to which `mufora finetune` adds its `size`."""
    with torch.serialization.safe_globals([Namespace]):  # torchvision's trainer saves one.
        state = _state_in(torch.load(path, "cpu", weights_only=True))
    if "backbone.body.layer4.2.conv3.weight" not in state:
        raise InputError(
            f"{path}: not a Faster R-CNN with a ResNet-50; run other models as module:function"
        )
    stored = int(state.pop("size", 800))
    eps = 1e-5 if _ONLY_IF_NORMS_LEARNED in state else 0.0
    model = build(size or stored, len(state[_CLASSIFIER]), _ONLY_IN_V2 in state, eps)
    model.load_state_dict(state)
    return model


def _state_in(checkpoint: dict[str, Any]) -> dict[str, Any]:
    """Trainers put it under a key, and wrappers put a word before each name."""
    for state in (checkpoint, *checkpoint.values()):
        for name in state if isinstance(state, dict) else ():
            if str(name).endswith(_CLASSIFIER):
                prefix = name.removesuffix(_CLASSIFIER)
                return {key.removeprefix(prefix): value for key, value in state.items()}
    return {}


def load(path: Path) -> tuple[torch.nn.Module, Spec]:
    model = restore(path)
    count = model.roi_heads.box_predictor.cls_score.out_features
    classes = [name or "unknown" for name in COCO91]
    if count != len(COCO91):  # A state dict holds no names.
        classes = ["background", *map(str, range(1, count))]
    return Rcnn(model), Spec(classes, "none")
