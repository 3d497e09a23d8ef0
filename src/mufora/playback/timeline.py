"""All sequences and variants on one clock that never jumps back."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from mufora.errors import InputError
from mufora.pipeline.variants import Variant
from mufora.sources.sequence import Sequence
from mufora.sources.stream import UNSTAMPED_PERIOD_NS, Stream


@dataclass(frozen=True)
class Slot:
    """One frame's place on the timeline."""

    position: int
    """Among all frames of a pass."""
    sequence: Sequence
    variant: Variant
    index: int
    shift_ns: int
    until_ns: int
    first: bool = False
    last: bool = False

    @property
    def stamp_ns(self) -> int:
        return int(self.sequence.stamps_ns[self.index]) + self.shift_ns


class Timeline:
    def __init__(
        self,
        sequences: list[Sequence],
        variants: list[Variant],
        start_offset_s: float = 0,
        duration_s: float = 0,
    ) -> None:
        self._runs = [(sequence, variant) for variant in variants for sequence in sequences]
        self._margins = [_margins(sequence) for sequence, _ in self._runs]
        self._run = np.repeat(np.arange(len(self._runs)), [len(s.indices) for s, _ in self._runs])
        self._index = np.concatenate([sequence.indices for sequence, _ in self._runs])
        stamps_ns = np.array([slot.stamp_ns for slot in self.slots()])
        elapsed_ns = stamps_ns - stamps_ns[0] - round(start_offset_s * 1e9)
        kept = (elapsed_ns >= 0) & (elapsed_ns < (duration_s * 1e9 or np.inf))
        if not kept.any():
            length_s = (stamps_ns[-1] - stamps_ns[0]) / 1e9
            raise InputError(
                f"--start-offset {start_offset_s:g}: no frame there; "
                f"the source lasts {length_s:g} s"
            )
        self._run, self._index = self._run[kept], self._index[kept]
        self._elapsed_s = (stamps_ns[kept] - stamps_ns[0]) / 1e9

    def __len__(self) -> int:
        return len(self._index)

    @property
    def start_ns(self) -> int:
        """No message of the first frame is earlier."""
        first = next(self.slots())
        previous_ns = int(first.sequence.stamps_ns[max(first.index - 1, 0)])
        return previous_ns - self._margins[int(self._run[0])][0]

    def position_at(self, seconds: float) -> int:
        return min(int(np.searchsorted(self._elapsed_s, seconds - 1e-9)), len(self) - 1)

    def next_sequence(self, position: int) -> int:
        return int(np.searchsorted(self._run, self._run[position], "right"))

    def slots(self, start: int = 0, after_ns: int | None = None) -> Iterator[Slot]:
        """Yield the frames from `start`, with all their messages later than `after_ns`."""
        shift_ns = 0
        for position in range(start, len(self)):
            run, index = int(self._run[position]), int(self._index[position])
            (sequence, variant), (before_ns, after_last_ns) = self._runs[run], self._margins[run]
            stamp_ns = int(sequence.stamps_ns[index])
            first = position == start or run != self._run[position - 1]
            last = position + 1 == len(self) or run != self._run[position + 1]
            if first and after_ns is not None:
                shift_ns = after_ns + before_ns - stamp_ns
            following_ns = (
                stamp_ns + after_last_ns if last else sequence.stamps_ns[self._index[position + 1]]
            )
            after_ns = int(following_ns) + shift_ns
            yield Slot(
                position, sequence, variant, index, shift_ns, after_ns, bool(first), bool(last)
            )


def _margins(sequence: Sequence) -> tuple[int, int]:
    """Return the time to leave before the first frame and after the last, for other sensors."""
    stamps_ns = sequence.stamps_ns
    period_ns = int(np.median(np.diff(stamps_ns))) if len(stamps_ns) > 1 else 0
    streams: list[Stream[Any]] = [
        *sequence.images.values(),
        *sequence.clouds.values(),
        *(r.messages for r in sequence.recorded if not r.latched),
    ]
    ends = [int(s.stamps_ns[end]) for s in streams if len(s.stamps_ns) for end in (0, -1)]
    lags = [
        int(np.abs(sequence.stream(name).stamps_ns[pairs] - stamps_ns)[pairs >= 0].max(initial=0))
        for name, pairs in sequence.pairs.items()
        if len(sequence.stream(name).stamps_ns)
    ]
    before_ns = max(int(stamps_ns[0]) - min(ends, default=int(stamps_ns[0])), *lags, 0)
    after_ns = max(max(ends, default=0) - int(stamps_ns[-1]), *lags, 0) + 1
    return before_ns, max(after_ns, period_ns or UNSTAMPED_PERIOD_NS)
