"""What lockstep asks of its driver, beside sending a message and handing on a frame."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from mufora.messages.answers import AnsweredFrame
from mufora.playback.schedule import Message


@dataclass(frozen=True)
class Pace:
    """Wait until this moment is due at the player's rate."""

    stamp_ns: int


@dataclass(frozen=True)
class SetClock:
    stamp_ns: int


@dataclass(frozen=True)
class Ping:
    nodes: tuple[str, ...]


@dataclass(frozen=True)
class Wait:
    """Take events until the condition holds, or for so much wall time."""

    until: Callable[[], object]
    seconds: float
    what: str = ""
    polls: bool = False
    """Whether the condition may come to hold without an event."""


Action = Message | AnsweredFrame | Pace | SetClock | Ping | Wait
Actions = Iterator[Action]
