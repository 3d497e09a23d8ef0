"""`--labels TOPIC`: ground truth that was recorded in the bag."""

from collections import defaultdict
from dataclasses import replace
from functools import partial

import numpy as np

from mufora.errors import InputError
from mufora.frames import Array, Detections
from mufora.frames.classes import ClassNames
from mufora.frames.transforms import BASE
from mufora.messages import cdr
from mufora.messages.results import Objects, read_objects, result_type
from mufora.sources import labels
from mufora.sources.bags.index import BagTopic
from mufora.sources.bags.stretch import Stretch
from mufora.sources.sequence import Labels, Sequence
from mufora.sources.stream import Stream


def require_label_type(topic: BagTopic) -> None:
    if not (result_type(topic.type) and cdr.learn(topic.type, topic.channel.definition)):
        raise InputError(
            f"--labels {topic.name}: carries {topic.type}; give vision_msgs' Detection2DArray or "
            "Detection3DArray, or Autoware's objects"
        )


def read_labels(
    topics: list[BagTopic], stretch: Stretch, sequence: Sequence, names: ClassNames
) -> Labels | None:
    """Every object counts, whatever its score: many simulators leave that at zero."""
    topics = [topic for topic in topics if len(stretch.indices(topic))]
    for topic in topics:
        labels.require_overlap(sequence, stretch.stream(topic, topic.raw).stamps_ns, topic.name)
    if not any([_is_3d(topic, names) for topic in topics]):  # noqa: C419  Each must be checked.
        return _boxes(topics, stretch, sequence, names) if topics else None
    if len(topics) > 1:
        raise InputError("--labels: labels in 3D serve all cameras; give that one topic")
    (topic,) = topics
    if not sequence.first_rig.transforms.joined(BASE, topic.frame_id):
        raise InputError(
            f"--labels {topic.name}: no transform leads from its frame {topic.frame_id!r} to the "
            "vehicle; record /tf and /tf_static with it"
        )
    return labels.solids_by_time(stretch.stream(topic, partial(_scene, topic, names)))


def _objects(topic: BagTopic, names: ClassNames, index: int) -> Objects:
    return read_objects(topic.raw(index), topic.type, names, f"--labels {topic.name}")


def _is_3d(topic: BagTopic, names: ClassNames) -> bool:
    """Reads the first message that holds an object, so that bad class ids stop the run."""
    objects: Objects = Detections.of()
    for index in range(len(topic)):
        if len(objects := _objects(topic, names, index)):
            break
    return isinstance(objects, list)


def _scene(topic: BagTopic, names: ClassNames, index: int) -> labels.Scene:
    objects = _objects(topic, names, index)
    solids = objects if isinstance(objects, list) else []
    ids = labels.distinct_ids([solid.id for solid in solids])
    counted = [replace(solid, score=1.0, id=name) for solid, name in zip(solids, ids, strict=True)]
    return labels.Scene(cdr.peek_frame_id(topic.raw(index)), counted)


def _boxes(
    topics: list[BagTopic], stretch: Stretch, sequence: Sequence, names: ClassNames
) -> Labels:
    messages: dict[str, list[tuple[int, BagTopic, int]]] = defaultdict(list)
    for topic in topics:
        stamps_ns = stretch.stream(topic, topic.raw).stamps_ns.tolist()
        for stamp_ns, index in zip(stamps_ns, stretch.indices(topic).tolist(), strict=True):
            camera = _camera_of(cdr.peek_frame_id(topic.raw(index)), topic, sequence)
            messages[camera].append((stamp_ns, topic, index))

    def stream(own: list[tuple[int, BagTopic, int]]) -> Stream[Detections]:
        own.sort(key=lambda message: message[0])

        def load(position: int) -> Detections:
            objects = _objects(own[position][1], names, own[position][2])
            boxes = objects if isinstance(objects, Detections) else Detections.of()
            ids: Array = np.array(labels.distinct_ids(boxes.id.tolist()), object)
            return replace(boxes, score=np.ones(len(boxes)), id=ids)

        return Stream(np.array([stamp_ns for stamp_ns, _, _ in own], np.int64), load)

    return labels.boxes_by_time({camera: stream(own) for camera, own in messages.items()})


def _camera_of(frame_id: str, topic: BagTopic, sequence: Sequence) -> str:
    """Boxes are in the pixels of the scored camera that has their frame."""
    rig = sequence.first_rig
    framed = [name for name in sequence.images if rig.camera(name).frame_id == frame_id]
    originals = [name for name in framed if not rig.camera(name).copy_of]
    for cameras in ([name for name in sequence.scored if name in framed], originals):
        if len(cameras) == 1:
            return cameras[0]
    if len(sequence.scored) == 1:
        return sequence.scored[0]
    raise InputError(
        f"--labels {topic.name}: its frame {frame_id!r} is not that of one camera; "
        "choose the camera with --cameras"
    )
