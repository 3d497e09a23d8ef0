"""How long blank frames play after a sequence."""

from collections.abc import Callable, Iterable, Iterator

from mufora.lockstep.matcher import TIMER_AGE_NS
from mufora.messages.answers import Answer, AnsweredFrame
from mufora.options import Options
from mufora.playback.playlist import BLANK_PERIOD_NS, Step
from mufora.playback.results import Result

_CLEAR_FRAMES = 2


class Control:
    def __init__(self, seconds: float, options: Options, read: Callable[[Result], Result]) -> None:
        """After `seconds`, a stack must have forgotten. `read` gives a result its objects."""
        # A slow timer must get its turn after that. Our own detector has no memory.
        lag_ns = max(TIMER_AGE_NS, options.stack.max_lag * 1e9)
        self._last_ns = 0 if options.detector.models else seconds * 1e9 + lag_ns
        self._threshold, self._read, self._clear = options.scoring.threshold, read, 0

    def play(self, steps: Iterable[Step]) -> Iterator[tuple[float, Step]]:
        """Yield each step with its time since the first, until the stack reports nothing."""
        for number, step in enumerate(steps):
            yield number * BLANK_PERIOD_NS / 1e9, step
            if self._clear >= _CLEAR_FRAMES or number * BLANK_PERIOD_NS >= self._last_ns:
                return

    def add(self, frame: AnsweredFrame) -> None:
        is_clear = all(answer and self._is_empty(answer) for answer in frame.answers.values())
        self._clear = self._clear + 1 if is_clear else 0

    def _is_empty(self, answer: Answer) -> bool:
        if not answer.raw:
            return True
        result = self._read(Result(answer.topic, 0, "", answer.raw))
        scores = [*result.boxes.score, *(solid.score for solid in result.solids)]
        return not answer.age_ms and max(scores, default=-1) < self._threshold
