"""Bags as sequences. One that mufora wrote gives back its own sequences and conditions."""

from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from mufora.errors import InputError
from mufora.frames import Array, Calibration
from mufora.frames.frame import DEPTH, LABELS, LEFT, LIDARS, RIGHT
from mufora.messages import cdr, topics
from mufora.messages.clouds import read_cloud
from mufora.messages.detections import read_detections
from mufora.messages.images import read_depth, read_image
from mufora.messages.results import is_result_type
from mufora.messages.ticket import read_ticket
from mufora.messages.transforms import Tree
from mufora.messages.weather import RAIN, VISIBILITY, read_reading
from mufora.settings import Settings
from mufora.sources.bags.index import BagTopic, index_bag
from mufora.sources.bags.roles import INFO, AmbiguousTopicError, find_roles
from mufora.sources.readings import Readings
from mufora.sources.sequence import UNSTAMPED_PERIOD_NS, Recorded, Sequence, Source, Stream, Topic

MAX_SKEW_NS = 10**9
_MAX_TICKS = 100_000
_NEVER_PASSED_ON = (topics.CLOCK, topics.DIAGNOSTICS, "/rosout", "/rosout_agg", "/parameter_events")
_READERS: dict[str, Callable[[Any], Any]] = {
    LEFT: read_image,
    RIGHT: read_image,
    LABELS: partial(read_detections, placed=True),
    DEPTH: read_depth,
    **dict.fromkeys(LIDARS, read_cloud),
}


def open_bags(path: Path, bags: dict[str, list[Path]], settings: Settings) -> Source:
    """An ambiguous camera leaves no sequences and is `Source.refusal`."""
    problems: list[str] = []
    counts: Counter[tuple[str, str]] = Counter()
    sequences, refusal = [], ""
    for name, files in bags.items():
        bag = index_bag(files, problems)
        counts.update({(topic.name, topic.type): len(topic) for topic in bag.values()})
        try:
            sequences += _Bag(name, bag, settings, problems).sequences()
        except AmbiguousTopicError as error:
            refusal = f"{path}: {error}"
    if len({(s.name, s.variant) for s in sequences}) < len(sequences):
        refusal = f"{path}: its bags hold the same sequence twice; give one bag"
    listed = [Topic(name, kind, count) for (name, kind), count in sorted(counts.items())]
    sequences.sort(key=lambda sequence: sequence.stamps_ns[0])
    return Source(str(path), "bag", sequences, problems, listed, refusal)


class _Bag:
    """Puts all topics on one clock: that of the headers of the sensor that makes the frames."""

    def __init__(
        self, name: str, bag: dict[str, BagTopic], settings: Settings, problems: list[str]
    ):
        self._name, self._bag, self._problems = name, bag, problems
        self._roles = find_roles(bag, settings)
        lead = next((self._roles[role] for role in (LEFT, *LIDARS) if role in self._roles), None)
        self._lead = next((role for role, topic in self._roles.items() if topic is lead), None)
        stamped = lead is not None and (lead.header_ns > 0).all()
        self._header_from_log_ns = _median(lead.header_ns - lead.log_ns) if lead and stamped else 0
        self._times = {name: self._time(topic) for name, topic in bag.items()}
        if unreadable := [f"{t.name} ({t.type})" for t in bag.values() if not t.readable]:
            problems.append(f"{name}: left out, as ROS 2 has no such type: {', '.join(unreadable)}")

    def _time(self, topic: BagTopic) -> Array:
        logged_ns: Array = topic.log_ns + self._header_from_log_ns
        if topic not in self._roles.values() or not cdr.starts_with_header(topic.type):
            return logged_ns
        skew_ns = _median(topic.header_ns - logged_ns)
        if (topic.header_ns > 0).all() and abs(skew_ns) <= MAX_SKEW_NS:
            return topic.header_ns
        if topic.type != cdr.CAMERA_INFO:
            fault = (
                f"are {skew_ns / 1e9:+.3f} s off the others"
                if topic.header_ns.all()
                else "are empty"
            )
            self._problems.append(
                f"{self._name}: the stamps of {topic.name} {fault}; using its log times"
            )
        return logged_ns

    def sequences(self) -> list[Sequence]:
        if topics.CONDITIONS in self._bag:
            return self._own_sequences()
        first_ns = min(int(times.min()) for times in self._times.values())
        last_ns = max(int(times.max()) for times in self._times.values())
        streams, recorded = self._between(first_ns, last_ns + 1, 0)
        if self._lead:
            stamps_ns = np.unique(streams[self._lead].stamps_ns)
            if repeats := len(streams[self._lead].stamps_ns) - len(stamps_ns):
                self._problems.append(
                    f"{self._name}: messages that repeat a frame's stamp: {repeats}"
                )
        else:
            period_ns = max(UNSTAMPED_PERIOD_NS, (last_ns - first_ns) // _MAX_TICKS)
            stamps_ns = np.arange(first_ns, last_ns + 1, period_ns, dtype=np.int64)
        calibration = self._calibration()
        return [
            Sequence(
                self._name,
                stamps_ns,
                streams,
                calibration=lambda index: calibration,
                visibility=self._readings(VISIBILITY),
                rain=self._readings(RAIN),
                recorded=recorded,
            )
        ]

    def _own_sequences(self) -> list[Sequence]:
        topic, tickets = self._bag[topics.CONDITIONS], []
        for index in range(len(topic)):
            try:
                tickets.append(read_ticket(topic.raw(index)))
            except (InputError, KeyError, ValueError, IndexError):
                self._problems.append(f"{self._name}: message {index} of {topic.name} is damaged")
        starts = [i for i, ticket in enumerate(tickets) if ticket.first or not i]
        sequences: dict[tuple[str, str], Sequence] = {}
        for start, stop in pairwise([*starts, len(tickets)]):
            own, frame = tickets[start:stop], tickets[start].frame
            since_ns = tickets[start - 1].until_ns if start else 0
            until_ns = own[-1].until_ns if stop < len(tickets) else 2**63 - 1
            streams, recorded = self._between(since_ns, until_ns, own[0].stamp_ns - frame.stamp_ns)
            calibrations = [ticket.frame.calibration for ticket in own]
            sequence = Sequence(
                frame.sequence,
                np.array([ticket.frame.stamp_ns for ticket in own], np.int64),
                streams,
                frame.conditions,
                calibrations.__getitem__,
                [ticket.frame.name for ticket in own],
                [ticket.frame.conditions for ticket in own],
                stamped=own[0].stamped,
                labels_are_regions=frame.labels_are_regions,
                variant=frame.variant,
                recorded=recorded,
            )
            sequences.setdefault((frame.sequence, frame.variant), sequence)  # A loop repeats them.
        return list(sequences.values())

    def _between(
        self, since_ns: int, until_ns: int, shift_ns: int
    ) -> tuple[dict[str, Stream[Any]], tuple[Recorded, ...]]:
        """Return the streams and topics of a stretch of the bag, moved back by `shift_ns`."""
        streams, recorded = {}, []
        role_of = {topic.name: role for role, topic in self._roles.items()}
        for name, topic in self._bag.items():
            role, times = role_of.get(name), self._times[name]
            latched = role is None and (topic.channel.latched or name == topics.TF_STATIC)
            chosen = np.flatnonzero((latched | (times >= since_ns)) & (times < until_ns))
            chosen = chosen[np.argsort(times[chosen], kind="stable")]
            stamps_ns = times[chosen] - shift_ns
            if role in _READERS and (len(chosen) or role == LEFT):
                read = partial(topic.read, convert=_READERS[role])
                streams[role] = Stream(stamps_ns, partial(_at, read, chosen))
            if len(chosen) and _passes(topic):
                messages = Stream(stamps_ns, partial(_at, topic.raw, chosen))
                definition = topic.channel.definition
                recorded.append(
                    Recorded(name, topic.type, messages, role, latched, definition, shift_ns)
                )
        return streams, tuple(recorded)

    def _readings(self, kind: str) -> Readings | None:
        if kind not in self._roles:
            return None
        topic = self._roles[kind]
        values = np.full(len(topic), np.nan)
        for index in range(len(topic)):
            with suppress(InputError):
                values[index] = topic.read(index, read_reading)[1]
        valid = values > 0 if kind == VISIBILITY else values >= 0
        return Readings(self._times[topic.name][valid], values[valid]) if valid.any() else None

    def _calibration(self) -> Calibration | None:
        infos = [self._first(self._roles.get(INFO[side])) for side in (LEFT, RIGHT)]
        tree = Tree()
        # Old bags carry fixed transforms on /tf.
        for name, most in ((topics.TF_STATIC, 1000), (topics.TF, 100)):
            topic = self._bag.get(name)
            for index in range(min(len(topic), most) if topic and topic.readable else 0):
                with suppress(InputError):
                    tree.add(self._bag[name].read(index), replace=False)
        clouds = {name: self._first(self._roles.get(name)) for name in LIDARS}
        frames = {
            name: cloud.header.frame_id.lstrip("/") for name, cloud in clouds.items() if cloud
        }
        distorted = infos[0] and infos[0].d.any() and "rect" not in self._roles[LEFT].name
        calibration = tree.calibration(infos[0], infos[1], frames, rectified=not distorted)
        if calibration and distorted:
            self._problems.append(
                f"{self._name}: its images are not rectified, so ranges may be off near their edges"
            )
        if LEFT in self._roles:
            for name in frames.keys() - (calibration.camera_from_lidar if calibration else set()):
                cause = f"no transform from {frames[name]}" if calibration else "no camera info"
                self._problems.append(
                    f"{self._name}: {cause}, so {self._roles[name].name} is not fused"
                )
        return calibration

    @staticmethod
    def _first(topic: BagTopic | None) -> Any:
        with suppress(InputError):
            return topic.read(0) if topic else None


def _median(values: Array) -> int:
    return int(np.sort(values)[len(values) // 2])


def _at(read: Callable[[int], Any], chosen: Array, index: int) -> Any:
    return read(int(chosen[index]))


def _passes(topic: BagTopic) -> bool:
    """Recorded results and a recorded clock would let a dead stack pass."""
    ours = topic.name.startswith("/mufora/") or topic.name in _NEVER_PASSED_ON
    return topic.readable and "/msg/" in topic.type and not ours and not is_result_type(topic.type)
