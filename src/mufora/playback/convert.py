"""Writes any source as a bag or as a COCO set."""

import json
import re
from collections import Counter
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from mufora.cores import threads
from mufora.errors import InputError
from mufora.files import atomic, require_new
from mufora.frames import Detections, Frame
from mufora.frames.classes import COCO91
from mufora.frames.detections import ANY_CLASS
from mufora.messages import topics
from mufora.messages.frame_info import write_frame_info
from mufora.messages.results import is_result_type
from mufora.options import Options
from mufora.pipeline.ahead import ahead
from mufora.pipeline.stages import Stages
from mufora.pipeline.variants import variants
from mufora.playback.bag_writer import write_bag
from mufora.playback.playlist import Playlist
from mufora.playback.profile import load_profile
from mufora.progress import Progress
from mufora.sources.sequence import Sequence, Source


def to_bag(source: Source, options: Options, path: Path, storage: str) -> list[str]:
    """Return the problems met on the way, and what was left out."""
    profile = options.player.profile
    profiles = [] if source.kind == "bag" and profile == "auto" else [load_profile(profile)]
    playlist, problems = Playlist(source, options, profiles), list[str]()
    playlist.counts_points = True  # For nodes that get the bag from another player.
    kinds, notes = playlist.topics, tuple(note.rstrip(".") for note in playlist.weather_notes())
    with write_bag(path, storage) as bag, Progress(len(playlist.timeline)) as progress:
        for step in playlist.steps(playlist.timeline.slots()):
            frame = step.info.frame
            problems += frame.problems
            # So that a later run on the bag knows too.
            info = replace(step.info, frame=replace(frame, problems=(*frame.problems, *notes)))
            bag.write(
                topics.CONDITIONS, kinds[topics.CONDITIONS], info.stamp_ns, write_frame_info(info)
            )
            for message in step.messages:
                if raw := message.serialized(problems):
                    bag.write(message.topic, kinds[message.topic], message.stamp_ns, raw)
            progress.step()
    results = (t.name for t in source.topics or () if is_result_type(t.type))
    if dropped := [name for name in results if name not in kinds and "/mufora/" not in name]:
        problems.append(f"results are left out, unless --labels names them: {', '.join(dropped)}")
    return [*notes, *(problem for problem in problems if problem not in source.problems)]


def to_coco(source: Source, options: Options, path: Path) -> list[str]:
    require_new(path)
    stages, chosen, problems = Stages.of(options), variants(options), list[str]()
    items = [(sequence, index) for sequence in source.sequences for index in sequence.indices]
    repeats = Counter(sequence.frame_name(index) for sequence, index in items)
    several_cameras = any(len(sequence.scored) > 1 for sequence in source.sequences)
    images: list[dict[str, Any]] = []
    labelled: list[tuple[int, Detections]] = []

    def encode(item: tuple[Sequence, int]) -> list[tuple[Frame, dict[str, Any]]]:
        frames = stages.apply(item[0].frame(item[1]), chosen, item[0])
        return [
            (f, {n: cv2.imencode(".png", f.views[n].image)[1] for n in f.scored if n in f.views})
            for f in frames
        ]

    def file_name(frame: Frame, camera: str) -> str:
        parts = [
            frame.sequence if repeats[frame.name] > 1 else "",
            frame.name,
            camera if several_cameras else "",
            frame.variant if len(chosen) > 1 else "",
        ]
        return re.sub(r"[/\\\0]", "_", "_".join(filter(None, parts))) + ".png"

    with atomic(path) as folder, Progress(len(items)) as progress:
        (folder / "images").mkdir(parents=True)
        for encoded in ahead(encode, items, threads(), 2 * threads()):
            for frame, pngs in encoded:
                problems += frame.problems
                for camera, png in pngs.items():
                    name, (width, height) = file_name(frame, camera), frame.views[camera].size
                    with (folder / "images" / name).open("xb") as file:
                        file.write(png)
                    image = {
                        "id": len(images) + 1,
                        "file_name": name,
                        "width": width,
                        "height": height,
                    }
                    images.append(image | {"conditions": asdict(frame.conditions)})
                    if camera in frame.labels and not frame.labels_are_regions:
                        labelled.append((len(images), frame.labels[camera]))
                    else:
                        images[-1]["unlabelled"] = True
            progress.step()
        if not images:
            raise InputError(f"{source.name}: has no readable image; convert it to a bag instead")
        (folder / "annotations.json").write_text(
            json.dumps({"images": images, **_annotations(labelled)})
        )
    return [problem for problem in problems if problem not in source.problems]


def _annotations(labelled: list[tuple[int, Detections]]) -> dict[str, Any]:
    if not labelled:
        return {"categories": []}
    names = sorted({label for _, labels in labelled for label in labels.label} - {ANY_CLASS})
    ids = {
        name: COCO91.index(name) if name in COCO91[1:] else 100 + i for i, name in enumerate(names)
    }
    notes: list[dict[str, Any]] = []
    for image_id, labels in labelled:
        for i, (x1, y1, x2, y2) in enumerate(labels.xyxy.tolist()):
            note = {
                "image_id": image_id,
                "bbox": [x1, y1, x2 - x1, y2 - y1],
                "area": (x2 - x1) * (y2 - y1),
                "iscrowd": int(not labels.score[i]),
            }
            if np.isfinite(labels.range_m[i]):
                note["nearest_xyz"] = labels.nearest_xyz[i].tolist()
            if labels.id[i]:
                note["track_id"] = labels.id[i]
            for name in names if labels.label[i] == ANY_CLASS else [labels.label[i]]:
                notes.append({"id": len(notes) + 1, "category_id": ids[name], **note})
    return {"annotations": notes, "categories": [{"id": ids[name], "name": name} for name in names]}
