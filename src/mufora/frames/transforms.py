"""The tree of coordinate frames, looked up by time."""

from array import array
from bisect import bisect_left
from collections.abc import Sequence

import numpy as np

from mufora.frames.arrays import Array
from mufora.frames.poses import between, from_numbers

BASE = "base_link"
MAX_GAP_NS = 2 * 10**9
"""Between two poses. Across a longer gap, the path is unknown."""
MAX_EXTRAPOLATION_NS = 200_000_000


class Track:
    """A frame's poses in its parent over time, each as a position and a quaternion."""

    def __init__(self) -> None:
        self.stamps_ns = array("q")
        self._numbers = array("d")
        self.moves = False
        """Else it holds at any time, as fixed transforms are often repeated on `/tf`."""

    def add(self, stamp_ns: int, numbers: Sequence[float]) -> None:
        sample, place = array("d", numbers), bisect_left(self.stamps_ns, stamp_ns)
        if self.stamps_ns[place : place + 1].tolist() == [stamp_ns] or not np.isfinite(sum(sample)):
            return
        if self.stamps_ns and sample != self._numbers[:7]:
            self.moves = True
        self.stamps_ns.insert(place, stamp_ns)
        self._numbers[7 * place : 7 * place] = sample

    def forget(self, before_ns: int) -> None:
        count = max(bisect_left(self.stamps_ns, before_ns) - 1, 0)
        del self.stamps_ns[:count], self._numbers[: 7 * count]

    def at(self, stamp_ns: int) -> Array | None:
        stamps_ns = self.stamps_ns
        after = bisect_left(stamps_ns, stamp_ns)
        if not stamps_ns:
            return None
        if not self.moves or len(stamps_ns) == 1:
            return self._sample(0)
        if after < len(stamps_ns) and stamps_ns[after] == stamp_ns:
            return self._sample(after)
        after = min(max(after, 1), len(stamps_ns) - 1)
        start_ns, end_ns = stamps_ns[after - 1], stamps_ns[after]
        start, end = self._sample(after - 1), self._sample(after)
        if max(start_ns - stamp_ns, stamp_ns - end_ns) > MAX_EXTRAPOLATION_NS:
            return None
        if end_ns - start_ns > MAX_GAP_NS and not np.allclose(start, end, rtol=0, atol=0.01):
            return None
        return between(start, end, (stamp_ns - start_ns) / (end_ns - start_ns))

    def _sample(self, index: int) -> Array:
        return from_numbers(self._numbers[7 * index : 7 * index + 7])


class Transforms:
    def __init__(self) -> None:
        self.parents: dict[str, str] = {}
        self.fixed: dict[str, Array] = {}
        """`parent_from_child` by child."""
        self.tracks: dict[str, Track] = {}

    def copy(self) -> "Transforms":
        """Return a tree to which fixed frames can be added. It shares the tracks."""
        other = Transforms()
        other.parents, other.fixed, other.tracks = {**self.parents}, {**self.fixed}, {**self.tracks}
        return other

    def fix(self, child: str, parent: str, parent_from_child: Array) -> None:
        self.parents[child], self.fixed[child] = parent, parent_from_child
        self.tracks.pop(child, None)

    def add(self, child: str, parent: str, stamp_ns: int, numbers: Sequence[float]) -> None:
        """Add a pose in time. Poses in another parent than the first are left out."""
        if child not in self.parents:
            self.parents[child], self.tracks[child] = parent, Track()
        if child in self.tracks and self.parents[child] == parent:
            self.tracks[child].add(stamp_ns, numbers)

    @property
    def frames(self) -> set[str]:
        return {*self.parents, *self.parents.values()}

    def ancestry(self, frame: str) -> list[str]:
        """Return the frame, its parent, and so on up to the root."""
        chain = [frame]
        while (parent := self.parents.get(chain[-1])) is not None and parent not in chain:
            chain.append(parent)
        return chain

    @property
    def world(self) -> str | None:
        """The nearest frame in which the vehicle moves. That is `odom`, if any, as `map` jumps."""
        moving = (f for f in self.ancestry(BASE) if f in self.tracks and self.tracks[f].moves)
        return next((self.parents[frame] for frame in moving), None)

    def joined(self, one: str, other: str) -> bool:
        return bool(set(self.ancestry(one)) & set(self.ancestry(other)))

    def lookup(self, target: str, source: str, stamp_ns: int = 0) -> Array | None:
        """Return `target_from_source`, or None if nothing joins them at that time."""
        above_target = self.ancestry(target)
        common = next((frame for frame in self.ancestry(source) if frame in above_target), None)
        if common is None:
            return None
        from_source = self._up_to(common, source, stamp_ns)
        from_target = self._up_to(common, target, stamp_ns)
        if from_source is None or from_target is None:
            return None
        return from_source if common == target else np.linalg.inv(from_target) @ from_source

    def lookup_across(
        self, target: str, target_ns: int, source: str, source_ns: int
    ) -> Array | None:
        """Return where something that stood still lies in `target`, at another time."""
        world = self.world
        if world is None or target_ns == source_ns:
            return self.lookup(target, source, source_ns)
        target_from_world = self.lookup(target, world, target_ns)
        world_from_source = self.lookup(world, source, source_ns)
        if target_from_world is None or world_from_source is None:
            return None
        return np.asarray(target_from_world @ world_from_source)

    def _up_to(self, ancestor: str, frame: str, stamp_ns: int) -> Array | None:
        matrix: Array = np.eye(4)
        while frame != ancestor:
            step = self.fixed[frame] if frame in self.fixed else self.tracks[frame].at(stamp_ns)
            if step is None:
                return None
            matrix, frame = step @ matrix, self.parents[frame]
        return matrix
