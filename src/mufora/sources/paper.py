"""The sampling of Fadl et al., "Environment Setup and Model Benchmark of the MuFoRa Dataset".

The paper leaves open which images, which lighting, and which of the passes through a visibility.
We take left images, evenly spaced; `light` for dry; and for fog the window after the densest
moment whose mean is closest to the level.
"""

from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from mufora.errors import InputError
from mufora.frames import Array
from mufora.options import Options
from mufora.sources.readings import Readings
from mufora.sources.sequence import Sequence, Source

IMAGES_PER_SEQUENCE = 20
LEVELS_M = (10, 30, 100)
FOG_DISTANCES_M = (10, 20, 30, 40, 50)
WINDOW_NS = 30 * 10**9
TOLERANCE = 0.2
MAX_OTHER_WINDOWS = 8
_OTHER_WINDOW_FRAMES = 10
_CURVE_STEP_NS = 2 * 10**9


@dataclass(frozen=True)
class Window:
    sequence: str
    distance_m: float
    level_m: int
    visibility_m: float
    first_ns: int
    last_ns: int
    chosen: bool
    frames: list[str]


def paper_options(options: Options) -> Options:
    weather = options.weather
    if weather.fog or weather.rain or weather.snow or weather.leaves or options.source.frames:
        raise InputError(
            "--protocol paper: samples recorded weather itself; drop --fog, --rain, "
            "--snow and --frames"
        )
    return options.changed(threshold=0.5, classes=("person",), precision="float32")


def sample(source: Source) -> tuple[Source, dict[str, Any]]:
    """Return the protocol's frames, and what the report needs to know of the whole source."""
    sequences, windows = [], []
    for sequence in source.sequences:
        if log := sequence.visibility:
            sequence = replace(
                sequence, visibility=Readings(log.stamps_ns, log.values, plain_mean=True)
            )
        stated = sequence.conditions
        if stated.weather == "fog" and stated.distance_m in FOG_DISTANCES_M:
            found = [pair for level_m in LEVELS_M for pair in _windows(sequence, level_m)]
            windows += [asdict(window) for window, _ in found]
            if found:
                sequences.append(
                    replace(sequence, chosen=np.unique(np.concatenate([i for _, i in found])))
                )
        elif stated.distance_m and (
            stated.weather == "rain" or (stated.weather, stated.lighting) == ("dry", "light")
        ):
            sequences.append(sequence.evenly_spaced(IMAGES_PER_SEQUENCE))
    if not sequences:
        raise InputError(
            f"{source.name}: no sequence fits --protocol paper; give the MuFoRa archive or hall"
        )
    static = [sequence for sequence in source.sequences if sequence.conditions.distance_m]
    curves = {s.name: _curve(s) for s in static if s.conditions.weather == "fog"}
    return replace(source, sequences=sequences), {
        "windows": windows,
        "counts": _counts(static),
        "curves": curves,
    }


def _visibility(sequence: Sequence) -> tuple[Array, Array]:
    """Return the raw readings during a sequence."""
    stamps_ns = sequence.stamps_ns
    if log := sequence.visibility:
        during = (log.stamps_ns >= stamps_ns[0]) & (log.stamps_ns <= stamps_ns[-1])
        return log.stamps_ns[during], log.values[during]
    values = np.array(
        [sequence.conditions_at(i).visibility_m for i in range(len(stamps_ns))], float
    )
    return stamps_ns[np.isfinite(values)], values[np.isfinite(values)]


def _windows(sequence: Sequence, level_m: int) -> list[tuple[Window, Array]]:
    """Return the eligible windows that do not overlap, the chosen one first, with their frames."""
    stamps_ns, (read_ns, values) = sequence.stamps_ns, _visibility(sequence)
    if not len(values):
        return []
    length_ns, since_ns = WINDOW_NS, read_ns[values.argmin()]
    if sequence.conditions.synthetic:  # The hall's fog is exact and even, also while it thickens.
        length_ns, since_ns = 0, read_ns[0]
    first = np.flatnonzero(
        (stamps_ns >= since_ns) & (stamps_ns + length_ns <= min(stamps_ns[-1], read_ns[-1]))
    )
    last = np.searchsorted(stamps_ns, stamps_ns[first] + length_ns)
    start, stop = (
        np.searchsorted(read_ns, stamps_ns[first]),
        np.searchsorted(read_ns, stamps_ns[last], "right"),
    )
    totals = np.concatenate([[0], np.cumsum(values)])
    means = (totals[stop] - totals[start]) / np.maximum(stop - start, 1)
    off = np.abs(means / level_m - 1)
    found: list[tuple[Window, Array]] = []
    while len(off) and off.min() <= TOLERANCE and len(found) <= MAX_OTHER_WINDOWS:
        best = int(off.argmin())
        own = replace(sequence, chosen=np.arange(first[best], last[best] + 1))
        indices = (own.evenly_spaced(_OTHER_WINDOW_FRAMES) if found else own).indices
        span_ns = int(stamps_ns[first[best]]), int(stamps_ns[last[best]])
        names = [sequence.frame_name(index) for index in indices]
        window = Window(
            sequence.name,
            sequence.conditions.distance_m or 0,
            level_m,
            float(means[best]),
            *span_ns,
            not found,
            names,
        )
        found.append((window, np.array(indices)))
        off[(first <= last[best]) & (last >= first[best])] = np.inf
    return found


def _counts(sequences: list[Sequence]) -> dict[str, list[int]]:
    """Return sequences, images and clouds for each row of the paper's Table 2."""
    counts = {name: [0, 0, 0] for name in ("light", "dim", "dark", "fog", "rain")}
    for sequence in sequences:
        stated = sequence.conditions
        row = counts.get(
            str(stated.lighting if stated.weather == "dry" else stated.weather), [0, 0, 0]
        )
        row[0] += 1
        row[1] += sum(len(stream.stamps_ns) for stream in sequence.images.values())
        row[2] += sum(len(stream.stamps_ns) for stream in sequence.clouds.values())
    return counts


def _curve(sequence: Sequence) -> dict[str, list[float]]:
    read_ns, values = _visibility(sequence)
    kept = (
        np.unique(read_ns // _CURVE_STEP_NS, return_index=True)[1]
        if len(values) > 200
        else slice(None)
    )
    return {
        "epoch_s": (read_ns[kept] / 1e9).round(1).tolist(),
        "visibility_m": values[kept].round(2).tolist(),
    }
