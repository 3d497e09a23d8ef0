"""Casts the cameras' and LiDARs' rays into the hall."""

from dataclasses import dataclass

import cv2
import numpy as np
from embreex import mesh_construction, rtcore_scene

from mufora.frames import Array, mufora_rig
from mufora.frames.arrays import transform
from mufora.frames.classes import TARGETS
from mufora.sources.hall import shapes

_SAMPLES = 2  # Per pixel and axis: a pedestrian at 50 m is five pixels wide.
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
    def __init__(self, distance_m: float) -> None:
        self._parts = parts = shapes.scene(distance_m)
        triangles = np.concatenate([part.mesh.triangles for part in parts]).astype(np.float32)
        self._part_of = np.repeat(np.arange(len(parts)), [len(p.mesh.faces) for p in parts])
        self._normals = np.concatenate([_normals(part) for part in parts]).astype(np.float32)
        self._bgr = np.array([part.rgb[::-1] for part in parts], np.float32)
        self._floor = np.array([part.surface == "floor" for part in parts])
        self._wall = np.array([part.surface == "wall" for part in parts])
        self._points = {
            t: np.vstack([_surface(p) for p in parts if p.target == t]) for t in TARGETS
        }
        self._scene = rtcore_scene.EmbreeScene(robust=True)
        mesh_construction.TriangleMesh(self._scene, triangles)

    def cast(self, origin: Array, directions: Array) -> Hits:
        shape = directions.shape[:2]
        directions = np.ascontiguousarray(directions, np.float32)
        origins = np.ascontiguousarray(np.broadcast_to(origin, directions.shape), np.float32)
        found = self._scene.run(origins.reshape(-1, 3), directions.reshape(-1, 3), output=1)
        triangle = found["primID"].reshape(shape)
        along = found["tfar"].reshape(shape).clip(0, 2 * shapes.LENGTH_M)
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
        on_floor = self._floor[hits.part]
        x, y = hits.xyz[..., 0], hits.xyz[..., 1]
        for name, points in self._points.items():
            low, high = points.min(axis=0).astype("f4"), points.max(axis=0).astype("f4")
            (cx, cy, _), (rx, ry, _) = (low + high) / 2, (high - low) / 2
            reach = ((x - cx) / rx) ** 2, ((y - cy) / ry) ** 2
            fall = reach[0] ** 2 + reach[1] ** 2 if name == "car" else reach[0] + reach[1]
            lit *= 1 - on_floor * np.float32(0.9 if name == "car" else 0.5) / (1 + fall * fall)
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
        """Return each target's box and nearest point, or NaN if it is out of view."""
        camera, rows = mufora_rig.LENS, []
        for points in self._points.values():
            xyz = transform(np.linalg.inv(world_from_camera), points.T)
            u, v = camera.project(xyz)
            seen = (
                (np.abs(u - camera.width / 2) <= camera.width / 2) & (v >= 0) & (v <= camera.height)
            )
            if not seen.any():
                rows.append([np.nan] * 7)
                continue
            # Boxes count from the corner of the first pixel, projections from its centre.
            box = [
                u[seen].min() + 0.5,
                v[seen].min() + 0.5,
                u[seen].max() + 0.5,
                v[seen].max() + 0.5,
            ]
            rows.append([*box, *xyz[:, np.linalg.norm(xyz, axis=0).argmin()]])
        return np.array(rows)


def _normals(part: shapes.Part) -> Array:
    mesh = part.mesh
    return np.asarray(mesh.vertex_normals[mesh.faces].mean(1) if part.smooth else mesh.face_normals)


def _surface(part: shapes.Part) -> Array:
    """Return the corners and points on the faces, since a flat face can be nearest."""
    points, _ = part.mesh.sample(int(300 * part.mesh.area) + 1, return_index=True, seed=0)
    return np.vstack([part.mesh.vertices, points])


def _grain(u: Array, v: Array) -> Array:
    return cv2.remap(_GRAIN, u, v, cv2.INTER_LINEAR, borderMode=cv2.BORDER_WRAP)
