"""Writes any source as a bag or as a COCO set."""

import json
import re
from collections import Counter
from dataclasses import asdict
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from mufora.errors import InputError
from mufora.files import atomic, require_new
from mufora.frames import Detections, Frame
from mufora.frames.classes import COCO91
from mufora.frames.detections import ANY_CLASS
from mufora.messages import topics
from mufora.messages.ticket import write_ticket
from mufora.pipeline.stages import Stages, ahead
from mufora.pipeline.variants import variants
from mufora.playback.bag_writer import write_bag
from mufora.playback.profile import load_profile
from mufora.playback.script import Script
from mufora.progress import Progress
from mufora.settings import Settings
from mufora.sources.sequence import Sequence, Source


def to_bag(source: Source, settings: Settings, path: Path, storage: str) -> list[str]:
    """Return the problems met on the way."""
    script, problems = Script(source, settings, [load_profile(settings.profile)]), list[str]()
    with write_bag(path, storage) as bag, Progress(len(script.timeline)) as progress:
        for step in script.steps(script.timeline.cues()):
            problems += step.ticket.frame.problems
            conditions = script.topics[topics.CONDITIONS]
            bag.write(
                topics.CONDITIONS, conditions, step.ticket.stamp_ns, write_ticket(step.ticket)
            )
            for message in step.messages:
                if raw := message.serialized(problems):
                    bag.write(message.topic, script.topics[message.topic], message.stamp_ns, raw)
            progress.step()
    return problems


def to_coco(source: Source, settings: Settings, path: Path) -> list[str]:
    require_new(path)
    stages, chosen, problems = Stages(settings), variants(settings), list[str]()
    items = [(sequence, index) for sequence in source.sequences for index in sequence.indices]
    repeats = Counter(sequence.frame_name(index) for sequence, index in items)
    images: list[dict[str, Any]] = []
    labelled: list[tuple[int, Detections]] = []

    def encode(item: tuple[Sequence, int]) -> list[tuple[Frame, Any]]:
        sequence, index = item
        frames = stages.apply(sequence.frame(index), chosen, sequence.progress(index))
        return [(f, None if f.left is None else cv2.imencode(".png", f.left)[1]) for f in frames]

    with atomic(path) as folder, Progress(len(items)) as progress:
        (folder / "images").mkdir(parents=True)
        for encoded in ahead(encode, items, 2, 4):
            for frame, png in encoded:
                problems += frame.problems
                if frame.size is None:
                    continue
                words = [frame.sequence] * (repeats[frame.name] > 1) + [frame.name]
                name = re.sub(
                    r"[/\\\0]", "_", "_".join(words + [frame.variant] * (len(chosen) > 1))
                )
                with (folder / "images" / f"{name}.png").open("xb") as file:
                    file.write(png)
                size = dict(zip(("width", "height"), frame.size, strict=True))
                images.append(
                    {
                        "id": len(images) + 1,
                        "file_name": f"{name}.png",
                        **size,
                        "conditions": asdict(frame.conditions),
                    }
                )
                if frame.labels is not None and not frame.labels_are_regions:
                    labelled.append((len(images), frame.labels))
                else:
                    images[-1]["unlabelled"] = True
            progress.step()
        if not images:
            raise InputError(f"{source.name}: has no readable image; convert it to a bag instead")
        (folder / "annotations.json").write_text(
            json.dumps({"images": images, **_annotations(labelled)})
        )
    return problems


def _annotations(labelled: list[tuple[int, Detections]]) -> dict[str, Any]:
    if not labelled:
        return {"categories": []}
    names = sorted({label for _, labels in labelled for label in labels.label} - {ANY_CLASS})
    ids = {
        name: COCO91.index(name) if name in COCO91[1:] else 100 + i for i, name in enumerate(names)
    }
    notes: list[dict[str, Any]] = []
    for image_id, labels in labelled:
        for (x1, y1, x2, y2), score, label, nearest in zip(
            labels.xyxy.tolist(), labels.score, labels.label, labels.nearest_xyz, strict=True
        ):
            for name in names if label == ANY_CLASS else [label]:
                box = {
                    "bbox": [x1, y1, x2 - x1, y2 - y1],
                    "area": (x2 - x1) * (y2 - y1),
                    "iscrowd": int(not score),
                }
                place = {"nearest_xyz": nearest.tolist()} if np.isfinite(nearest).all() else {}
                notes.append(
                    {
                        "id": len(notes) + 1,
                        "image_id": image_id,
                        "category_id": ids[name],
                        **box,
                        **place,
                    }
                )
    return {"annotations": notes, "categories": [{"id": ids[name], "name": name} for name in names]}
