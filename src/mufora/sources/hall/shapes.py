"""The hall and its targets as meshes, in `base_link` axes: x ahead, y left, z up."""

from dataclasses import dataclass, field

import numpy as np
import trimesh

from mufora.frames import Array
from mufora.frames.classes import BALL
from mufora.frames.mufora_rig import BALL_RADIUS_M

Point = tuple[float, float, float]
LENGTH_M, HALF_WIDTH_M, HEIGHT_M = 70.0, 11.0, 7.0
PERSON_Y_M, BALL_Y_M, CAR_Y_M = 0.45, -0.95, 2.9
SKIN, JACKET, TROUSERS = (0.55, 0.33, 0.23), (0.025, 0.025, 0.03), (0.03, 0.07, 0.2)
PAINT = (0.05, 0.12, 0.33)


@dataclass(frozen=True)
class Part:
    mesh: trimesh.Trimesh
    rgb: Point
    """Linear reflectance."""
    target: str = ""
    """Its class, and a number where there are several."""
    surface: str = ""
    """The texture, if any: floor or wall."""
    smooth: bool = True
    placed: Array = field(default_factory=lambda: np.eye(4))


def ball_centre(distance_m: float) -> Point:
    return distance_m + BALL_RADIUS_M, BALL_Y_M, BALL_RADIUS_M


def scene(distance_m: float) -> list[Part]:
    ball = Part(_blob(ball_centre(distance_m), (BALL_RADIUS_M,) * 3, 4), (0.8, 0.8, 0.78), BALL)
    person = _placed(pedestrian(), distance_m, PERSON_Y_M, -125)
    return [*building(), *person, *_placed(car(), distance_m, CAR_Y_M, 0), ball]


def _blob(centre: Point, radii: Point, detail: int = 2) -> trimesh.Trimesh:
    sphere = trimesh.creation.icosphere(detail)
    return trimesh.Trimesh(sphere.vertices * radii + centre, sphere.faces, process=False)


def _hull(*blobs: tuple[Point, Point]) -> trimesh.Trimesh:
    points = np.vstack([_blob(centre, radii).vertices for centre, radii in blobs])
    return trimesh.convex.convex_hull(points)


def _limb(start: Point, start_m: float, end: Point, end_m: float) -> trimesh.Trimesh:
    return _hull((start, (start_m,) * 3), (end, (end_m,) * 3))


def _box(low: Point, high: Point) -> trimesh.Trimesh:
    return trimesh.creation.box(bounds=np.array([low, high]))


def building(length_m: float = LENGTH_M) -> list[Part]:
    w, h = HALF_WIDTH_M, HEIGHT_M
    walls = [
        _box((-6, w, 0), (length_m, w + 1, h)),
        _box((-6, -w - 1, 0), (length_m, -w, h)),
        _box((length_m, -w, 0), (length_m + 1, w, h)),
        _box((-6, -w, h), (length_m, w, h + 1)),
    ]
    pillars = [
        _box((x, y - 0.3, 0), (x + 0.5, y + 0.3, h))
        for x in range(6, int(length_m), 8)
        for y in (-w, w)
    ]
    return [
        Part(_box((-6, -w, -1), (length_m, w, 0)), (0.2, 0.2, 0.205), "", "floor", smooth=False),
        *(Part(wall, (0.55, 0.55, 0.52), "", "wall", smooth=False) for wall in walls),
        *(Part(pillar, (0.33, 0.35, 0.38), smooth=False) for pillar in pillars),
    ]


def _placed(parts: list[Part], x_m: float, y_m: float, yaw_deg: float) -> list[Part]:
    """Turn a target and put its nearest point `x_m` ahead."""
    turn: Array = trimesh.transformations.rotation_matrix(np.radians(yaw_deg), (0, 0, 1))
    for part in parts:
        part.mesh.apply_transform(turn)
    nearest_m = min(part.mesh.bounds[0, 0] for part in parts)
    for part in parts:
        part.mesh.apply_translation((x_m - nearest_m, y_m, 0))
    return parts


def pedestrian(stride: float = 1) -> list[Part]:
    """A 1.8 m adult in mid-stride, built facing along x."""
    skin, hair = SKIN, (0.02, 0.015, 0.01)
    jacket, trousers, shoes = JACKET, TROUSERS, (0.015, 0.015, 0.015)
    shapes = [
        (_blob((0.02, 0, 1.68), (0.098, 0.08, 0.115)), skin),
        (_blob((0.115, 0, 1.67), (0.018, 0.014, 0.025)), skin),
        (_blob((-0.005, 0, 1.715), (0.1, 0.086, 0.088)), hair),
        (_limb((0, 0, 1.5), 0.052, (0.01, 0, 1.6), 0.048), skin),
        (
            _hull(
                ((0, 0, 1.43), (0.1, 0.21, 0.09)),
                ((0.01, 0, 1.3), (0.135, 0.18, 0.12)),
                ((0, 0, 0.99), (0.12, 0.17, 0.05)),
            ),
            jacket,
        ),
        (_blob((0, 0, 0.93), (0.12, 0.17, 0.12)), trousers),
    ]
    for side in (1, -1):
        swing = side * stride
        hip, knee = (0, 0.09 * side, 0.9), (0.03 + 0.14 * swing, 0.1 * side, 0.5)
        ankle = (-0.03 + 0.28 * swing, 0.1 * side, 0.1)
        shoulder, elbow = (0, 0.21 * side, 1.43), (-0.03 - 0.1 * swing, 0.26 * side, 1.15)
        wrist = (0.04 - 0.19 * swing, 0.26 * side, 0.92)
        shapes += [
            (_limb(hip, 0.09, knee, 0.065), trousers),
            (_limb(knee, 0.065, ankle, 0.048), trousers),
            (_blob((ankle[0] + 0.06, ankle[1], 0.048), (0.14, 0.05, 0.048)), shoes),
            (_limb(shoulder, 0.06, elbow, 0.048), jacket),
            (_limb(elbow, 0.048, wrist, 0.038), jacket),
            (_blob((wrist[0] + 0.01, wrist[1], 0.84), (0.042, 0.026, 0.07)), skin),
        ]
    return [Part(mesh, rgb, "person") for mesh, rgb in shapes]


def car() -> list[Part]:
    """A hatchback seen from behind, built facing along x."""
    paint, glass, rubber = PAINT, (0.012, 0.016, 0.02), (0.01, 0.01, 0.01)

    def shell(radius_m: float, *corners: Point) -> trimesh.Trimesh:
        both = [(x, y * side, z) for x, y, z in corners for side in (1, -1)]
        return _hull(*((corner, (radius_m,) * 3) for corner in both))

    body = shell(
        0.12,
        *((0.14, 0.7, 0.38), (0.16, 0.7, 0.86), (0.8, 0.78, 0.32), (0.8, 0.78, 0.86)),
        *((3.2, 0.78, 0.32), (3.2, 0.77, 0.82), (4.05, 0.62, 0.36), (4.0, 0.6, 0.64)),
    )
    shapes = [
        (body, paint),
        (
            shell(0.05, (0.2, 0.7, 0.93), (3.15, 0.76, 0.9), (0.65, 0.56, 1.36), (2.3, 0.58, 1.38)),
            glass,
        ),
        (shell(0.04, (0.55, 0.56, 1.41), (1.4, 0.59, 1.45), (2.3, 0.57, 1.42)), paint),
        (
            shell(0.05, (0.03, 0.72, 0.32), (0.03, 0.72, 0.42), (0.3, 0.8, 0.35)),
            (0.02, 0.02, 0.022),
        ),
        (_box((0.0, -0.26, 0.6), (0.05, 0.26, 0.71)), (0.8, 0.8, 0.78)),
    ]
    for s in (1, -1):
        shapes += [
            (
                _hull(
                    ((0.08, 0.45 * s, 0.85), (0.07, 0.05, 0.05)),
                    ((0.14, 0.74 * s, 0.85), (0.12, 0.1, 0.08)),
                ),
                (0.55, 0.015, 0.01),
            ),
            (_limb((0.22, 0.72 * s, 0.95), 0.07, (0.66, 0.57 * s, 1.38), 0.06), paint),
            (_limb((1.7, 0.76 * s, 0.95), 0.045, (1.65, 0.6 * s, 1.4), 0.045), paint),
            (_limb((3.15, 0.76 * s, 0.92), 0.055, (2.3, 0.59 * s, 1.39), 0.055), paint),
            (_blob((2.8, 0.95 * s, 1.02), (0.05, 0.1, 0.06)), paint),
        ]
        for x in (0.75, 3.35):
            for radius_m, outer_m, rgb in ((0.32, 0.91, rubber), (0.2, 0.92, (0.45, 0.45, 0.47))):
                axle = [(x, 0.68 * s, 0.32), (x, outer_m * s, 0.32)]
                shapes.append((trimesh.creation.cylinder(radius_m, segment=axle), rgb))
    return [Part(mesh, rgb, "car", smooth=False) for mesh, rgb in shapes]
