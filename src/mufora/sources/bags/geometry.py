"""A bag's rig at each moment, from its camera infos and transforms."""

from collections.abc import Mapping
from contextlib import suppress
from functools import cache, cached_property, lru_cache
from typing import Any

import numpy as np

from mufora.errors import InputError
from mufora.frames.poses import from_numbers
from mufora.frames.rig import Rig
from mufora.frames.transforms import BASE, Track, Transforms
from mufora.messages import cdr, topics
from mufora.messages.rig import CameraTopic, build_rig, is_named_rectified
from mufora.messages.transforms import read_edges
from mufora.sources.bags.clock import MAX_SKEW_NS
from mufora.sources.bags.index import BagTopic
from mufora.sources.bags.roles import Roles
from mufora.sources.bags.stretch import Stretch
from mufora.sources.pairing import nearest

_TRIES = 5


class Geometry:
    def __init__(
        self,
        bag: Mapping[str, BagTopic],
        roles: Roles,
        stretch: Stretch,
        stated_pair: tuple[str, str] | None,
        ours: bool,
    ) -> None:
        """In a bag that is `ours`, each message on `/tf_static` holds from its own time on."""
        self._roles, self._stretch, self._stated_pair, self._ours = (
            roles,
            stretch,
            stated_pair,
            ours,
        )
        self._topics = [topic for topic in bag.values() if topic.readable]
        self.problems: list[str] = []
        self.rectified = {n: is_named_rectified(c.images.name) for n, c in roles.cameras.items()}
        self._infos = {
            name: stretch.stream(camera.info, camera.info.raw)
            for name, camera in roles.cameras.items()
            if camera.info and len(stretch.indices(camera.info))
        }
        self._static = [
            stretch.stream(topic, topic.read, latched=True)
            for topic in self._topics
            if topic.type == cdr.TRANSFORMS and topic.name.endswith(topics.TF_STATIC)
        ]
        self.images = {n: stretch.images(c, self.problems) for n, c in roles.cameras.items()}
        self._size_of = cache(self._first_image_size)
        self._built = lru_cache(maxsize=4)(self._build)
        self._infos_at = lru_cache(maxsize=8)(self._raw_infos)

    def rig(self, stamp_ns: int) -> Rig:
        infos = self._infos_at(stamp_ns)
        latest = None
        if self._ours and self._static:
            latest = max(int(np.searchsorted(self._static[0].stamps_ns, stamp_ns, "right")) - 1, 0)
        return self._built(infos, latest, tuple(self.rectified.values()))

    def camera_topic(self, name: str, stamp_ns: int) -> CameraTopic:
        return self._camera_topic(name, self._raw_info(name, stamp_ns))

    def _raw_infos(self, stamp_ns: int) -> tuple[bytes, ...]:
        return tuple(self._raw_info(name, stamp_ns) for name in self._roles.cameras)

    def _raw_info(self, name: str, stamp_ns: int) -> bytes:
        """Return the nearest camera info without its stamp, so that equal ones compare equal."""
        with suppress(InputError, KeyError):
            stream = self._infos[name]
            raw = stream.load(int(nearest(stream.stamps_ns, np.asarray(stamp_ns), 2**62)))
            return cdr.restamped(raw, 0)
        return b""

    def _camera_topic(self, name: str, raw_info: bytes) -> CameraTopic:
        camera, info = self._roles.cameras[name], None
        with suppress(InputError):
            info = cdr.load(raw_info, cdr.CAMERA_INFO) if raw_info else None
        size = None
        if info and camera.info:
            size = self._size_of(name)
            if (info.width, info.height) != _first_size(
                camera.info
            ):  # Then the images changed too.
                size = info.width, info.height
        images = camera.images
        return CameraTopic(
            images.name, images.frame_id, size, info, self.rectified[name], camera.copy_of
        )

    def _first_image_size(self, name: str) -> tuple[int, int] | None:
        for position in range(min(len(self.images[name].stamps_ns), _TRIES)):
            with suppress(InputError):
                return self.images[name].layout(position).size
        return None

    def _build(self, infos: tuple[bytes, ...], static: int | None, rectified: object) -> Rig:
        cameras = {
            name: self._camera_topic(name, raw)
            for name, raw in zip(self._roles.cameras, infos, strict=True)
        }
        lidars = {name: topic.frame_id or name for name, topic in self._roles.clouds.items()}
        transforms = self._moving.copy()
        self._add_static(transforms, static)
        if not any(track.moves for track in transforms.tracks.values()):
            self._add_odometry(transforms)
        return build_rig(cameras, lidars, transforms, self._stated_pair)

    def _add_static(self, transforms: Transforms, only: int | None) -> None:
        """The last word on a frame holds throughout: it corrects the earlier ones."""
        for stream in self._static:
            for position in range(len(stream.stamps_ns)) if only is None else [only]:
                with suppress(InputError, IndexError):
                    for child, parent, _, numbers in read_edges(stream.load(position)):
                        matrix = from_numbers(numbers)
                        if not np.allclose(transforms.fixed.get(child, matrix), matrix, 0, 1e-6):
                            self.problems.append(
                                f"{stream.topic} places {child} anew; the last holds throughout"
                            )
                        transforms.fix(child, parent, matrix)

    @cached_property
    def _moving(self) -> Transforms:
        transforms = Transforms()
        for topic in self._topics:
            if topic.type == cdr.TRANSFORMS and topic.name.endswith(topics.TF):
                self._add_poses(transforms, topic)
        return transforms

    def _add_odometry(self, transforms: Transforms) -> None:
        """Odometry gives the vehicle's motion where `/tf` does not."""
        for child, (parent, track) in self._odometry.items():
            if child not in transforms.parents and child in {BASE, *transforms.frames}:
                transforms.parents[child], transforms.tracks[child] = parent, track

    @cached_property
    def _odometry(self) -> dict[str, tuple[str, Track]]:
        poses: dict[str, tuple[str, Track]] = {}
        for topic in sorted(self._topics, key=len):  # The one with the most messages wins.
            if topic.type == cdr.ODOMETRY:
                self._add_poses(own := Transforms(), topic)
                poses |= {child: (own.parents[child], track) for child, track in own.tracks.items()}
        return poses

    def _add_poses(self, transforms: Transforms, topic: BagTopic) -> None:
        stream = self._stretch.stream(topic, topic.read)
        for position, message_ns in enumerate(stream.stamps_ns.tolist()):
            with suppress(InputError):
                for child, parent, stamp_ns, numbers in read_edges(stream.load(position)):
                    stamp_ns -= self._stretch.shift_ns
                    on_our_clock = abs(stamp_ns - message_ns) <= MAX_SKEW_NS
                    transforms.add(child, parent, stamp_ns if on_our_clock else message_ns, numbers)


@lru_cache(maxsize=64)
def _first_size(infos: BagTopic) -> Any:
    return infos.first(lambda info: (info.width, info.height))
