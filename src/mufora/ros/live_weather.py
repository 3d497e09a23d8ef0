"""Joins frames with weather topics that do not come from the replay."""

from collections import deque
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from mufora.errors import InputError
from mufora.evaluate.rows import Outcome
from mufora.frames import Frame
from mufora.messages import cdr, topics
from mufora.messages.weather import RAIN, READING_TYPES, VISIBILITY, read_reading
from mufora.options import ReadingOptions
from mufora.ros.node import Callback, Node
from mufora.sources.readings import HALF_WINDOW_NS, Readings


class LiveWeather:
    """Holds rows back for half the smoothing window, since the mean is centred."""

    def __init__(self, node: Node, options: ReadingOptions) -> None:
        self.now_ns = 0
        """The newest frame's stamp, which a reading without a header gets."""
        self._readings: dict[str, deque[tuple[int, float]]] = {}
        self._held: deque[tuple[int, Outcome]] = deque()
        names = {
            VISIBILITY: options.visibility_topic or topics.VISIBILITY,
            RAIN: options.rain_topic or topics.RAIN,
        }
        self._node, self._names, self._replayed = node, names, set[str]()
        for kind, topic in names.items():
            node.follow(topic, partial(self._connect, kind, topic))

    def _leave_to_player(self) -> None:
        """Whoever plays the frames has put its readings into them, and in full precision."""
        players = _participants(self._node.publishers_of(topics.CONDITIONS))
        for kind in list(self._readings) if players else ():
            own = _participants(self._node.publishers_of(topic := self._names[kind]))
            if own and own <= players:
                self._replayed.add(topic)
                del self._readings[kind]

    def _connect(self, kind: str, topic: str, type_name: str) -> Callback | None:
        if type_name not in READING_TYPES:
            raise InputError(
                f"{topic}: carries {type_name}; publish Range, Vector3Stamped, Float32 or Float64"
            )
        readings = self._readings[kind] = deque(maxlen=20_000)

        def heard(raw: bytes) -> None:
            stamp_ns, value = read_reading(cdr.load(raw, type_name))
            is_reading = value is not None and (kind == VISIBILITY or value < np.inf)
            if value is not None and is_reading and topic not in self._replayed:
                readings.append((stamp_ns or self.now_ns, value))

        return heard

    def join(self, stamp_ns: int, outcome: Outcome) -> Iterator[Outcome]:
        """Take a frame, and yield those whose weather is now known."""
        self._leave_to_player()
        self._held.append((stamp_ns, outcome))
        return self.release(stamp_ns - HALF_WINDOW_NS if self._readings else stamp_ns)

    def release(self, up_to_ns: int = 2**63) -> Iterator[Outcome]:
        if not self._held or self._held[0][0] > up_to_ns:
            return
        logs = self._logs(self._held[0][0])
        while self._held and self._held[0][0] <= up_to_ns:
            stamp_ns, outcome = self._held.popleft()
            yield replace(outcome, frame=_measured(outcome.frame, stamp_ns, logs))

    def with_newest(self, frame: Frame, stamp_ns: int) -> Frame:
        """For a viewer, which cannot wait for the readings to come."""
        self._leave_to_player()
        return _measured(frame, stamp_ns, self._logs(stamp_ns))

    def _logs(self, since_ns: int) -> dict[str, Readings]:
        logs = {}
        for kind, readings in self._readings.items():
            while len(readings) > 2 and 0 < readings[1][0] < since_ns - HALF_WINDOW_NS:
                readings.popleft()
            if readings:
                stamps_ns = [stamp_ns or since_ns for stamp_ns, _ in readings]
                logs[kind] = Readings(np.array(stamps_ns), np.array([v for _, v in readings]))
        return logs


def _measured(frame: Frame, stamp_ns: int, logs: dict[str, Readings]) -> Frame:
    visibility, rain = (
        logs[k].at(stamp_ns) if k in logs else (None, None) for k in (VISIBILITY, RAIN)
    )
    return replace(
        frame, conditions=frame.conditions.measured(visibility[0], visibility[1], rain[0])
    )


def _participants(endpoints: list[Any]) -> set[bytes]:
    """A process's endpoints share the start of their ids, also while their node has no name."""
    return {bytes(endpoint.endpoint_gid)[:12] for endpoint in endpoints}
