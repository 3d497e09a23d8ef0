"""KITTI's object, tracking and odometry sets, and its raw drives."""

from mufora.sources.kitti.layouts import open_path

__all__ = ["open_path"]
