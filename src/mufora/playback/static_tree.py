"""`/tf_static`: a bag's own transforms, and ours around them."""

from contextlib import suppress

import numpy as np

from mufora.errors import InputError
from mufora.frames import Calibration
from mufora.frames.frame import LEFT
from mufora.messages import cdr, topics
from mufora.messages.transforms import Tree
from mufora.playback.outlets import frames_in_camera
from mufora.playback.profile import Profile
from mufora.sources.sequence import Sequence


class StaticTree:
    def __init__(self, profiles: list[Profile]) -> None:
        self._profiles = profiles
        self._state: object = None
        self._sent = b""

    def update(
        self, sequence: Sequence, index: int, calibration: Calibration | None, stamp_ns: int
    ) -> bytes | None:
        """Return the whole tree if it has changed: a late joiner gets only the last message."""
        static = next((r for r in sequence.recorded if r.topic == topics.TF_STATIC), None)
        passed = (
            int(np.searchsorted(static.messages.stamps_ns, sequence.stamps_ns[index], "right"))
            if static
            else 0
        )
        state = static and sequence, passed, calibration
        if state == self._state:
            return None
        self._state, tree = state, Tree()
        if static:
            for position in range(len(static.messages.stamps_ns)):
                with suppress(InputError):  # Later ones count only for frames that have none yet.
                    message = cdr.load(static.messages.load(position), cdr.TRANSFORMS)
                    tree.add(message, replace=position < passed)
        if calibration:
            self._attach(tree, sequence, calibration)
        content = tree.write(0)
        if content == self._sent or not tree.edges:
            return None
        self._sent = content
        return tree.write(stamp_ns)

    def _attach(self, tree: Tree, sequence: Sequence, calibration: Calibration) -> None:
        parent, parent_from_camera, known = (
            topics.BASE_FRAME,
            calibration.base_from_camera,
            tree.frames,
        )
        for topic in sequence.recorded:
            with suppress(InputError):
                if (
                    topic.role == LEFT
                    and (own := cdr.peek_frame_id(topic.messages.load(0))) in known
                ):
                    parent, parent_from_camera = own, np.eye(4)
        for profile in self._profiles:
            for frame, camera_from_frame in frames_in_camera(profile, calibration).items():
                if frame not in known and frame != parent:
                    tree.edges[frame] = parent, parent_from_camera @ camera_from_frame
            # A bag with /tf places its own vehicle on the map.
            placed = any(topic.topic == topics.TF for topic in sequence.recorded)
            if profile.map_frame and not placed and topics.BASE_FRAME not in tree.edges:
                tree.edges[topics.BASE_FRAME] = profile.map_frame, np.eye(4)
