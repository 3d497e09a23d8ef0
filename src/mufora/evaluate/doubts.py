"""Signs that a search's hits come from something other than seeing."""

from mufora.evaluate.limits import BEYOND_SIGHT, NOT_SEEN_CLEAR, beyond_sight, read_limits
from mufora.evaluate.new_alarms import new_alarms
from mufora.evaluate.run import Run

MOST_ALARMS = 10
"""A frame. Enough boxes find anything."""
_MOST_BEYOND_SIGHT = 0.1


def doubts(run: Run) -> list[str]:
    limits, alarms, found = read_limits(run), new_alarms(run), []
    limits = limits[limits.bound != NOT_SEEN_CLEAR]
    for label, is_beyond in beyond_sight(limits).groupby(limits.label):
        if is_beyond.mean() > _MOST_BEYOND_SIGHT:
            found.append(
                f'{is_beyond.sum()} of {len(is_beyond)} sightings of "{label}" are still found at '
                f"over {BEYOND_SIGHT} times the visibility, where no sensor could see them"
            )
    if (most := (alarms.new_alarms / alarms.frames).max()) > MOST_ALARMS:
        found.append(f"some weather brings {most:.0f} false alarms a frame, which may hit anything")
    return found
