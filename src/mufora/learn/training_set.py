"""A labelled source, split by scene and mixed with synthetic weather, as files on disk."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from mufora.errors import InputError
from mufora.files import atomic, read_json
from mufora.frames import Array, Detections, Image
from mufora.frames.classes import ClassNames
from mufora.options import Options
from mufora.pipeline.stages import Stages
from mufora.pipeline.variants import Variant, weathers
from mufora.progress import Progress, warn
from mufora.sources.sequence import Sequence, Source

SAME_SCENE_CORRELATION = 0.85
_GREY = 114


@dataclass(frozen=True)
class Mix:
    holdout: float
    """The share of scenes kept for validation."""
    share: float
    """The share of frames that get weather."""
    replace: bool
    """Whether such a frame takes the clear one's place."""


def scenes(items: list[tuple[Sequence, int]]) -> Array:
    """Number the scenes: a recording, one static set-up in any weather, or look-alike images."""
    keys: dict[object, int] = {}
    links, loose = [], {}
    for position, (sequence, index) in enumerate(items):
        if sequence.stamped:
            links.append(
                (
                    position,
                    keys.setdefault(sequence.conditions.distance_m or sequence.name, position),
                )
            )
        elif view := next(iter(sequence.frame(index, only_images=True).views.values()), None):
            small = (
                cv2.resize(view.image, (24, 12), interpolation=cv2.INTER_AREA)
                .astype(np.float32)
                .ravel()
            )
            loose[position] = (small - small.mean()) / max(
                float(small.std()) * small.size**0.5, 1e-6
            )
    positions, looks = np.array(list(loose), int), np.array(list(loose.values()))
    for position, look in loose.items():
        links += [(position, other) for other in positions[looks @ look > SAME_SCENE_CORRELATION]]
    rows, columns = np.array(links, int).reshape(-1, 2).T
    return np.asarray(
        connected_components(coo_array((np.ones(len(rows)), (rows, columns)), (len(items),) * 2))[1]
    )


def write_training_set(
    source: Source, options: Options, mix: Mix, classes: list[str], folder: Path
) -> list[dict[str, Any]]:
    """Write images and YOLO label files, unless they are there. Return a record per image."""
    if not folder.exists():
        items = [
            (s, i)
            for s in source.sequences
            if s.labels and not s.labels.are_regions
            for i in s.indices
        ]
        if not items:
            raise InputError(f"{source.name}: has no labels; give hall, KITTI, COCO or VOC data")
        scene, rng = scenes(items), np.random.default_rng(options.weather.seed)
        count = int(scene.max()) + 1
        if count < 2:
            raise InputError(
                f"{source.name}: shows one scene, so none is left to validate on; add another"
            )
        held = np.isin(
            scene, rng.permutation(count)[: int(np.clip(round(mix.holdout * count), 1, count - 1))]
        )
        with atomic(folder) as partial:
            records = _write(items, held, options, mix, classes, partial, rng)
            (partial / "images.json").write_text(json.dumps(records))
    return list(read_json(folder / "images.json"))


def _write(
    items: list[tuple[Sequence, int]],
    held: Array,
    options: Options,
    mix: Mix,
    classes: list[str],
    folder: Path,
    rng: np.random.Generator,
) -> list[dict[str, Any]]:
    stages, added = Stages.of(options), weathers(options.weather)
    turn = rng.permutation(len(items))
    records: list[dict[str, Any]] = []
    unknown, names = set[str](), ClassNames(options.source.truth.class_names)
    with Progress(len(items)) as progress:
        for position, (sequence, index) in enumerate(items):
            chosen = [Variant()]
            if added and turn[position] < round(mix.share * len(items)):
                chosen = [*chosen[mix.replace :], added[turn[position] % len(added)]]
            frames = stages.apply(sequence.frame(index), chosen, sequence)
            for frame, camera in [(own, name) for own in frames for name in own.scored]:
                if camera not in frame.views or camera not in frame.labels:
                    continue
                view, labels = frame.views[camera], frame.labels[camera].renamed(names.rename)
                real = labels[labels.score > 0]
                unknown |= set(real.label) - set(classes)
                real, size = real[np.isin(real.label, classes)], np.tile(view.size, 2)
                xyxy = real.xyxy.clip(0, size)
                sound = (xyxy[:, 2:] - xyxy[:, :2] >= 1).all(axis=1)
                xyxy, ids = xyxy[sound], [classes.index(name) for name in real.label[sound]]
                split, name = "val" if held[position] else "train", f"{len(records):06d}"
                centred = (
                    np.hstack([(xyxy[:, :2] + xyxy[:, 2:]) / 2, xyxy[:, 2:] - xyxy[:, :2]]) / size
                )
                for kind in ("images", "labels"):
                    (folder / kind / split).mkdir(parents=True, exist_ok=True)
                file = f"images/{split}/{name}.png"
                (folder / file).write_bytes(
                    cv2.imencode(".png", _masked(view.image, labels))[1].tobytes()
                )
                lines = (
                    " ".join(map(str, [i, *box])) + "\n"
                    for i, box in zip(ids, centred.tolist(), strict=True)
                )
                (folder / f"labels/{split}/{name}.txt").write_text("".join(lines))
                origin = {"sequence": frame.sequence, "frame": frame.name, "variant": frame.variant}
                records.append(
                    {"file": file, "split": split, **origin, "xyxy": xyxy.tolist(), "classes": ids}
                )
            progress.step()
    if not any(record["classes"] for record in records if record["split"] == "train"):
        raise InputError(
            f"{options.source.source}: the model knows no label's class; --class-names renames"
        )
    if unknown:
        warn([f"labels left out, as the model has no such class: {', '.join(sorted(unknown))}"])
    return records


def _masked(original: Image, labels: Detections) -> Image:
    """Grey out the regions to ignore: these trainers would learn them as background."""
    image = original.copy()
    for index in np.argsort(labels.score, kind="stable"):
        x1, y1, x2, y2 = np.rint(labels.xyxy[index]).astype(int).clip(0)
        image[y1:y2, x1:x2] = original[y1:y2, x1:x2] if labels.score[index] else _GREY
    return image
