"""What weather does to one pixel, and the compiled loops that do it to an image on the CPU.

The formulas are plain arithmetic, so the same lines run on numbers in the loops, on NumPy's arrays
and on a GPU's tensors. They stand here because Numba's cache notices changes to this file alone.
"""

from typing import Any

import numpy as np
from numba import njit
from numba.extending import register_jitable

from mufora.frames import Array, Image

ROAD_FACTOR, ROAD_LIGHT, AIRLIGHT, PLANES = 0, 1, 4, 7
"""Where each begins among the coarse planes. The last two have one plane a colour."""
_ZERO, _HALF, _ONE, _WHITE = np.array([0, 0.5, 1, 255], np.float32)
_FAST = {"contract", "nsz", "nnan", "afn"}


@register_jitable(fastmath=_FAST)
def exposed_light(
    clear: Any,
    road_factor: Any,
    road_light: Any,
    airlight: Any,
    transmission: Any,
    headlights: Any,
    cover: Any,
    drop_brightness: Any,
    black: Any,
    gain: Any,
) -> Any:
    """Return the linear light that the camera encodes."""
    surface = clear * road_factor + road_light
    light = airlight + (surface - airlight) * transmission + headlights
    # A drop shows a wide-angle picture of its surroundings, so it has the air's own light.
    light = light + cover * (airlight * drop_brightness - light)
    return (light - black) * gain


@register_jitable(fastmath=_FAST)
def missing_noise(transmission: Any) -> Any:
    """The veil dims the recorded noise with the scene. A real sensor's noise stays."""
    return abs(_ONE - transmission * transmission) ** _HALF


@njit(cache=True, nogil=True, fastmath=_FAST)
def weather_rows(
    image: Image,
    coarse: tuple[Array, Array, Array, Array],
    air: tuple[Array, Array, Array],
    headlights: Array,
    camera: tuple[float, float, float, float],
    tables: tuple[Array, Array],
    noise: tuple[Array, Array],
    out: Image,
) -> None:
    """Take each row from pixel values to light and back, while it is in the cache."""
    (planes, upper, lower, weight), (transmission, lit, cover) = coarse, air
    drop_brightness, black, gain, noise_levels = camera
    (linear_levels, pixel_levels), (bank, starts) = tables, noise
    width, last_step = image.shape[1], np.float32(len(pixel_levels) - 1)
    clear, steps = np.empty((3, width), np.float32), np.empty((3, width), np.uint32)
    grain = np.empty((3, width), np.float32)
    for y in range(len(image)):
        above, below, share = planes[upper[y]], planes[lower[y]], weight[y]
        source, target = image[y].ravel(), out[y].ravel()
        for x in range(width):
            for c in range(3):
                clear[c, x] = linear_levels[source[3 * x + c]]
        for c in range(3):
            samples, beam = bank[starts[y, c] :], headlights[c]
            for x in range(width):
                light = exposed_light(
                    clear[c, x],
                    _blend(above[ROAD_FACTOR, x], below[ROAD_FACTOR, x], share),
                    _blend(above[ROAD_LIGHT + c, x], below[ROAD_LIGHT + c, x], share),
                    _blend(above[AIRLIGHT + c, x], below[AIRLIGHT + c, x], share),
                    transmission[y, x],
                    beam * lit[y, x],
                    cover[y, x],
                    drop_brightness,
                    black,
                    gain,
                )
                root = np.sqrt(min(max(light, _ZERO), _ONE))
                steps[c, x] = np.int32(root * last_step + _HALF)
            for x in range(width):
                grain[c, x] = samples[x] * noise_levels * missing_noise(transmission[y, x]) + _HALF
            for x in range(width):
                grain[c, x] += pixel_levels[min(steps[c, x], np.uint32(last_step))]
        for x in range(width):
            for c in range(3):
                target[3 * x + c] = np.int32(min(max(grain[c, x], _ZERO), _WHITE))


@register_jitable(fastmath=_FAST)
def _blend(upper: float, lower: float, share: float) -> float:
    return upper + (lower - upper) * share


@njit(cache=True, nogil=True)
def sweep(
    streaks: Array, spans: Array, disc: Array, top: int, depth_m: Array, cover: Array
) -> None:
    """Add what each streak hides to the rows from `top` on, as samples of the region it sweeps.

    `spans` has each one's first row, last row and number of samples.
    """
    rows, columns = np.uint32(len(cover)), np.uint32(cover.shape[1])
    for number in np.flatnonzero((spans[1] >= top) & (spans[0] < top + len(cover))):
        u, v, z = streaks[0, number], streaks[1, number], streaks[5, number]
        du, dv, width = streaks[2, number], streaks[3, number], streaks[4, number]
        count = spans[2, number]
        share, step = np.float32(np.pi / 4 * width**2 / count), np.float32(1 / count)
        for rank in range(count):
            along = (np.float32(rank) + _HALF) * step
            # What lies before the first row or column wraps around to far beyond the last.
            x = np.uint32(np.int32(np.rint(u + du * along + width * disc[rank, 0])))
            y = np.uint32(np.int32(np.rint(v + dv * along + width * disc[rank, 1])) - top)
            if x < columns and y < rows:
                hidden = share if z < depth_m[y, x] else _ZERO
                cover[y, x] = min(cover[y, x] + hidden, _ONE)
