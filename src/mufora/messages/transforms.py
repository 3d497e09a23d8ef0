"""Poses, TF messages and the tree that they form."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from mufora.frames import Array, Calibration
from mufora.frames.calibration import mounted, pose
from mufora.messages import cdr
from mufora.messages.images import read_camera_info

BASE_FRAMES = ("base_link", "base_footprint")


def vector(xyz: Any, name: str = "Vector3") -> Any:
    return cdr.new(f"geometry_msgs/{name}", *map(float, xyz))


def quaternion(rotation: Array) -> Any:
    from scipy.spatial.transform import Rotation

    return vector(Rotation.from_matrix(rotation).as_quat(), "Quaternion")


def write_pose(matrix: Array) -> Any:
    return cdr.new("geometry_msgs/Pose", vector(matrix[:3, 3], "Point"), quaternion(matrix[:3, :3]))


def read_pose(position: Any, orientation: Any) -> Array:
    from scipy.spatial.transform import Rotation

    xyzw = np.array([orientation.x, orientation.y, orientation.z, orientation.w])
    usable = np.isfinite(xyzw).all() and xyzw.any()  # Many publishers leave it at zero.
    rotation = Rotation.from_quat(xyzw).as_matrix() if usable else np.eye(3)
    return pose(rotation, (position.x, position.y, position.z))


class Tree:
    """The newest transform of each frame to its parent."""

    def __init__(self) -> None:
        self.edges: dict[str, tuple[str, Array]] = {}

    def add(self, message: Any, replace: bool = True) -> None:
        for edge in message.transforms:
            child = edge.child_frame_id.lstrip("/")
            if replace or child not in self.edges:
                matrix = read_pose(edge.transform.translation, edge.transform.rotation)
                self.edges[child] = edge.header.frame_id.lstrip("/"), matrix

    @property
    def frames(self) -> set[str]:
        return {*self.edges, *(parent for parent, _ in self.edges.values())}

    def lookup(self, target: str, source: str) -> Array | None:
        """Return `target_from_source`, or None if nothing joins them."""
        (root, from_source), (other, from_target) = self._root(source), self._root(target)
        return np.linalg.inv(from_target) @ from_source if root == other else None

    def _root(self, frame: str) -> tuple[str, Array]:
        matrix: Array = np.eye(4)
        for _ in self.edges:  # Bounded, as a bag's tree can hold a loop.
            if frame not in self.edges:
                break
            frame, step = self.edges[frame]
            matrix = step @ matrix
        return frame, matrix

    def write(self, stamp_ns: int) -> bytes:
        edges = [
            cdr.new(
                "geometry_msgs/TransformStamped",
                cdr.header(stamp_ns, parent),
                child,
                cdr.new("geometry_msgs/Transform", vector(m[:3, 3]), quaternion(m[:3, :3])),
            )
            for child, (parent, m) in self.edges.items()
        ]
        return cdr.dump(cdr.new(cdr.TRANSFORMS, edges))

    def calibration(
        self,
        left_info: Any,
        right_info: Any,
        lidar_frames: Mapping[str, str],
        rectified: bool = True,
    ) -> Calibration | None:
        left = read_camera_info(left_info, rectified) if left_info else None
        if left is None:
            return None
        right = read_camera_info(right_info) if right_info and rectified else None
        frame = left_info.header.frame_id.lstrip("/")
        found = {name: self.lookup(frame, lidar) for name, lidar in lidar_frames.items()}
        bases = (self.lookup(base, frame) for base in BASE_FRAMES if base != frame)
        return Calibration(
            left[0],
            right[1] - left[1] if right and right[1] > left[1] else None,
            {name: matrix for name, matrix in found.items() if matrix is not None},
            next((base for base in bases if base is not None), mounted()),
        )
