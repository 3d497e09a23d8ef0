"""`/mufora/answers`: a frame with the results that belong to it."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from mufora.messages import cdr
from mufora.messages.frame_info import FrameInfo, read_frame_info, write_frame_info

Parts = dict[str, bytes]


@dataclass(frozen=True)
class Answer:
    topic: str
    raw: bytes
    """The stack's message. Empty if it only paces the replay."""
    age_ms: float = 0.0
    """0 for the frame's own result. Else an earlier one stands in."""
    latency_ms: float | None = None


@dataclass(frozen=True)
class AnsweredFrame:
    info: FrameInfo
    answers: Mapping[str, Answer | None]
    """For each sensor that reached the stack."""
    result_type: str = ""
    """Empty if nothing is scored."""
    in_3d: bool = False
    timed_out: tuple[str, ...] = ()
    settled: bool = True
    """False while topics that are not scored still have to answer, perhaps to fusion's output."""
    control_s: float | None = None
    """For a blank frame after a sequence, the time since the first one."""
    ranges: Mapping[str, bytes] = field(default_factory=dict)
    """By camera, once it has been through fusion."""


def to_parts(frame: AnsweredFrame) -> Parts:
    answers = {s: a and [a.topic, a.age_ms, a.latency_ms] for s, a in frame.answers.items()}
    facts = [frame.result_type, frame.in_3d, frame.timed_out, frame.settled, frame.control_s]
    return {
        "info": write_frame_info(frame.info),
        "facts": json.dumps([answers, *facts]).encode(),
        **{f"result {sensor}": answer.raw for sensor, answer in frame.answers.items() if answer},
    }


def range_parts(ranges: Mapping[str, bytes]) -> Parts:
    return {f"ranges {camera}": raw for camera, raw in ranges.items()}


def from_parts(parts: Parts) -> AnsweredFrame:
    answers, result_type, in_3d, timed_out, settled, control_s = json.loads(parts["facts"])
    return AnsweredFrame(
        read_frame_info(parts["info"]),
        {s: a and Answer(a[0], parts[f"result {s}"], *a[1:]) for s, a in answers.items()},
        result_type,
        in_3d,
        tuple(timed_out),
        settled,
        control_s,
        {sensor: parts[f"ranges {sensor}"] for sensor in answers if f"ranges {sensor}" in parts},
    )


def write_parts(parts: Parts) -> bytes:
    sizes = [cdr.new("std_msgs/MultiArrayDimension", name, len(p), 1) for name, p in parts.items()]
    content = np.frombuffer(b"".join(parts.values()), np.uint8)
    return cdr.dump(cdr.new(cdr.BYTES, cdr.new("std_msgs/MultiArrayLayout", sizes, 0), content))


def read_parts(raw: bytes) -> Parts:
    message, parts, start = cdr.load(raw, cdr.BYTES), {}, 0
    for part in message.layout.dim:
        parts[part.label] = message.data[start : start + part.size].tobytes()
        start += part.size
    return parts
