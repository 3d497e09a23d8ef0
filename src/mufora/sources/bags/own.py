"""A bag that mufora wrote gives back its sequences, names, conditions and labels."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial
from itertools import pairwise

import numpy as np

from mufora.errors import InputError
from mufora.frames import Detections
from mufora.frames.rig import VEHICLE
from mufora.messages import topics
from mufora.messages.detections import read_detections
from mufora.messages.frame_info import FrameInfo, read_frame_info
from mufora.sources import labels
from mufora.sources.bags.index import BagTopic
from mufora.sources.bags.stretch import FOREVER_NS, Stretch
from mufora.sources.cameras import usual_cameras
from mufora.sources.pairing import NONE, nearest
from mufora.sources.sequence import Labels, Sequence

_FORMAT_1_NAMES = {
    "/zed/zed_node/left/image_rect_color": "left",
    "/zed/zed_node/right/image_rect_color": "right",
    **{f"/qb2_{unit}/point_cloud": f"lidar{unit}" for unit in range(8)},
}


def read_infos(topic: BagTopic, problems: list[str]) -> list[FrameInfo]:
    infos = []
    for index in range(len(topic)):
        try:
            infos.append(read_frame_info(topic.raw(index)))
        except (InputError, KeyError, ValueError, IndexError, TypeError):
            problems.append(f"message {index} of {topic.name} is damaged")
    if gaps := sum(b.stamp_ns > a.until_ns and not b.first for a, b in pairwise(infos)):
        problems.append(f"frames are left out in {gaps} places, where {topic.name} lacks messages")
    return infos


def sensor_names(infos: list[FrameInfo]) -> dict[str, str]:
    """Return the name of each sensor by its topic."""
    if infos and infos[0].format == 1:
        return _FORMAT_1_NAMES
    return {part.topic: name for info in infos for name, part in info.inputs.items()}


def stretches(infos: list[FrameInfo], whole: Stretch) -> Iterator[tuple[Stretch, list[FrameInfo]]]:
    starts = [i for i, info in enumerate(infos) if not i or info.begins_after(infos[i - 1])]
    for start, stop in pairwise([*starts, len(infos)]):
        first = infos[start]
        since_ns = infos[start - 1].until_ns if start else -FOREVER_NS
        until_ns = infos[stop - 1].until_ns if stop < len(infos) else FOREVER_NS
        shift_ns = first.stamp_ns - first.frame.stamp_ns
        yield Stretch(whole.times, since_ns, until_ns, shift_ns), infos[start:stop]


def restored(
    sequence: Sequence, infos: list[FrameInfo], stretch: Stretch, bag: Mapping[str, BagTopic]
) -> Sequence:
    """Give a stretch that was read as any bag's what its frame infos say."""
    first, frames = infos[0], [info.frame for info in infos]
    named = {name for info in infos for name in info.inputs} & sequence.clouds.keys()
    sequence = replace(
        sequence,
        name=first.frame.sequence,
        conditions=first.frame.conditions,
        names=[frame.name for frame in frames],
        frame_conditions=[frame.conditions for frame in frames],
        stamped=first.frame.stamped,
        variant=first.frame.variant,
        cloud_copies=frozenset(sequence.clouds.keys() - named if named else ()),
    )
    if first.format == 1:
        return _from_format_1(sequence, first, stretch, bag)
    pairs = {}
    for name in {name for info in infos for name in info.inputs} & {*sequence.images, *named}:
        stamps_ns = [info.inputs[name].stamp_ns if name in info.inputs else NONE for info in infos]
        wanted_ns = np.array(stamps_ns) - stretch.shift_ns
        pairs[name] = nearest(sequence.stream(name).stamps_ns, wanted_ns, 0)
    truth = Labels(
        lambda _, index, sensor: _uncounted(frames[index].labels.get(sensor)),
        all_round=any(VEHICLE in frame.labels for frame in frames),
        are_regions=first.frame.labels_are_regions,
    )
    return replace(
        sequence,
        scored=tuple(name for name in first.cameras if name in sequence.images),
        labels=truth if any(frame.labels for frame in frames) else None,
        stated_pairs=pairs,
        by_scans=all(info.vehicle_ns == info.stamp_ns for info in infos),
    )


def _uncounted(labels: Detections | None) -> Detections | None:
    """The LiDAR's points on a label depend on the weather that is added next."""
    return labels and replace(labels, lidar_points=np.full(len(labels), np.nan))


def _from_format_1(
    sequence: Sequence, first: FrameInfo, stretch: Stretch, bag: Mapping[str, BagTopic]
) -> Sequence:
    """It scored one camera, and kept that one's labels on a topic of their own."""
    scored = ("left",) if "left" in sequence.images else usual_cameras(sequence)[:1]
    topic, truth = bag.get(topics.LABELS), None
    if scored and topic and len(stretch.indices(topic)):
        read = partial(topic.read, convert=partial(read_detections, placed=True))
        truth = labels.boxes_by_time({scored[0]: stretch.stream(topic, read)})
        truth = replace(truth, are_regions=first.frame.labels_are_regions)
    return replace(sequence, scored=scored, labels=truth)
