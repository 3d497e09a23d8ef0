import numpy as np

from mufora.frames import Array, Conditions

_FARTHEST_M = 500


def visibility_ring(known: Conditions) -> Array:
    """Return 3 x N points on the floor around `base_link`; none if the air is clear."""
    radius_m = known.visibility_smoothed_m or np.inf
    angles = np.linspace(0, 2 * np.pi, 73 if radius_m < _FARTHEST_M else 0)
    return np.asarray(radius_m * np.array([np.cos(angles), np.sin(angles), np.zeros_like(angles)]))
