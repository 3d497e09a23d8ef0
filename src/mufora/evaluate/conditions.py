"""Sorts frames into named conditions: the lighting when dry, a rate, or a visibility band."""

import numpy as np
import pandas as pd

VISIBILITY_EDGES_M = np.array([0, 10, 15, 20, 30, 50, 75, 100, 150, 300, 1000, np.inf])
RATE_EDGES_MMH = np.array([0, 1, 2.5, 5, 10, 20, 40, 60, 80, 100, np.inf])
_ORDER = {"light": 0, "dry": 1, "dim": 2, "dark": 3, "rain": 4, "snow": 5, "fog": 6}
_KINDS = {
    "fog": ("visibility_smoothed_m", VISIBILITY_EDGES_M, "m"),
    "rain": ("rain_rate_mmh", RATE_EDGES_MMH, "mm/h"),
    "snow": ("snow_rate_mmh", RATE_EDGES_MMH, "mm/h"),
}
_WEATHER_STEPS = ("fog=", "rain=", "snow=")


def describe(frames: pd.DataFrame) -> pd.DataFrame:
    """Add `condition`, a `severity` to sort by, and the `remedy` part of each variant."""
    condition = frames.lighting.where(
        (frames.weather == "dry") & (frames.lighting != ""), frames.weather
    )
    condition = condition.replace("", "unknown").astype(object)
    severity = condition.map(_ORDER).fillna(len(_ORDER)).astype(float)
    for kind, (column, edges, unit) in _KINDS.items():
        known = frames[(frames.weather == kind) & frames[column].notna()]
        values = known[column]
        band = np.searchsorted(edges, values, "right") - 1
        # A level that was set, not measured, needs no band.
        steady = known.groupby(["sequence", "variant"])[column].transform("nunique") == 1
        steady &= known.synthetic | (kind != "fog")
        condition[known.index] = [
            f"{kind} {value:.4g} {unit}"
            if fixed
            else f"{kind} {low:g}{f'-{high:g}' if high < np.inf else '+'} {unit}"
            for value, fixed, low, high in zip(
                values, steady, edges[band], edges[band + 1], strict=True
            )
        ]
        level = np.where(steady, values, edges[band] + 0.01)
        severity[known.index] += 1 / (2 + level) if kind == "fog" else level / (2 + level)
        # Added weather keeps its scene's lighting, and a dark scene is another condition.
        unlit = frames.index[(frames.weather == kind) & frames.lighting.isin(["dim", "dark"])]
        condition[unlit] += ", " + frames.lighting[unlit].astype(object)
        for other in ("rain", "snow"):  # And two weathers at once are not one of them alone.
            both = frames.index[(frames.weather == kind) & (frames[_KINDS[other][0]] > 0)]
            condition[both] += f", with {other}" * (other != kind)
    remedies = {variant: split_variant(variant)[1] for variant in frames.variant.unique()}
    return frames.assign(
        condition=condition.astype(str),
        severity=severity,
        remedy=frames.variant.map(remedies).astype(str),
    )


def unmixed(rows: pd.DataFrame) -> pd.DataFrame:
    """Leave out darkness and second weathers, unless that is all there is."""
    plain = rows[~rows.condition.str.contains(",")]
    return plain if len(plain) else rows


def split_variant(variant: str) -> tuple[str, str]:
    """Return the weather and the remedies of a variant's name. Either may be empty."""
    steps = [step for step in variant.split("+") if step != "recorded"]
    weather = [step for step in steps if step.startswith(_WEATHER_STEPS)]
    return "+".join(weather), "+".join(step for step in steps if step not in weather)
