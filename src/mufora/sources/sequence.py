"""What every source is made of: sequences of stamped streams, paired into frames."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path

import numpy as np

from mufora.errors import InputError
from mufora.frames import Array, Cloud, Conditions, Detections, Frame, Image, View
from mufora.frames.frame import RECORDED
from mufora.frames.rig import VEHICLE, Rig
from mufora.frames.transforms import BASE
from mufora.sources import pairing
from mufora.sources.pairing import NONE
from mufora.sources.readings import Readings
from mufora.sources.stream import Recorded, Stream

_NO_RIG = Rig()


@dataclass(frozen=True)
class Labels:
    """Ground truth. `mufora.sources.labels` makes it from streams."""

    load: Callable[["Sequence", int, str], Detections | None]
    """A frame's labels for one camera or for `vehicle`; None if it has none."""
    all_round: bool = False
    """Whether they cover the vehicle's surroundings, not only the cameras' views."""
    are_regions: bool = False


@dataclass(frozen=True, eq=False)
class Sequence:
    """One continuous recording, with a frame at each of `stamps_ns`."""

    name: str
    stamps_ns: Array
    images: Mapping[str, Stream[Image]] = field(default_factory=dict)
    clouds: Mapping[str, Stream[Cloud]] = field(default_factory=dict)
    scored: tuple[str, ...] = ()
    """The cameras to score."""
    rig_at: Callable[[int], Rig] = lambda stamp_ns: _NO_RIG
    conditions: Conditions = field(default_factory=Conditions)
    labels: Labels | None = None
    depth: Mapping[str, Stream[Array]] = field(default_factory=dict)
    names: list[str] | None = None
    frame_conditions: list[Conditions] | None = None
    visibility: Readings | None = None
    rain: Readings | None = None
    stamped: bool = True
    """False for a set of unrelated images."""
    variant: str = RECORDED
    recorded: tuple[Recorded, ...] = ()
    stated_pairs: Mapping[str, Array] = field(default_factory=dict)
    """As `pairs`, where the source knows them."""
    cloud_copies: frozenset[str] = frozenset()
    """Clouds that repeat others in another form, and so are in no frame."""
    by_scans: bool = False
    """Whether scans make the frames, in place of images."""
    chosen: Array | None = None
    """The frames to use, if not all."""

    @property
    def indices(self) -> list[int]:
        return list(range(len(self.stamps_ns))) if self.chosen is None else self.chosen.tolist()

    @property
    def lidars(self) -> list[str]:
        return [name for name in self.clouds if name not in self.cloud_copies]

    def rig(self, index: int) -> Rig:
        return self.rig_at(int(self.stamps_ns[index]))

    @cached_property
    def first_rig(self) -> Rig:
        """Says which sensors there are and how they relate. Their numbers may change later."""
        return self.rig(0)

    @cached_property
    def memo(self) -> dict[object, Array]:
        """For what is worked out once per sequence."""
        return {}

    @property
    def moving(self) -> bool:
        return self.first_rig.transforms.world is not None

    def stream(self, sensor: str) -> Stream[Array]:
        return self.images[sensor] if sensor in self.images else self.clouds[sensor]

    @cached_property
    def pairs(self) -> dict[str, Array]:
        """For each sensor, the message that belongs to each frame, or `NONE`."""
        pairs = dict(self.stated_pairs)
        for name in (*self.images, *self.clouds):
            self._pair(name, pairs)
        return pairs

    def _pair(self, name: str, pairs: dict[str, Array]) -> Array:
        if name in pairs:
            return pairs[name]
        stamps_ns = self.stream(name).stamps_ns
        if np.array_equal(stamps_ns, self.stamps_ns):
            pairs[name] = np.arange(len(stamps_ns))  # Holds also where stamps repeat.
        elif name in self.clouds:
            pairs[name] = pairing.pair_scans(stamps_ns, self.stamps_ns)
        elif anchor := self._triggered_with(name):
            anchor_ns = np.append(self.images[anchor].stamps_ns, 0)[self._pair(anchor, pairs)]
            pairs[name] = pairing.nearest(stamps_ns, anchor_ns, pairing.STEREO_TOLERANCE_NS)
        else:
            pairs[name] = pairing.one_to_one(stamps_ns, self.stamps_ns, pairing.CAMERA_TOLERANCE_NS)
        return pairs[name]

    def _triggered_with(self, camera: str) -> str | None:
        lefts = (left for left, pair in self.first_rig.stereo.items() if pair.right == camera)
        anchor = self.first_rig.camera(camera).copy_of or next(lefts, None)
        return anchor if anchor in self.images else None

    def stamp_of(self, sensor: str, index: int) -> int | None:
        """Return the stamp of a sensor's part of a frame. The vehicle's is the first LiDAR's."""
        if sensor == VEHICLE:
            lidars = [] if self.by_scans else self.lidars[:1]
            scans_ns = (self.stamp_of(lidar, index) for lidar in lidars)
            return next(filter(None, scans_ns), int(self.stamps_ns[index]))
        position = self.pairs[sensor][index]
        return None if position == NONE else int(self.stream(sensor).stamps_ns[position])

    def moments(self, sensor: str) -> Array:
        """Return a sensor's stamp in each frame, or 0. A scan counts only in its nearest frame."""
        key = "moments", sensor
        if key not in self.memo:
            frames = range(len(self.stamps_ns))
            stamps_ns = np.array([self.stamp_of(sensor, index) or 0 for index in frames])
            order = np.argsort(np.abs(stamps_ns - self.stamps_ns), kind="stable")
            firsts = order[np.unique(stamps_ns[order], return_index=True)[1]]
            self.memo[key] = np.where(np.isin(frames, firsts), stamps_ns, 0)
        return self.memo[key]

    def gives_depth(self, camera: str) -> bool:
        """Whether a LiDAR, a stereo partner or a recorded depth serves this camera."""
        rig = self.first_rig
        own = rig.camera(camera)
        original = (
            own.copy_of if own.copy_of and rig.camera(own.copy_of).lens == own.lens else camera
        )
        pairs = ({left, pair.right} for left, pair in rig.stereo.items() if pair.baseline_m)
        if original in self.depth or any(original in p and p <= self.images.keys() for p in pairs):
            return True
        frames = (rig.lidars.get(name, name) for name in self.lidars)
        return bool(own.lens) and any(rig.transforms.joined(own.frame_id, f) for f in frames)

    def progress(self, stamp_ns: int) -> float:
        """Return how far into the recording a moment is, from 0 to 1."""
        first_ns, last_ns = int(self.stamps_ns[0]), int(self.stamps_ns[-1])
        return min(max((stamp_ns - first_ns) / max(last_ns - first_ns, 1), 0), 1)

    def matches(self, pattern: str) -> bool:
        return self.name == pattern or fnmatchcase(self.name.lower(), pattern.lower())

    def frame_name(self, index: int) -> str:
        return self.names[index] if self.names else str(self.stamps_ns[index])

    def conditions_at(self, index: int) -> Conditions:
        stated = self.frame_conditions[index] if self.frame_conditions else self.conditions
        stamp_ns = int(self.stamps_ns[index])
        raw_m, smoothed_m = self.visibility.at(stamp_ns) if self.visibility else (None, None)
        rain_mmh = self.rain.at(stamp_ns)[0] if self.rain else None
        return stated.measured(raw_m, smoothed_m, rain_mmh)

    def with_conditions(self, change: Callable[[Conditions], Conditions]) -> "Sequence":
        every = [change(conditions) for conditions in self.frame_conditions or ()]
        return replace(self, conditions=change(self.conditions), frame_conditions=every or None)

    @cached_property
    def for_passing_on(self) -> "Sequence":
        """The same, with images that are decoded only if someone looks at them."""
        images = {name: replace(s, load=s.check or s.load) for name, s in self.images.items()}
        return replace(self, images=images)

    def evenly_spaced(self, count: int) -> "Sequence":
        indices = np.array(self.indices)
        picks = np.linspace(0, len(indices) - 1, min(count, len(indices))).round().astype(int)
        return replace(self, chosen=indices[picks])

    def frame(
        self, index: int, cameras: Iterable[str] | None = None, only_images: bool = False
    ) -> Frame:
        """Read a frame. A broken file is left out and named in `problems`.

        `cameras` are scored in place of the usual ones. `only_images` spares all other sensors.
        """
        rig, scored = self.rig(index), self.scored if cameras is None else tuple(cameras)
        sensors = scored if only_images else (*rig.companions(scored), *self.lidars)
        positions = {name: int(self.pairs[name][index]) for name in sensors if name in self.pairs}
        frame = self._read(index, int(self.stamps_ns[index]), positions, not only_images)
        labels, problems = self.labels_at(index)
        stamps_ns = {name: self.stamp_of(name, index) for name in scored}
        all_round = self.labels is None or self.labels.all_round or not self.scored
        return replace(
            frame,
            scored={name: stamp_ns for name, stamp_ns in stamps_ns.items() if stamp_ns is not None},
            labels=labels,
            labels_are_regions=bool(self.labels and self.labels.are_regions),
            vehicle_ns=self.stamp_of(VEHICLE, index) if all_round else None,
            problems=(*frame.problems, *problems),
        )

    def labels_at(self, index: int) -> tuple[dict[str, Detections], list[str]]:
        """Return a frame's labels by sensor, and the problems in reading them."""
        if self.labels is None:
            return {}, []
        sensors = [name for name in self.images if self.pairs[name][index] != NONE]
        labels, problems = {}, []
        for sensor in [*sensors, VEHICLE] if self.labels.all_round else sensors:
            try:
                if (own := self.labels.load(self, index, sensor)) is not None:
                    labels[sensor] = own
            except InputError as error:
                problems.append(str(error))
        return labels, list(dict.fromkeys(problems))

    def frame_around(self, sensor: str, position: int, index: int) -> Frame:
        """Read a message that is in no frame, with what weather needs of the other sensors."""
        stamp_ns = np.asarray(self.stream(sensor).stamps_ns[position])
        positions = {}
        if sensor in self.images:
            for name in self.first_rig.companions([sensor]):
                if name in self.images:
                    stamps_ns, tolerance_ns = (
                        self.images[name].stamps_ns,
                        pairing.STEREO_TOLERANCE_NS,
                    )
                    positions[name] = int(pairing.nearest(stamps_ns, stamp_ns, tolerance_ns))
            for name in self.lidars:
                positions[name] = int(pairing.pair_scans(self.clouds[name].stamps_ns, stamp_ns))
        return self._read(index, int(stamp_ns), positions | {sensor: position}, with_depth=True)

    def _read(
        self, index: int, stamp_ns: int, positions: dict[str, int], with_depth: bool
    ) -> Frame:
        rig, views, scans = self.rig(index), {}, {}
        problems = list(rig.problems)
        for name, position in positions.items():
            if position == NONE:
                continue
            try:
                if name in self.images:
                    views[name] = self._view(rig, name, position, stamp_ns, with_depth, problems)
                else:
                    stream = self.clouds[name]
                    own_ns, cloud = int(stream.stamps_ns[position]), stream.load(position)
                    scans[name] = rig.scan(name, own_ns, cloud, stamp_ns, problems)
            except InputError as error:
                problems.append(str(error))
        world = rig.transforms.world
        return Frame(
            self.name,
            self.frame_name(index),
            stamp_ns,
            self.conditions_at(index),
            self.variant,
            views,
            scans,
            rig.stereo,
            world_from_base=rig.transforms.lookup(world, BASE, stamp_ns) if world else None,
            stamped=self.stamped,
            problems=tuple(problems),
        )

    def _view(
        self,
        rig: Rig,
        name: str,
        position: int,
        base_ns: int,
        with_depth: bool,
        problems: list[str],
    ) -> View:
        stream = self.images[name]
        stamp_ns = int(stream.stamps_ns[position])
        view = rig.view(name, stamp_ns, stream.load(position), base_ns, problems)
        depth_m = None
        if with_depth and (depth := self.depth.get(name)):
            at = int(pairing.nearest(depth.stamps_ns, np.asarray(stamp_ns), 0))
            try:
                depth_m = None if at == NONE else depth.load(at)
            except InputError as error:
                problems.append(str(error))
        return replace(view, depth_m=depth_m, message=stream.message(position), bits=stream.bits)


@dataclass(frozen=True)
class Topic:
    name: str
    type: str
    messages: int


@dataclass(frozen=True)
class Source:
    name: str
    kind: str
    sequences: list[Sequence]
    problems: list[str] = field(default_factory=list)
    files: Callable[[], Iterable[Path]] = tuple
    """What it is read from, to tell whether that has changed."""
    topics: list[Topic] | None = None
    refusal: str = ""
    """Why it can be listed but not played."""


def files_in(*folders: Path | None) -> list[Path]:
    inside = (file for folder in folders if folder and folder.is_dir() for file in folder.iterdir())
    return sorted(file for file in inside if file.name[0] != ".")
