"""How a camera turns directions into pixels. OpenCV does the distortion."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache

import cv2
import numpy as np

from mufora.frames.arrays import Array, lengths

_CRITERIA = cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 100, 1e-7
_undistort = getattr(cv2, "undistortPointsIter", cv2.undistortPoints)  # One function from 5.0.
_MAX_ANGLE_DEG = 89.5
"""From the axis. OpenCV's models end at 90."""
_GRID = 129


@dataclass(frozen=True)
class Lens:
    """The centre of the first pixel is 0, 0. A box counts from its corner, half a pixel before."""

    width: int
    height: int
    fx: float
    fy: float
    cx: float
    cy: float
    distortion: tuple[float, ...] = ()
    """OpenCV's coefficients. Without any, a lens that is no fisheye is a pinhole."""
    fisheye: bool = False

    @property
    def size(self) -> tuple[int, int]:
        return self.width, self.height

    @property
    def is_pinhole(self) -> bool:
        return not self.distortion and not self.fisheye

    @property
    def matrix(self) -> Array:
        return np.array([[self.fx, 0, self.cx], [0, self.fy, self.cy], [0, 0, 1]])

    def pinhole(self) -> "Lens":
        return replace(self, distortion=(), fisheye=False)

    def with_distortion(self, coefficients: Sequence[float]) -> "Lens":
        """Take up to 14 coefficients of OpenCV's usual model, which ROS calls plumb_bob."""
        if not any(coefficients):
            return self
        length = next((n for n in (5, 8, 12, 14) if n >= len(coefficients)), None)
        if length is None:
            raise ValueError(f"{len(coefficients)} distortion coefficients")
        return replace(self, distortion=(*map(float, coefficients), *[0.0] * length)[:length])

    def cropped(self, left: int, top: int, width: int, height: int) -> "Lens":
        return replace(self, width=width, height=height, cx=self.cx - left, cy=self.cy - top)

    def scaled(self, by_x: float, by_y: float) -> "Lens":
        return replace(
            self,
            width=int(self.width * by_x + 1e-6),
            height=int(self.height * by_y + 1e-6),
            fx=self.fx * by_x,
            fy=self.fy * by_y,
            cx=(self.cx + 0.5) * by_x - 0.5,
            cy=(self.cy + 0.5) * by_y - 0.5,
        )

    def fitted_to(self, width: int, height: int) -> "Lens | None":
        """Return the lens of the image after a resize, or None if it may have been cropped."""
        if (width, height) == self.size:
            return self
        by_x, by_y = width / self.width, height / self.height
        return self.scaled(by_x, by_y) if abs(by_x / by_y - 1) < 0.02 else None

    def project(self, xyz: Array) -> tuple[Array, Array]:
        """Return the column and row of 3 x N points; NaN for those that the lens cannot show."""
        inverse_z = 1 / np.where(xyz[2] > 1e-3, xyz[2], np.nan)
        x, y = xyz[0] * inverse_z, xyz[1] * inverse_z
        if self.is_pinhole:
            return x * self.fx + self.cx, y * self.fy + self.cy
        shown = np.flatnonzero(x * x + y * y < self._widest**2)
        pixels = np.full((2, len(x)), np.nan, x.dtype)
        if len(shown):
            pixels[:, shown] = self._distorted(x[shown], y[shown])
        return pixels[0], pixels[1]

    def rays(self, u: Array, v: Array) -> Array:
        """Return the point at depth 1 behind each pixel, with x, y and z along the first axis."""
        if self.is_pinhole:
            return np.array([(u - self.cx) / self.fx, (v - self.cy) / self.fy, np.ones_like(u)])
        x, y = self._undistorted(u.ravel(), v.ravel())
        rays = np.array([x, y, np.ones_like(x)])
        return np.asarray(rays / self.depth(rays)).reshape(3, *u.shape)

    def depth(self, xyz: Array) -> Array:
        """What depth maps hold: the distance along the axis, or for a fisheye along the ray."""
        return lengths(xyz) if self.fisheye else np.asarray(xyz[2])

    def pixels(self, xyz: Array) -> tuple[Array, Array]:
        """Return the indices of the points in view, and their pixels in the flattened image."""
        u, v = self.project(xyz)
        u, v = np.rint(u), np.rint(v)
        seen = np.flatnonzero((u >= 0) & (u < self.width) & (v >= 0) & (v < self.height))
        return seen, v[seen].astype(np.intp) * self.width + u[seen].astype(np.intp)

    def _distorted(self, x: Array, y: Array) -> Array:
        if self.fisheye:
            points = np.column_stack([x, y]).astype(float)[:, None]
            pixels = cv2.fisheye.distortPoints(points, self.matrix, np.array(self.distortion))
        else:
            points, still = np.column_stack([x, y, np.ones_like(x)]).astype(float), np.zeros(3)
            pixels = cv2.projectPoints(
                points, still, still, self.matrix, np.array(self.distortion)
            )[0]
        return np.asarray(pixels.reshape(-1, 2).T)

    def _undistorted(self, u: Array, v: Array) -> Array:
        """A pixel that no direction reaches, as in a fisheye's black corners, gets the rim's."""
        offset = np.array([(u - self.cx) / self.fx, (v - self.cy) / self.fy], float)
        radius = np.hypot(*offset).clip(1e-12)
        tangents, radii = self._profile
        guess = offset / radius * np.interp(radius, radii, tangents)
        pixels, coefficients = np.column_stack([u, v]).astype(float)[:, None], self.distortion
        undistort = cv2.fisheye.undistortPoints if self.fisheye else _undistort
        found = (
            undistort(
                pixels, self.matrix, np.array(coefficients), R=None, P=None, criteria=_CRITERIA
            )
            .reshape(-1, 2)
            .T
        )
        # OpenCV's iteration does not converge everywhere, and does not say so.
        sound = np.hypot(*(self._distorted(*found) - (u, v))) < 0.05
        return np.where(sound & (np.hypot(*found) <= self._widest), found, guess)

    @cached_property
    def _profile(self) -> tuple[Array, Array]:
        """The tangents of growing angles and their distorted radii, as far as both grow."""
        tangents = np.tan(np.radians(np.linspace(0, _MAX_ANGLE_DEG, 1800)))
        ends = [self._distorted(side * tangents, 0 * tangents)[0] for side in (1, -1)]
        radii = (ends[0] - ends[1]) / (2 * self.fx)
        # Past its turning point, a polynomial folds far-off points back into the image.
        growing = np.logical_and.accumulate(np.diff(radii, prepend=-1) > 0)
        # Twice the image's size leaves room for what lies beside a box.
        growing &= radii < np.hypot(self.width / self.fx, self.height / self.fy)
        return tangents[growing], radii[growing]

    @property
    def _widest(self) -> float:
        return float(self._profile[0][-1])


@lru_cache(maxsize=16)
def range_per_depth(lens: Lens) -> Array:
    """Return the length of each pixel's ray per metre of depth."""
    if lens.is_pinhole:
        v, u = np.ogrid[: lens.height, : lens.width]
        squared = 1 + ((u - lens.cx) / lens.fx) ** 2 + ((v - lens.cy) / lens.fy) ** 2
        return np.asarray(np.sqrt(squared), np.float32)
    v, u = (np.indices((_GRID, _GRID)).reshape(2, -1) + 0.5) / _GRID
    coarse = lengths(lens.rays(u * lens.width - 0.5, v * lens.height - 0.5))
    return np.asarray(cv2.resize(coarse.reshape(_GRID, _GRID).astype(np.float32), lens.size))
