"""Falling leaves: the same ones in every camera and LiDAR, and from frame to frame."""

from dataclasses import dataclass, replace

import cv2
import numpy as np

from mufora.frames import Array, Cloud, Frame, Image, Scan, View
from mufora.frames.arrays import columns, lengths, transform
from mufora.frames.poses import mounted
from mufora.weather.beams import with_ranges
from mufora.weather.image_facts import assumed_lens
from mufora.weather.weather import Weather

REACH_M, _TOP_M, _NEAREST_M = 20.0, 6.0, 0.5
_LENGTH_M, _WIDTH_M, _FALL_MS, _SWAY_M = 0.09, 0.06, 1.0, 0.25
_COLOURS = np.array([(0.2, 0.65, 1.25), (0.15, 0.35, 1.05), (0.25, 0.5, 0.75), (0.25, 1.1, 1.35)])
"""BGR, as multiples of the image's mean level."""
_LOOP_NS = 3600 * 10**9


@dataclass(frozen=True)
class _Leaves:
    xyz: Array
    """3 x N, in base_link."""
    turn: Array
    facing: Array
    """The share of its width that each shows."""
    colour: Array

    @classmethod
    def at(cls, frame: Frame, weather: Weather, stamp_ns: int) -> "_Leaves":
        """They fill a box that repeats across the world, so the vehicle drives through them."""
        size_m = np.array([[2 * REACH_M], [2 * REACH_M], [_TOP_M]])
        count = round(weather.medium_at(stamp_ns).leaves_per_m3 * size_m.prod())
        draws = weather.rng(frame.sequence, "leaves", 0).random((count, 6)).T
        time_s = stamp_ns % _LOOP_NS / 1e9
        phase = 2 * np.pi * (draws[3] + (0.5 + draws[4]) * time_s)
        drift_m = [_SWAY_M * np.sin(phase), _SWAY_M * np.cos(phase), 0 * phase - _FALL_MS * time_s]
        pose = np.eye(4) if frame.world_from_base is None else frame.world_from_base
        offset_m = np.array([[REACH_M], [REACH_M], [0]])
        around = (draws[:3] * size_m + drift_m - pose[:3, 3:] * (offset_m > 0)) % size_m - offset_m
        facing = np.abs(np.cos(phase)).clip(0.15)
        colour = _COLOURS[(draws[5] * len(_COLOURS)).astype(int)]
        return cls(pose[:3, :3].T @ around, phase / 3, facing, colour)


def falling_leaves(frame: Frame, weather: Weather) -> Frame:
    if not weather.medium_at(frame.stamp_ns).leaves_per_m3:
        return frame
    images = {
        n: _in_image(v, _Leaves.at(frame, weather, v.stamp_ns)) for n, v in frame.views.items()
    }
    scans = {
        name: replace(scan, cloud=_in_cloud(scan, _Leaves.at(frame, weather, scan.stamp_ns)))
        for name, scan in frame.scans.items()
    }
    return replace(frame.with_images(images), scans=scans)


def _in_image(view: View, leaves: _Leaves) -> Image:
    assert view.depth_m is not None
    lens, image, placed = assumed_lens(view), view.image.copy(), view.base_from_camera
    if placed is None:
        placed = mounted().copy()
        placed[2, 3] = _TOP_M / 4
    xyz = transform(np.linalg.inv(placed), leaves.xyz)
    seen, pixel = lens.pixels(xyz)
    depth_m = lens.depth(xyz)[seen]
    shown = (depth_m > _NEAREST_M) & (depth_m < np.minimum(view.depth_m.ravel()[pixel], REACH_M))
    level = image[::8, ::8].mean()
    for place in np.flatnonzero(shown)[np.argsort(-depth_m[shown])]:
        leaf, half_px = seen[place], 8 * lens.fx / depth_m[place]  # In sixteenths of a pixel.
        centre = 16 * int(pixel[place] % lens.width), 16 * int(pixel[place] // lens.width)
        axes = round(half_px * _LENGTH_M), round(half_px * _WIDTH_M * leaves.facing[leaf])
        colour, angle = (
            (leaves.colour[leaf] * level).clip(0, 255).tolist(),
            np.degrees(leaves.turn[leaf]) % 180,
        )
        cv2.ellipse(image, centre, axes, angle, 0, 360, colour, cv2.FILLED, cv2.LINE_AA, 4)
    return image


def _in_cloud(scan: Scan, leaves: _Leaves) -> Cloud:
    from scipy.spatial import KDTree

    assert scan.origin is not None
    placed, start = scan.base_from_cloud, scan.origin[:, None]
    if placed is None:
        placed = np.eye(4)
        placed[2, 3] = _TOP_M / 4
    beams, to_leaves = (
        columns(scan.cloud) - start,
        transform(np.linalg.inv(placed), leaves.xyz) - start,
    )
    range_m, leaf_m = np.nan_to_num(lengths(beams), posinf=0), lengths(to_leaves)
    valid = np.flatnonzero(range_m > _NEAREST_M)
    near = np.flatnonzero((leaf_m > _NEAREST_M) & (leaf_m < REACH_M))
    radius_m = np.sqrt(_LENGTH_M * _WIDTH_M * leaves.facing[near]) / 2
    hits = KDTree((beams[:, valid] / range_m[valid]).T, balanced_tree=False).query_ball_point(
        (to_leaves[:, near] / leaf_m[near]).T, radius_m / leaf_m[near]
    )
    new_range_m = range_m.copy()
    struck = valid[np.concatenate([[], *hits]).astype(int)]
    np.minimum.at(new_range_m, struck, np.repeat(leaf_m[near], list(map(len, hits))))
    return with_ranges(
        scan.cloud, beams, start, new_range_m / range_m.clip(1e-9), new_range_m < range_m
    )
