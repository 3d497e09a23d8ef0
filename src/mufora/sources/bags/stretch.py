"""A stretch of a bag's time, as streams."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from mufora.frames import Array, Image
from mufora.messages.images import checked_image, is_wide, read_image
from mufora.messages.video import codec_of
from mufora.sources.bags.index import BagTopic
from mufora.sources.bags.roles import CameraTopics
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

    def images(self, camera: CameraTopics, problems: list[str]) -> Stream[Image]:
        topic, bits = camera.images, camera.bits
        if codec := topic.first(codec_of):
            return self._video(topic, codec, problems)

        def read_as(convert: Callable[[Any, int], Any]) -> Stream[Any]:
            return self.stream(topic, lambda at: topic.read(at, lambda one: convert(one, bits)))

        return replace(
            read_as(read_image),
            message=self.stream(topic, topic.read).load,
            check=read_as(checked_image).load,
            bits=bits,
            stands_alone=not topic.first(is_wide),
        )

    def _video(self, topic: BagTopic, codec: str, problems: list[str]) -> Stream[Image]:
        from mufora.sources.bags.video import Video

        video = Video(topic, codec, self.indices(topic).tolist())
        if video.before_keyframe:
            problems.append(
                f"{topic.name}: {video.before_keyframe} images come before the video's first "
                "keyframe, and cannot be decoded"
            )
        return Stream(
            self.times[topic.name][video.indices] - self.shift_ns,
            lambda rank: video.picture(rank).image(),
            topic.name,
            topic.frame_id,
            video.picture,
            stands_alone=False,
            is_video=True,
        )
