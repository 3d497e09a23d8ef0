"""Objects as one table, whether labels or a model say that they are there."""

from typing import Any

import numpy as np
import pandas as pd

from mufora.evaluate.matching import counts_in_scope
from mufora.evaluate.rows import UNREADABLE, object_ids
from mufora.evaluate.run import Run
from mufora.evaluate.tables import BOX, XYZ
from mufora.evaluate.tracks import WORLD, linked
from mufora.frames import Array
from mufora.frames.classes import ClassNames
from mufora.frames.frame import RECORDED
from mufora.frames.rig import VEHICLE
from mufora.frames.transforms import BASE
from mufora.options import ScopeOptions
from mufora.sources.sequence import Sequence, Source

VIEW = ["sequence", "frame", "sensor"]
"""One sensor's part of a frame."""
_VIEW_COLUMNS = [*VIEW, "stamp_ns", "stamped"]
_OBJECT_COLUMNS = ["label", "object", *BOX, *XYZ, "range_m"]


def labelled(source: Source, names: ClassNames, scope: ScopeOptions) -> pd.DataFrame:
    """Return the targets of the scored cameras, each with its `track`."""
    views, rows = list[tuple[Any, ...]](), list[tuple[Any, ...]]()
    for sequence in source.sequences:
        for index in sequence.indices:
            frame, labels = sequence.frame_name(index), sequence.labels_at(index)[0]
            for camera in (name for name in sequence.scored if name in labels):
                own, stamp_ns = labels[camera], sequence.stamp_of(camera, index) or 0
                views.append((sequence.name, frame, camera, stamp_ns, sequence.stamped))
                placed = _base_from(sequence, camera, stamp_ns)
                numbers = np.column_stack([own.xyxy, own.nearest_xyz, own.range_m]).tolist()
                ids = object_ids(own, frame)
                rows += [
                    (*views[-1][:3], names.rename(own.label[i]), ids[i], *numbers[i])
                    for i in np.flatnonzero(counts_in_scope(own, placed, scope))
                ]
    objects = pd.DataFrame(rows, columns=[*VIEW, *_OBJECT_COLUMNS])
    return _with_tracks(objects, pd.DataFrame(views, columns=_VIEW_COLUMNS), source)


def labelled_in(run: Run, source: Source) -> pd.DataFrame:
    """Return the targets in a run, each once for all of its models and variants."""
    targets = run.keyed(run.labels[run.labels.counts > 0]).drop_duplicates([*VIEW, "object"])
    return _with_tracks(targets, run.frames, source)


def seen_in_clear(run: Run, source: Source) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return what a run's first model reported in the frames as recorded, and those frames."""
    first = {sequence.name: sequence.variant for sequence in source.sequences}
    frames = run.frames[run.frames.variant == run.frames.sequence.map(first).fillna(RECORDED)]
    frames = frames[frames.model.isin(frames.model[:1]) & (frames.status != UNREADABLE)]
    found = run.confident[run.confident.row.isin(frames.index)]
    return linked(_placed(found, frames, source)), frames


def _with_tracks(objects: pd.DataFrame, views: pd.DataFrame, source: Source) -> pd.DataFrame:
    """Labels without an id of their own are linked as detections are."""
    table = _placed(objects, views, source)
    pairs = zip(table.object, table.frame, strict=True)
    is_unnamed = np.array([name.startswith(f"{frame}#") for name, frame in pairs], bool)
    # In a set of unrelated images, an id may serve again for another object.
    track = table.object.where(table.stamped | is_unnamed, table.frame + "#" + table.object)
    loose = table[is_unnamed & table.stamped]
    return table.assign(track=track.mask(table.index.isin(loose.index), linked(loose).track))


def _placed(objects: pd.DataFrame, views: pd.DataFrame, source: Source) -> pd.DataFrame:
    """Add each one's place in time and in the world."""
    views = views[_VIEW_COLUMNS].drop_duplicates(VIEW).sort_values("stamp_ns", kind="stable")
    stream = views.groupby(["sequence", "sensor"]).stamp_ns
    views = views.assign(
        place=stream.cumcount(),
        places=stream.transform("size"),
        period_s=stream.transform(lambda stamps: stamps.diff().median()).astype(float) / 1e9,
    ).fillna({"period_s": 0})
    texts = dict.fromkeys(VIEW, str)
    table = objects[[*VIEW, *_OBJECT_COLUMNS]].astype(texts).merge(views.astype(texts))
    table = table.astype({"label": str, "object": str, "stamped": bool})
    xyz, posed = table[XYZ].to_numpy(float, copy=True), np.zeros(len(table), bool)
    sequences = {sequence.name: sequence for sequence in source.sequences}
    for (name, sensor, ns), rows in table.groupby(
        ["sequence", "sensor", "stamp_ns"]
    ).indices.items():
        if name in sequences and (pose := _world_from(sequences[name], sensor, ns)) is not None:
            xyz[rows], posed[rows] = xyz[rows] @ pose[:3, :3].T + pose[:3, 3], True
    return table.assign(**dict(zip(WORLD, xyz.T, strict=True)), posed=posed)


def _base_from(sequence: Sequence, sensor: str, stamp_ns: int) -> Array | None:
    if sensor == VEHICLE:
        return np.eye(4)
    return sequence.rig_at(stamp_ns).base_from_camera(sensor, stamp_ns, stamp_ns)


def _world_from(sequence: Sequence, sensor: str, stamp_ns: int) -> Array | None:
    transforms = sequence.rig_at(int(stamp_ns)).transforms
    if transforms.world is None:
        return None
    world_from_base = transforms.lookup(transforms.world, BASE, int(stamp_ns))
    base_from_sensor = _base_from(sequence, sensor, int(stamp_ns))
    if world_from_base is None or base_from_sensor is None:
        return None
    return np.asarray(world_from_base @ base_from_sensor)
