"""Ground truth with its own stamps and frame, as labels for each camera and for the vehicle."""

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

import numpy as np

from mufora.errors import InputError
from mufora.frames import Array, Detections, Lens
from mufora.frames.rig import VEHICLE, Rig
from mufora.frames.solids import Solid, all_round, labels_in_view
from mufora.frames.transforms import MAX_GAP_NS
from mufora.sources import pairing
from mufora.sources.pairing import NONE
from mufora.sources.sequence import Labels, Sequence
from mufora.sources.stream import Stream

BOX_TOLERANCE_NS = 20_000_000
SOLID_TOLERANCE_NS = 100_000_000
_MAX_SPEED_MS = 70.0
"""Faster than this, a repeated id is another object's."""


@dataclass(frozen=True)
class Scene:
    """The labelled objects of one moment."""

    frame_id: str
    solids: list[Solid]


def by_frame(camera: str, load: Callable[[int], Detections | None]) -> Labels:
    """For a dataset that labels one camera, frame by frame."""
    return Labels(lambda sequence, index, sensor: load(index) if sensor == camera else None)


def boxes_by_time(streams: Mapping[str, Stream[Detections]]) -> Labels:
    """Boxes in each camera's images. They also serve other forms of the same picture."""

    def load(sequence: Sequence, index: int, sensor: str) -> Detections | None:
        rig = sequence.rig(index)
        original = rig.camera(sensor).copy_of or sensor
        forms = [name for name in streams if original in (name, rig.camera(name).copy_of)]
        for labelled in sorted(forms, key=lambda name: name != sensor)[:1]:
            stream = streams[labelled]
            position = _positions(sequence, sensor, stream, BOX_TOLERANCE_NS)[index]
            if position == NONE:
                return None
            labels = stream.load(int(position))
            if labelled == sensor:
                return labels
            return _seen_through(labels, rig.camera(labelled).lens, rig.camera(sensor).lens)
        return None

    return Labels(load)


def solids_by_time(stream: Stream[Scene]) -> Labels:
    """Objects in 3D. Each sensor gets them as they stand at its own stamp."""
    scenes = replace(stream, load=lru_cache(maxsize=8)(stream.load))

    def load(sequence: Sequence, index: int, sensor: str) -> Detections | None:
        position = int(_positions(sequence, sensor, stream, SOLID_TOLERANCE_NS)[index])
        rig, stamp_ns = sequence.rig(index), sequence.stamp_of(sensor, index)
        if position == NONE or stamp_ns is None:
            return None
        if sensor == VEHICLE:
            return all_round(_at(scenes, position, rig, stamp_ns))
        lens = rig.camera(sensor).lens
        base_from_camera = rig.base_from_camera(sensor, stamp_ns, stamp_ns)
        if lens is None or base_from_camera is None:
            if sensor not in sequence.scored:
                return None
            raise InputError(f"camera {sensor} is not calibrated, so labels in 3D cannot serve it")
        camera_from_base = np.linalg.inv(base_from_camera)
        solids = _at(scenes, position, rig, stamp_ns)
        return labels_in_view((solid.moved(camera_from_base) for solid in solids), lens)

    return Labels(load, all_round=True)


def require_overlap(sequence: Sequence, stamps_ns: Array, origin: str) -> None:
    tolerance_ns = SOLID_TOLERANCE_NS + pairing.LIDAR_TOLERANCE_NS
    if (pairing.nearest(sequence.stamps_ns, stamps_ns, tolerance_ns) == NONE).all():
        raise InputError(f"--labels {origin}: its stamps match no frame of {sequence.name}")


def _positions(sequence: Sequence, sensor: str, stream: Stream[Any], tolerance_ns: int) -> Array:
    """Return the label message of each frame. One serves only one of a faster sensor's frames."""
    key = sensor, id(stream)
    if key not in sequence.memo:
        stamps_ns = sequence.moments(sensor)
        own_ns = stamps_ns[stamps_ns > 0]
        sparse = pairing.period_ns(stream.stamps_ns, 2**62) > 1.5 * pairing.period_ns(own_ns, 0)
        pair = pairing.one_to_one if sparse else pairing.nearest
        positions = np.full(len(stamps_ns), NONE)
        positions[stamps_ns > 0] = pair(stream.stamps_ns, own_ns, tolerance_ns)
        sequence.memo[key] = positions
    return sequence.memo[key]


def _at(scenes: Stream[Scene], position: int, rig: Rig, stamp_ns: int) -> list[Solid]:
    """Return a scene in `base_link` at another time, with each object moved on along its track."""

    def in_base(place: int) -> list[Solid] | None:
        scene = scenes.load(place)
        base_from_scene = rig.base_from(scene.frame_id, int(scenes.stamps_ns[place]), stamp_ns)
        return None if base_from_scene is None else [s.moved(base_from_scene) for s in scene.solids]

    solids = in_base(position)
    if solids is None:
        frame_id = scenes.load(position).frame_id
        raise InputError(f"some labels are left out, as no transform places {frame_id!r} in time")
    own_ns = int(scenes.stamps_ns[position])
    step = 1 if stamp_ns > own_ns else -1
    waiting = {s.id: i for i, s in enumerate(solids) if s.id and stamp_ns != own_ns}
    for neighbour in (position + step, position - step):
        if not waiting or not 0 <= neighbour < len(scenes.stamps_ns):
            continue
        apart_ns = int(scenes.stamps_ns[neighbour]) - own_ns
        for other in (in_base(neighbour) or ()) if 0 < abs(apart_ns) <= MAX_GAP_NS else ():
            if other.id in waiting and _is_same(solids[waiting[other.id]], other, apart_ns):
                solid = solids[place := waiting.pop(other.id)]
                pose = solid.pose.copy()
                pose[:3, 3] += (other.pose[:3, 3] - pose[:3, 3]) * (stamp_ns - own_ns) / apart_ns
                solids[place] = replace(solid, pose=pose)
    return solids


def _is_same(one: Solid, other: Solid, apart_ns: int) -> bool:
    moved_m = np.linalg.norm(one.pose[:3, 3] - other.pose[:3, 3])
    alike = one.label == other.label and np.allclose(one.size_m, other.size_m, rtol=0.2)
    return bool(alike and moved_m < _MAX_SPEED_MS * abs(apart_ns) / 1e9)


def distinct_ids(ids: list[str]) -> list[str]:
    """An id that several objects of one moment share identifies none."""
    counts = Counter(ids)
    return [name if counts[name] == 1 else "" for name in ids]


def _seen_through(labels: Detections, lens: Lens | None, other: Lens | None) -> Detections | None:
    """Move boxes into another form of the same picture, by the middles of their sides."""
    if lens == other:
        return labels
    if lens is None or other is None:
        return None
    x1, y1, x2, y2 = labels.xyxy.T - 0.5
    middle_x, middle_y = (x1 + x2) / 2, (y1 + y2) / 2
    rays = lens.rays(np.array([x1, middle_x, x2, middle_x]), np.array([middle_y, y1, middle_y, y2]))
    u, v = (values.reshape(4, -1) + 0.5 for values in other.project(rays.reshape(3, -1)))
    xyxy = np.column_stack([u[0], v[1], u[2], v[3]]).clip(0, other.size * 2)
    return replace(labels, xyxy=xyxy)[np.flatnonzero((xyxy[:, 2:] > xyxy[:, :2]).all(axis=1))]
