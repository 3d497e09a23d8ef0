"""The `boxes`, `scores` and `labels` of torchvision and transformers, as a network's output."""

from collections.abc import Mapping, Sequence

import torch
from torch.nn import functional


def as_rows(batch: Sequence[Mapping[str, torch.Tensor]]) -> torch.Tensor:
    rows = [
        torch.cat([found["boxes"], found["scores"][:, None], found["labels"][:, None].float()], 1)
        for found in batch
    ]
    if len(rows) == 1:  # Tracing would fix the length below.
        return rows[0].transpose(0, 1)[None]
    most = max(map(len, rows))
    return torch.stack([functional.pad(found.T, (0, most - len(found))) for found in rows])
