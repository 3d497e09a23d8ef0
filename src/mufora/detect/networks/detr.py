"""DETR from transformers, without the padding masks that a batch of equal images does not need."""

from pathlib import Path
from typing import Any

import torch

from mufora.detect.networks.hugging_face import classes_of, load_model
from mufora.detect.spec import Spec
from mufora.files import read_json


class Detr(torch.nn.Module):
    mean: torch.Tensor
    std: torch.Tensor

    def __init__(self, model: Any, mean: list[float], std: list[float]) -> None:
        super().__init__()
        self.model, self.backbone = model, model.model.backbone.model
        _fold_batch_norms(self.backbone)
        self.register_buffer("mean", 255 * torch.tensor(mean).view(1, 3, 1, 1))
        self.register_buffer("std", 255 * torch.tensor(std).view(1, 3, 1, 1))

    def lower_precision(self) -> None:
        self.model.half()

    def forward(self, rgb: torch.Tensor) -> torch.Tensor:
        core = self.model.model
        maps = self.backbone(((rgb - self.mean) / self.std).to(core.input_projection.weight.dtype))
        features = getattr(maps, "feature_maps", maps)[-1]
        everywhere = torch.ones_like(features[:1, 0], dtype=torch.bool)
        position = core.position_embedding(features.shape, rgb.device, torch.float32, everywhere)
        position = position.flatten(2).transpose(1, 2).to(features.dtype)
        # The 1 x 1 projection as a product, which leaves the tokens in the order that layers read.
        weight, bias = core.input_projection.weight.flatten(1), core.input_projection.bias
        memory = torch.nn.functional.linear(
            features.permute(0, 2, 3, 1).flatten(1, 2), weight, bias
        )
        for layer in core.encoder.layers:
            memory = layer(memory, None, spatial_position_embeddings=position)
        queries = core.query_position_embeddings.weight[None]
        state = torch.zeros_like(memory[:, :1] + queries)
        for layer in core.decoder.layers:
            state = layer(state, None, position, queries, encoder_hidden_states=memory)
        state = core.decoder.layernorm(state)
        # The last class is "no object", which takes part in the softmax.
        chances = self.model.class_labels_classifier(state).float().softmax(-1)[..., :-1]
        score, index = chances.max(-1, keepdim=True)
        x, y, w, h = self.model.bbox_predictor(state).float().sigmoid().split(1, -1)
        rows, columns = rgb.shape[2:]
        box = [(x - w / 2) * columns, (y - h / 2) * rows, (x + w / 2) * columns, (y + h / 2) * rows]
        return torch.cat([*box, score, index.float()], -1).transpose(1, 2)


def _fold_batch_norms(module: torch.nn.Module) -> None:
    previous = None
    for name, child in list(module.named_children()):
        if hasattr(child, "running_var") and isinstance(previous, torch.nn.Conv2d):
            norm: Any = child
            previous.weight, previous.bias = torch.nn.utils.fuse_conv_bn_weights(
                previous.weight,
                previous.bias,
                norm.running_mean,
                norm.running_var,
                1e-5,
                norm.weight,
                norm.bias,
            )
            setattr(module, name, torch.nn.Identity())
        _fold_batch_norms(child)
        previous = child


def load(path: Path) -> tuple[torch.nn.Module, Spec]:
    model, settings = load_model(path), read_json(path / "preprocessor_config.json")
    size = settings["size"]
    spec = Spec(classes_of(model.config), "shortest", size["shortest_edge"], size["longest_edge"])
    return Detr(model, settings["image_mean"], settings["image_std"]), spec
