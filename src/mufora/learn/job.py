"""What a fine-tuning is to do."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mufora.detect.weights import Weights

_LEARNING_RATES = {"yolo": 1e-4, "detr": 1e-5, "rcnn": 5e-5}


@dataclass(frozen=True)
class Schedule:
    epochs: int
    batch: int
    size: int
    """Of the network's input; 0 keeps the model's own."""
    learning_rate: float
    """0 takes the family's."""


@dataclass(frozen=True)
class Job:
    weights: Weights
    folder: Path
    records: list[dict[str, Any]]
    classes: list[str]
    schedule: Schedule
    device: str
    seed: int

    @property
    def learning_rate(self) -> float:
        return self.schedule.learning_rate or _LEARNING_RATES[self.weights.family]
