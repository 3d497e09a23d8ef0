"""The transforms that a replay publishes: a bag's own, and ours around them."""

from typing import Any

import numpy as np

from mufora.frames import Array
from mufora.frames.poses import rotations, shifted, to_numbers
from mufora.frames.rig import Rig
from mufora.frames.transforms import BASE, Transforms
from mufora.messages import cdr
from mufora.messages.transforms import write_odometry, write_transforms
from mufora.playback.routes import Routes

MAP = "map"
_VELOCITY_STEP_NS = 20_000_000


def published_tree(routes: Routes, rig: Rig, publishes_poses: bool) -> Transforms:
    """Return a rig's transforms under the frame names that its topics carry."""
    is_bag, recorded = bool(routes.sequence.recorded), rig.transforms
    tree = recorded.copy() if is_bag else Transforms()
    if not is_bag and BASE in recorded.tracks:
        tree.parents[BASE], tree.tracks[BASE] = MAP, recorded.tracks[BASE]
    for output in routes.outputs:
        if output.frame_id in (BASE, *tree.frames) or output.type not in (cdr.IMAGE, cdr.CLOUD):
            continue
        camera = rig.cameras.get(output.sensor)
        parent = camera.frame_id if camera else rig.lidars.get(output.sensor, output.sensor)
        offset = camera.frame_from_camera if camera else shifted()
        if is_bag and parent in recorded.frames:
            tree.fix(output.frame_id, parent, offset)
        elif parent in recorded.fixed:
            tree.fix(output.frame_id, BASE, recorded.fixed[parent] @ offset)
    map_frame = (
        MAP if publishes_poses else next(filter(None, (p.map_frame for p in routes.profiles)), "")
    )
    if map_frame and not tree.tracks and map_frame not in tree.frames:  # It stands at the origin.
        if publishes_poses:
            tree.add(BASE, MAP, 0, to_numbers(shifted()))
        elif tree.frames:
            tree.fix(tree.ancestry(BASE)[-1], map_frame, shifted())
    return tree


def static_message(tree: Transforms, stamp_ns: int) -> bytes:
    """Return all fixed transforms: a late joiner gets only the last message."""
    return write_transforms(stamp_ns, ((c, tree.parents[c], m) for c, m in tree.fixed.items()))


def pose_message(tree: Transforms, recorded_ns: int, stamp_ns: int) -> bytes | None:
    map_from_base = tree.lookup(MAP, BASE, recorded_ns)
    return (
        None if map_from_base is None else write_transforms(stamp_ns, [(BASE, MAP, map_from_base)])
    )


def odometry_message(tree: Transforms, recorded_ns: int, stamp_ns: int) -> bytes | None:
    half_ns, seconds = _VELOCITY_STEP_NS // 2, _VELOCITY_STEP_NS / 1e9
    before, now, after = (tree.lookup(MAP, BASE, recorded_ns + ns) for ns in (-half_ns, 0, half_ns))
    if before is None or now is None or after is None:
        return None
    step: Array = np.linalg.inv(before) @ after
    turn = rotations().from_matrix(step[:3, :3]).as_rotvec()
    return write_odometry(cdr.header(stamp_ns, MAP), now, step[:3, 3] / seconds, turn / seconds)


def moving_samples(tree: Transforms, moments: dict[int, int]) -> list[Any]:
    """Return rows for `FrameInfo.transforms`. `moments` has the recorded time of each stamp."""
    return [
        (child, tree.parents[child], stamp_ns, to_numbers(pose))
        for child, track in tree.tracks.items()
        for stamp_ns, recorded_ns in moments.items()
        if (pose := track.at(recorded_ns)) is not None
    ]


def fixed_samples(tree: Transforms) -> list[Any]:
    return [(child, tree.parents[child], None, to_numbers(m)) for child, m in tree.fixed.items()]
