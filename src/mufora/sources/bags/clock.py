"""Puts all of a bag's topics on one clock: that of the headers of its first sensor."""

from collections.abc import Iterable
from contextlib import suppress

import numpy as np

from mufora.errors import InputError
from mufora.frames import Array
from mufora.messages import cdr
from mufora.sources.bags.index import BagTopic

MAX_SKEW_NS = 10**9


def topic_times(
    bag: Iterable[BagTopic], stamped: list[BagTopic], problems: list[str]
) -> dict[str, Array]:
    """Return the time of each message. `stamped` are the topics whose headers matter."""
    lead = stamped[0] if stamped and (stamped[0].header_ns > 0).all() else None
    header_from_log_ns = _median(lead.header_ns - lead.log_ns) if lead else 0
    times = {}
    for topic in bag:
        logged_ns = times[topic.name] = topic.log_ns + header_from_log_ns
        if topic.readable and topic.type in (cdr.TRANSFORMS, cdr.ODOMETRY):
            header_ns = _pose_stamps(topic)
            near = np.abs(header_ns - logged_ns) <= MAX_SKEW_NS
            times[topic.name] = np.where(near & (header_ns > 0), header_ns, logged_ns)
        elif topic in stamped:
            skew_ns = _median(topic.header_ns - logged_ns)
            if (topic.header_ns > 0).all() and abs(skew_ns) <= MAX_SKEW_NS:
                times[topic.name] = topic.header_ns
            elif topic.type != cdr.CAMERA_INFO:
                empty = not topic.header_ns.all()
                fault = "are empty" if empty else f"are {skew_ns / 1e9:+.3f} s off the others"
                problems.append(f"the stamps of {topic.name} {fault}; using its log times")
    return times


def _pose_stamps(topic: BagTopic) -> Array:
    if topic.type == cdr.ODOMETRY:
        return topic.header_ns
    stamps_ns = np.zeros(len(topic), np.int64)
    for index in range(len(topic)):
        with suppress(InputError):  # The first transform's header follows their count.
            raw = topic.raw(index)
            stamps_ns[index] = cdr.peek_stamp(raw[:4] + raw[8:16])
    return stamps_ns


def _median(values: Array) -> int:
    return int(np.sort(values)[len(values) // 2])
