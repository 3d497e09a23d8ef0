"""Poses, TF messages and odometry."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from mufora.frames import Array
from mufora.frames.poses import from_numbers, to_numbers
from mufora.frames.transforms import BASE, Transforms
from mufora.messages import cdr

Edge = tuple[str, str, int, tuple[float, ...]]
"""Child, parent, stamp, and the child's position and quaternion."""


def vector(xyz: Any, name: str = "Vector3") -> Any:
    return cdr.new(f"geometry_msgs/{name}", *map(float, xyz))


def write_pose(matrix: Array) -> Any:
    numbers = to_numbers(matrix)
    position, orientation = vector(numbers[:3], "Point"), vector(numbers[3:], "Quaternion")
    return cdr.new("geometry_msgs/Pose", position, orientation)


def read_pose(pose: Any) -> Array:
    return from_numbers(_numbers(pose.position, pose.orientation))


def _numbers(position: Any, rotation: Any) -> tuple[float, ...]:
    return position.x, position.y, position.z, rotation.x, rotation.y, rotation.z, rotation.w


def read_edges(message: Any) -> Iterator[Edge]:
    """Yield the transforms of a TFMessage, or the one of an Odometry."""
    if message.__msgtype__ == cdr.ODOMETRY:
        stamped = [(message, _numbers(message.pose.pose.position, message.pose.pose.orientation))]
    else:
        stamped = [
            (edge, _numbers(edge.transform.translation, edge.transform.rotation))
            for edge in message.transforms
        ]
    for edge, numbers in stamped:
        child, parent = edge.child_frame_id.lstrip("/"), edge.header.frame_id.lstrip("/")
        if child and parent and child != parent:
            yield child, parent, cdr.stamp_of(edge.header), numbers


def add_message(transforms: Transforms, raw: bytes, static: bool) -> None:
    for child, parent, stamp_ns, numbers in read_edges(cdr.load(raw, cdr.TRANSFORMS)):
        if static:
            transforms.fix(child, parent, from_numbers(numbers))
        else:
            transforms.add(child, parent, stamp_ns, numbers)


def write_transforms(stamp_ns: int, edges: Iterable[tuple[str, str, Array]]) -> bytes:
    """`edges` are child, parent and `parent_from_child`."""
    stamped = []
    for child, parent, matrix in edges:
        pose = write_pose(matrix)
        moved = cdr.new("geometry_msgs/Transform", vector(matrix[:3, 3]), pose.orientation)
        header = cdr.header(stamp_ns, parent)
        stamped.append(cdr.new("geometry_msgs/TransformStamped", header, child, moved))
    return cdr.dump(cdr.new(cdr.TRANSFORMS, stamped))


def write_odometry(header: Any, world_from_base: Array, linear: Array, angular: Array) -> bytes:
    """The velocities are in `base_link`."""
    unknown = np.zeros(36)
    pose = cdr.new("geometry_msgs/PoseWithCovariance", write_pose(world_from_base), unknown)
    twist = cdr.new("geometry_msgs/Twist", vector(linear), vector(angular))
    motion = cdr.new("geometry_msgs/TwistWithCovariance", twist, unknown)
    return cdr.dump(cdr.new(cdr.ODOMETRY, header, BASE, pose, motion))
