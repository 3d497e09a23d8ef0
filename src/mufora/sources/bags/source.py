"""Bags as sequences."""

from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from mufora.errors import InputError
from mufora.frames import Array, Image
from mufora.frames.classes import ClassNames
from mufora.messages import cdr, topics
from mufora.messages.clouds import load_cloud
from mufora.messages.frame_info import FrameInfo
from mufora.messages.images import read_depth
from mufora.messages.results import is_result_type
from mufora.messages.weather import read_reading
from mufora.options import SourceOptions
from mufora.sources.bags import own, rectification
from mufora.sources.bags.clock import topic_times
from mufora.sources.bags.faults import faults
from mufora.sources.bags.geometry import Geometry
from mufora.sources.bags.index import BagTopic, index_bag
from mufora.sources.bags.label_topics import read_labels, require_label_type
from mufora.sources.bags.roles import AmbiguousTopicError, find_roles
from mufora.sources.bags.stretch import Stretch
from mufora.sources.cameras import chosen_cameras, framed_by, usual_cameras
from mufora.sources.pairing import NONE
from mufora.sources.readings import Readings
from mufora.sources.sequence import Sequence, Source, Topic
from mufora.sources.stream import UNSTAMPED_PERIOD_NS, Recorded, Role

_MAX_TICKS = 100_000
_NEVER_PASSED_ON = (topics.CLOCK, topics.DIAGNOSTICS, "/rosout", "/rosout_agg", "/parameter_events")
_EVIDENCE_FRAMES = 4


def open_bags(path: Path, bags: dict[str, list[Path]], options: SourceOptions) -> Source:
    """What is ambiguous leaves no sequences, and is `Source.refusal`."""
    problems: list[str] = []
    counts: Counter[tuple[str, str]] = Counter()
    sequences, refusal = [], ""
    for name, files in bags.items():
        bag, own_problems = index_bag(files, problems), list[str]()
        counts.update({(topic.name, topic.type): len(topic) for topic in bag.values()})
        try:
            sequences += _Bag(name, bag, options, own_problems).sequences()
        except AmbiguousTopicError as error:
            refusal = f"{path}: {error}"
        problems += [f"{name}: {problem}" for problem in dict.fromkeys(own_problems)]
    if len({(s.name, s.variant) for s in sequences}) < len(sequences):
        refusal = f"{path}: its bags hold the same sequence twice; give one bag"
    problems += dict.fromkeys(p for sequence in sequences for p in sequence.first_rig.problems)
    listed = [Topic(name, kind, count) for (name, kind), count in sorted(counts.items())]
    sequences.sort(key=lambda sequence: sequence.stamps_ns[0])
    every_file = [file for files in bags.values() for file in files]
    return Source(str(path), "bag", sequences, problems, lambda: every_file, listed, refusal)


class _Bag:
    def __init__(
        self, name: str, bag: dict[str, BagTopic], options: SourceOptions, problems: list[str]
    ) -> None:
        self._name, self._bag, self._options, self._problems = name, bag, options, problems
        conditions = bag.get(topics.CONDITIONS)
        self._infos = own.read_infos(conditions, problems) if conditions else []
        self._roles = roles = find_roles(bag, options, own.sensor_names(self._infos), problems)
        wanted = ["/" + entry.lstrip("/") for entry in options.truth.labels]
        self._label_topics = [bag[name] for name in wanted if name in bag]
        for topic in self._label_topics:
            require_label_type(topic)
        self._role_of = {topic.name: roles.of(topic) for topic in bag.values() if _passes(topic)}
        self._role_of |= {topic.name: (Role.LABELS, "") for topic in self._label_topics}
        stamped = [
            *(camera.images for camera in roles.cameras.values()),
            *roles.clouds.values(),
            *(camera.info for camera in roles.cameras.values() if camera.info),
            *(t for t in roles.readings.values() if cdr.starts_with_header(t.type)),
            *self._label_topics,
            *(bag[name] for name in (topics.LABELS, topics.DEPTH) if name in bag),
        ]
        self._whole = Stretch(topic_times(bag.values(), stamped, problems))
        if unreadable := [f"{t.name} ({t.type})" for t in bag.values() if not t.readable]:
            problems.append(f"left out, as ROS 2 has no such type: {', '.join(unreadable)}")

    def sequences(self) -> list[Sequence]:
        if not self._infos:
            return [self._with_labels(self._foreign_sequence(), self._whole)]
        self._problems += self._infos[0].frame.problems
        sequences: dict[tuple[str, str], Sequence] = {}
        for stretch, infos in own.stretches(self._infos, self._whole):
            frame = infos[0].frame
            if (frame.sequence, frame.variant) not in sequences:  # A loop repeats them.
                sequence = self._own_sequence(stretch, infos)
                sequences[frame.sequence, frame.variant] = self._with_labels(sequence, stretch)
        return list(sequences.values())

    def _own_sequence(self, stretch: Stretch, infos: list[FrameInfo]) -> Sequence:
        geometry = self._geometry(stretch)
        for name, view in (
            item for info in infos[:_EVIDENCE_FRAMES] for item in info.frame.views.items()
        ):
            if view.lens and name in geometry.rectified:
                described = geometry.camera_topic(name, infos[0].frame.stamp_ns)
                lenses = rectification.both_lenses(described)
                geometry.rectified[name] = (
                    view.lens != lenses[0] if lenses else view.lens.is_pinhole
                )
        stamps_ns = np.array([info.frame.stamp_ns for info in infos], np.int64)
        sequence = own.restored(
            self._streams(stretch, stamps_ns, geometry), infos, stretch, self._bag
        )
        return self._with_depth(sequence, stretch)

    def _foreign_sequence(self) -> Sequence:
        times = self._whole.times.values()
        first_ns, last_ns = min(int(t.min()) for t in times), max(int(t.max()) for t in times)
        period_ns = max(UNSTAMPED_PERIOD_NS, (last_ns - first_ns) // _MAX_TICKS)
        ticks_ns = np.arange(first_ns, last_ns + 1, period_ns, dtype=np.int64)
        geometry = self._geometry(self._whole)
        sequence = replace(
            self._streams(self._whole, ticks_ns, geometry),
            visibility=self._readings(Role.VISIBILITY),
            rain=self._readings(Role.RAIN),
        )
        cameras = chosen_cameras(sequence, self._options.rig)
        if cameras is None:
            stated_right = self._options.rig.right_topic
            cameras = tuple(
                n for n in usual_cameras(sequence) if sequence.images[n].topic != stated_right
            )
        sequence = framed_by(sequence, cameras)
        for name in sequence.images:
            geometry.rectified[name] = self._is_rectified(name, sequence, geometry)
        sequence = replace(sequence)  # Anew, without the rig that it has looked at so far.
        self._problems += [*geometry.problems, *faults(sequence)]
        return self._with_depth(sequence, self._whole)

    def _geometry(self, stretch: Stretch) -> Geometry:
        rig, cameras = self._options.rig, self._roles.cameras
        names = {camera.images.name: name for name, camera in cameras.items()}
        right = names.get(rig.right_topic)
        left = names.get(rig.left_topic) or next((name for name in cameras if name != right), None)
        pair = (left, right) if left and right else None
        return Geometry(self._bag, self._roles, stretch, pair, ours=bool(self._infos))

    def _streams(self, stretch: Stretch, stamps_ns: Array, geometry: Geometry) -> Sequence:
        roles, images = self._roles, geometry.images
        clouds = {
            name: stretch.stream(topic, partial(topic.parse, parse=load_cloud))
            for name, topic in roles.clouds.items()
        }
        return Sequence(
            self._name,
            stamps_ns,
            {name: stream for name, stream in images.items() if len(stream.stamps_ns)},
            {name: stream for name, stream in clouds.items() if len(stream.stamps_ns)},
            rig_at=geometry.rig,
            recorded=tuple(self._recorded(stretch)),
        )

    def _recorded(self, stretch: Stretch) -> Iterator[Recorded]:
        for name, (role, sensor) in self._role_of.items():
            topic = self._bag[name]
            latched = not sensor and (topic.channel.latched or name == topics.TF_STATIC)
            messages = stretch.stream(topic, topic.raw, latched)
            if len(messages.stamps_ns):
                definition, shift_ns = topic.channel.definition, stretch.shift_ns
                yield Recorded(
                    name, topic.type, messages, role, sensor, latched, definition, shift_ns
                )

    def _with_depth(self, sequence: Sequence, stretch: Stretch) -> Sequence:
        topic = self._bag.get(topics.DEPTH)
        if not (topic and sequence.scored and len(stretch.indices(topic))):
            return sequence
        stream = stretch.stream(topic, partial(topic.read, convert=read_depth))
        rig = sequence.first_rig
        framed = (name for name in sequence.images if rig.camera(name).frame_id == topic.frame_id)
        return replace(sequence, depth={next(framed, sequence.scored[0]): stream})

    def _with_labels(self, sequence: Sequence, stretch: Stretch) -> Sequence:
        if not self._label_topics:
            return sequence
        names = ClassNames(self._options.truth.class_names)
        return replace(sequence, labels=read_labels(self._label_topics, stretch, sequence, names))

    def _readings(self, kind: Role) -> Readings | None:
        topic = self._roles.readings.get(kind)
        if topic is None:
            return None
        values = np.full(len(topic), np.nan)
        for index in range(len(topic)):
            with suppress(InputError):
                values[index] = topic.read(index, read_reading)[1]
        valid = values > 0 if kind is Role.VISIBILITY else (values >= 0) & (values < np.inf)
        if faulty := int((~valid).sum()):
            self._problems.append(f"{topic.name}: messages without a reading left out: {faulty}")
        return (
            Readings(self._whole.times[topic.name][valid], values[valid]) if valid.any() else None
        )

    def _is_rectified(self, name: str, sequence: Sequence, geometry: Geometry) -> bool:
        camera = geometry.camera_topic(name, int(np.median(sequence.stamps_ns)))
        if camera.rectified:  # By its name.
            return True
        original = camera.copy_of
        if original and geometry.rectified[original]:
            return sequence.images[original].topic in camera.topic  # Else it is the raw twin.
        if self._options.rig.rectified != "auto":
            return self._options.rig.rectified == "yes"
        lenses = rectification.both_lenses(camera)
        if lenses is None:
            return False
        rectified = rectification.shown_by_lidar(self._scenes(name, sequence), *lenses)
        surely_raw = rectification.is_surely_raw(camera.topic, *lenses)
        matters = name in sequence.scored and (sequence.clouds or self._options.truth.labels)
        if rectified is None and matters and not surely_raw:
            raise AmbiguousTopicError(
                f"nothing tells whether the images of {camera.topic} are rectified, and its camera "
                "info describes both forms; give --rectified yes or no"
            )
        if rectified:
            self._problems.append(
                f"the LiDAR shows that the images of {camera.topic} are rectified, so P is used; "
                "--rectified no overrides that"
            )
        return bool(rectified)

    @staticmethod
    def _scenes(name: str, sequence: Sequence) -> Iterator[tuple[Image, Array]]:
        """Yield a few of a camera's images, each with the LiDARs' points in its axes."""
        indices = np.flatnonzero(sequence.pairs[name] != NONE)
        if sequence.lidars and len(indices):
            for index in replace(sequence, chosen=indices).evenly_spaced(_EVIDENCE_FRAMES).indices:
                frame = sequence.frame_around(name, int(sequence.pairs[name][index]), index)
                if name in frame.views:
                    yield frame.views[name].image, frame.points(name)


def _passes(topic: BagTopic) -> bool:
    """Recorded results and a recorded clock would let a dead stack pass."""
    ours = topic.name.startswith("/mufora/") or topic.name in _NEVER_PASSED_ON
    return topic.readable and "/msg/" in topic.type and not ours and not is_result_type(topic.type)
