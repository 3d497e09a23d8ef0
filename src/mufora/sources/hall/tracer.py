"""Casts the cameras' and LiDARs' rays into the hall."""

from dataclasses import dataclass
from functools import cache
from typing import Any

import cv2
import numpy as np
from embreex import mesh_construction, rtcore_scene

from mufora.frames import Array, mufora_rig
from mufora.frames.arrays import transform
from mufora.sources.hall import shapes

_SAMPLES = 2  # Per pixel and axis: a pedestrian at 50 m is five pixels wide.
_SHADOW_RADII = 6
_CEILING_LIGHT = np.array([-0.35, 0.2, 0.915], np.float32)
_HEADLIGHT = np.array([1.5, 0, 0.7], np.float32)
_GRAIN = np.random.default_rng(0).random((256, 256), np.float32)


@dataclass(frozen=True)
class Hits:
    """Rows x columns of rays."""

    along: Array
    xyz: Array
    normal: Array
    bgr: Array
    part: Array


class Tracer:
    def __init__(self, parts: list[shapes.Part]) -> None:
        corners = [_moved(part, part.mesh.triangles) for part in parts]
        triangles = np.concatenate(corners).astype(np.float32)
        self.targets = list(dict.fromkeys(part.target for part in parts if part.target))
        self._target_of = np.array([[*self.targets, ""].index(part.target) for part in parts])
        self._farthest_m = 2 * float(triangles[..., 0].max() - 1)
        self._part_of = np.repeat(np.arange(len(parts)), [len(p.mesh.faces) for p in parts])
        self._normals = np.concatenate([_normals(part) for part in parts]).astype(np.float32)
        self._bgr = np.array([part.rgb[::-1] for part in parts], np.float32)
        self._floor = np.array([part.surface == "floor" for part in parts])
        self._wall = np.array([part.surface == "wall" for part in parts])
        surface = cache(_surface)  # Targets share their meshes.
        self._points = {
            name: np.vstack([_moved(p, surface(p.mesh)) for p in parts if p.target == name])
            for name in self.targets
        }
        self._scene = rtcore_scene.EmbreeScene(robust=True)
        mesh_construction.TriangleMesh(self._scene, triangles)

    def cast(self, origin: Array, directions: Array) -> Hits:
        shape = directions.shape[:2]
        directions = np.ascontiguousarray(directions, np.float32)
        origins = np.ascontiguousarray(np.broadcast_to(origin, directions.shape), np.float32)
        found = self._scene.run(origins.reshape(-1, 3), directions.reshape(-1, 3), output=1)
        triangle = found["primID"].reshape(shape)
        along = found["tfar"].reshape(shape).clip(0, self._farthest_m)
        xyz, part = origins + directions * along[..., None], self._part_of[triangle]
        bgr = self._bgr[part] * self._texture(xyz, part, along)[..., None]
        return Hits(along, xyz, self._normals[triangle], bgr, part)

    def _texture(self, xyz: Array, part: Array, along: Array) -> Array:
        x, y, z = xyz[..., 0], xyz[..., 1], xyz[..., 2]
        floor = 0.6 + 0.35 * _grain(x * 0.4, y * 0.4) + 0.2 * _grain(x * 2.5, y * 2.5)
        floor += 0.1 + 0.35 * (_grain(x * 22, y * 22) - 0.5) / (1 + along / 8)
        lane = (np.abs(np.abs(y + 0.2) - 1.75) < 0.06) & (x % 6 < 3)
        floor = np.where(lane, 3.2, floor)
        wall = (0.85 + 0.25 * _grain((x + y) * 0.8, z * 0.8)) * np.where(z < 1.0, 0.7, 1)
        wall *= np.where(((x + y) % 2 < 0.06) | (z % 2.5 < 0.04), 0.65, 1)
        return np.where(self._floor[part], floor, np.where(self._wall[part], wall, 1)).astype("f4")

    def _shade(self, hits: Hits) -> Array:
        """Return the light from the ceiling lamps, with soft shadows under the targets."""
        lit = 0.55 + 0.15 * hits.normal[..., 2] + 0.55 * (hits.normal @ _CEILING_LIGHT).clip(0)
        on_floor = np.flatnonzero(self._floor[hits.part])
        x, y, _ = hits.xyz.reshape(-1, 3)[on_floor].T.copy()
        for name, (low, high) in zip(self.targets, self.bounds().astype("f4"), strict=True):
            (cx, cy, _), (rx, ry, _) = (low + high) / 2, (high - low) / 2
            near = np.flatnonzero(np.abs(x - cx) < _SHADOW_RADII * rx)
            reach = ((x[near] - cx) / rx) ** 2, ((y[near] - cy) / ry) ** 2
            is_car = name.startswith("car")
            fall = reach[0] ** 2 + reach[1] ** 2 if is_car else reach[0] + reach[1]
            lit.ravel()[on_floor[near]] *= 1 - (0.9 if is_car else 0.5) / (1 + fall * fall)
        return np.asarray(hits.bgr * lit[..., None])

    def view(self, world_from_camera: Array) -> dict[str, Array]:
        """Return linear light under the lamps, the headlights and off a wet floor; and depth."""
        camera, origin = mufora_rig.LENS, world_from_camera[:3, 3]
        size = camera.width, camera.height

        def directions(samples: int) -> Array:
            v, u = (np.indices((size[1] * samples, size[0] * samples)) + 0.5) / samples - 0.5
            return np.moveaxis(camera.rays(u, v), 0, -1) @ world_from_camera[:3, :3].T

        fine = self.cast(origin, directions(_SAMPLES))
        lamps = cv2.resize(self._shade(fine), size, interpolation=cv2.INTER_AREA)
        beam = fine.xyz - _HEADLIGHT
        reach_m = np.linalg.norm(beam, axis=-1)
        facing = np.abs(np.einsum("ijk,ijk->ij", beam, fine.normal)) / reach_m
        spot = np.exp(-((beam[..., 1] / reach_m / 0.4) ** 2) - (beam[..., 2] / reach_m / 0.25) ** 2)
        glare = fine.bgr * (spot * (0.15 + facing) * 300 / (reach_m**2 + 150))[..., None]
        rays = directions(1)
        centre = self.cast(origin, rays)
        wet = self._floor[centre.part][..., None]
        mirror = self.cast(
            centre.xyz + np.array([0, 0, 1e-3]), rays * np.where(wet, (1, 1, -1), -1)
        )
        grazing = 1 - np.abs(rays[..., 2:]) / np.linalg.norm(rays, axis=-1, keepdims=True)
        fresnel = 0.02 + 0.6 * grazing**5  # Schlick's, damped by ripples.
        reflected = cv2.GaussianBlur(self._shade(mirror), (3, 17), 0)  # Rain roughens the film.
        return {
            "lamps": lamps,
            "headlights": cv2.resize(glare, size, interpolation=cv2.INTER_AREA),
            "wet": np.where(wet, 0.5 * lamps * (1 - fresnel) + fresnel * reflected, lamps),
            "depth_m": centre.along,
        }

    def scan(self, world_from_lidar: Array, lines: int) -> Array:
        """Return rows of unit direction, range and reflectance for a Qb2 with z down."""
        up, left = np.radians(np.meshgrid(np.linspace(-20, 25, lines), np.linspace(-45, 45, 181)))
        own = np.stack([np.cos(up) * np.sin(left), np.cos(up) * np.cos(left), -np.sin(up)], -1)
        hits = self.cast(world_from_lidar[:3, 3], own @ world_from_lidar[:3, :3].T)
        # Dark paint and cloth reflect more in the near infrared than they look.
        reflectance = 0.1 + 0.8 * hits.bgr.mean(axis=-1)
        return np.dstack([own, hits.along, reflectance]).reshape(-1, 5).astype(np.float32)

    def bounds(self) -> Array:
        """Return each target's lowest and highest corner."""
        return np.array([[p.min(axis=0), p.max(axis=0)] for p in self._points.values()])

    def labels(self, world_from_camera: Array) -> Array:
        """Return each target's box, nearest point and hidden share, or NaN if out of view."""
        camera, origin, rows = mufora_rig.LENS, world_from_camera[:3, 3], []
        for number, points in enumerate(self._points.values()):
            xyz = transform(np.linalg.inv(world_from_camera), points.T)
            u, v = camera.project(xyz)
            seen = (
                (np.abs(u - camera.width / 2) <= camera.width / 2) & (v >= 0) & (v <= camera.height)
            )
            seen &= xyz[2] > 0
            if not seen.any():
                rows.append([np.nan] * 8)
                continue
            hits = self.cast(origin, (points[::8] - origin)[None])
            is_free = (self._target_of[hits.part[0]] == number) | (hits.along[0] > 1)
            hidden = 1 - (seen[::8] & is_free).mean()
            # Boxes count from the corner of the first pixel, projections from its centre.
            box = [
                u[seen].min() + 0.5,
                v[seen].min() + 0.5,
                u[seen].max() + 0.5,
                v[seen].max() + 0.5,
            ]
            rows.append([*box, *xyz[:, np.linalg.norm(xyz, axis=0).argmin()], hidden])
        return np.array(rows)


def _moved(part: shapes.Part, points: Array) -> Array:
    return np.asarray(points @ part.placed[:3, :3].T + part.placed[:3, 3])


def _normals(part: shapes.Part) -> Array:
    mesh, turn = part.mesh, part.placed[:3, :3]
    normals = mesh.vertex_normals[mesh.faces].mean(1) if part.smooth else mesh.face_normals
    return np.asarray(normals @ (turn / np.linalg.norm(turn, axis=0)).T)


def _surface(mesh: Any) -> Array:
    """Return the corners and points on the faces, since a flat face can be nearest."""
    points, _ = mesh.sample(int(300 * mesh.area) + 1, return_index=True, seed=0)
    return np.vstack([mesh.vertices, points])


def _grain(u: Array, v: Array) -> Array:
    return cv2.remap(_GRAIN, u, v, cv2.INTER_LINEAR, borderMode=cv2.BORDER_WRAP)
