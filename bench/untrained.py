"""Writes a YOLO of any size with random weights: for timing where the real ones cannot be had."""

import sys

import torch

from mufora.detect import offline
from mufora.frames.classes import COCO80

if __name__ == "__main__":
    name, path = sys.argv[1:]
    model = offline.ultralytics().YOLO(f"{name}.yaml").model
    model.names = dict(enumerate(COCO80))
    torch.save({"model": model, "train_args": {}}, path)
