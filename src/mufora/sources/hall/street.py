"""A longer hall with varied people and cars on both sides of the rig's lane."""

from dataclasses import replace

import numpy as np

from mufora.frames.poses import pose, rotations
from mufora.sources.hall import shapes
from mufora.sources.hall.shapes import Part, Point

LENGTH_M = 125.0
PEOPLE, CARS = 36, 16
_FIRST_M, _LAST_M = 12.0, 118.0
_CLOTHES: list[Point] = [
    *((0.025, 0.025, 0.03), (0.03, 0.07, 0.2), (0.5, 0.03, 0.02), (0.7, 0.7, 0.68)),
    *((0.2, 0.2, 0.21), (0.04, 0.18, 0.05), (0.7, 0.45, 0.02), (0.25, 0.15, 0.07)),
]
_SKINS: list[Point] = [(0.55, 0.33, 0.23), (0.33, 0.17, 0.1), (0.12, 0.06, 0.035)]
_PAINTS: list[Point] = [
    *((0.05, 0.12, 0.33), (0.75, 0.75, 0.74), (0.02, 0.02, 0.022), (0.45, 0.02, 0.02)),
    *((0.3, 0.31, 0.33), (0.03, 0.14, 0.07)),
]


def scene() -> list[Part]:
    rng, parts = np.random.default_rng(0), shapes.building(LENGTH_M)
    walkers, car = [shapes.pedestrian(stride) for stride in (1, 0.3, -0.8)], shapes.car()

    def pick(colours: list[Point]) -> Point:
        return colours[rng.integers(len(colours))]

    for number, x_m in enumerate(np.linspace(_FIRST_M, _LAST_M, PEOPLE)):
        colours = {
            shapes.JACKET: pick(_CLOTHES),
            shapes.TROUSERS: pick(_CLOTHES),
            shapes.SKIN: pick(_SKINS),
        }
        size = rng.uniform(0.8, 1.06) * np.array([*[rng.uniform(1, 1.2)] * 2, 1])
        place = x_m, (-1) ** number * rng.uniform(1.2, 4.8), rng.uniform(0, 360)
        parts += _one(walkers[number % 3], f"person {number + 1}", colours, size, *place)
    for number, x_m in enumerate(np.linspace(_FIRST_M + 6, _LAST_M, CARS)):
        size = rng.uniform((0.92, 0.95, 0.88), (1.15, 1.05, 1.05))
        place = x_m, (-1) ** number * rng.uniform(7, 8.8), rng.uniform(-35, 35)
        parts += _one(car, f"car {number + 1}", {shapes.PAINT: pick(_PAINTS)}, size, *place)
    return parts


def _one(
    model: list[Part],
    target: str,
    colours: dict[Point, Point],
    size: np.ndarray,
    x_m: float,
    y_m: float,
    yaw_deg: float,
) -> list[Part]:
    turn = rotations().from_euler("z", yaw_deg, degrees=True).as_matrix()
    placed = pose(turn * size, (x_m, y_m, 0))
    return [
        replace(part, target=target, rgb=colours.get(part.rgb, part.rgb), placed=placed)
        for part in model
    ]
