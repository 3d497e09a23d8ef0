"""A stretch of a bag's time, as streams."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from typing import Any

import numpy as np

from mufora.frames import Array, Image
from mufora.messages.images import read_image
from mufora.sources.bags.index import BagTopic
from mufora.sources.stream import Stream

FOREVER_NS = 2**63 - 1


@dataclass(frozen=True)
class Stretch:
    times: Mapping[str, Array]
    """Of each topic's messages."""
    since_ns: int = -FOREVER_NS
    until_ns: int = FOREVER_NS
    shift_ns: int = 0
    """How far the bag's times are ahead of the recorded ones."""

    def indices(self, topic: BagTopic, latched: bool = False) -> Array:
        """Return a topic's messages here in the order of time; latched ones also from before."""
        times = self.times[topic.name]
        inside = np.flatnonzero((latched | (times >= self.since_ns)) & (times < self.until_ns))
        return np.asarray(inside[np.argsort(times[inside], kind="stable")])

    def stream(
        self, topic: BagTopic, load: Callable[[int], Any], latched: bool = False
    ) -> Stream[Any]:
        """`load` takes a message's index in the whole topic."""
        indices = self.indices(topic, latched)
        return Stream(
            self.times[topic.name][indices] - self.shift_ns,
            lambda position: load(int(indices[position])),
            topic.name,
            topic.frame_id,
        )

    def images(self, topic: BagTopic) -> Stream[Image]:
        both = self.stream(topic, partial(_with_pixels, topic))
        return replace(both, load=lambda at: both.load(at)[1], message=lambda at: both.load(at)[0])


@lru_cache(maxsize=2)
def _with_pixels(topic: BagTopic, index: int) -> Any:
    """A frame takes both the message and its pixels, which share one reading."""
    return topic.read(index, lambda message: (message, read_image(message)))
