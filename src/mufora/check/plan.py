"""Refuses, before anything runs, what could only pass by accident or never be shown."""

import math
from collections import defaultdict

import numpy as np
import pandas as pd

from mufora.check.scenario import Scenario
from mufora.check.scope import FAR_SHARE, WEATHER_MARGIN, Edge, edges, in_scope
from mufora.errors import InputError
from mufora.frames.detections import ANY_CLASS
from mufora.options import WeatherOptions
from mufora.pipeline.variants import Variant, weathers
from mufora.report.sentences import counted
from mufora.sources.sequence import Sequence, Source

_NUMBERS = ["visibility_smoothed_m", "rain_rate_mmh", "snow_rate_mmh"]


def require_judgeable(scenario: Scenario, source: Source) -> None:
    for sequence in source.sequences:
        _require_truth(sequence, any(r.within_m is not None for r in scenario.requirements))
    added = scenario.options.weather
    if any(isinstance(fog, str) for fog in added.fog):  # Only the run tells its visibility.
        return
    plan = _Plan(scenario, source)
    for name, requirement, label in scenario.named():
        for edge in edges(requirement):
            if shortfall := plan.shortfall(edge, label):
                raise InputError(f"{name}: cannot be shown: {shortfall}")


def _require_truth(sequence: Sequence, needs_distance: bool) -> None:
    if sequence.labels is None:
        raise InputError(
            f"{sequence.name}: has no labels, so any box would count; give `labels` or "
            "`targets`, or `reference: clear` for what is found in clear air"
        )
    if needs_distance and not sequence.conditions_at(0).distance_m:
        labels = (own for i in sequence.indices for own in sequence.labels_at(i)[0].values())
        if not any(np.isfinite(own.range_m).any() for own in labels):
            raise InputError(
                f"{sequence.name}: has no true distance for `within_m`; "
                "give distance_m in `targets`"
            )


class _Plan:
    """Its counts are upper bounds, so that it refuses nothing that a run could show."""

    def __init__(self, scenario: Scenario, source: Source) -> None:
        self._options, self._names = scenario.options, scenario.class_names
        self._frames = [
            (sequence, index, sequence.conditions_at(index))
            for sequence in source.sequences
            for index in sequence.indices
            if sequence.stamps_ns[index] - sequence.stamps_ns[sequence.indices[0]]
            >= round(scenario.warm_up_s * 1e9)
        ]

    def shortfall(self, edge: Edge, label: str) -> str:
        """Say why an edge has too few targets, and which lines would mend that."""
        requirement, added = edge.requirement, self._options.weather
        needed = requirement.targets_needed(with_confidence=True)
        if not self._frames:
            return "no frame is left after the warm-up; lower `warm_up_s`"
        if not needed:
            if len(self._in_weather(edge, added)):
                return ""
            remedy = self._weather_line(edge)[1] or "add a recording with such weather"
            return f"no frame is {edge.name}; {remedy}"
        distances_m = self._distances_m(edge, label, added, needed)
        found = int(edge.at_distance(distances_m).sum())
        if found >= needed:
            return ""
        remedies = []
        more, line = self._weather_line(edge)
        with_more_m = self._distances_m(edge, label, more, needed) if line else distances_m
        if len(with_more_m) > len(distances_m):
            remedies.append(line)
            distances_m = with_more_m
        if edge.at_distance(distances_m).sum() < needed:
            remedies.append(_less_to_ask(edge, distances_m, needed))
        return (
            f'it takes {counted(needed, "target")} of class "{label}" {edge.name}, and the '
            f"scenario has {found}; {', and '.join(remedies)}"
        )

    def _in_weather(self, edge: Edge, added: WeatherOptions) -> np.ndarray:
        """Return a frame's place in `_frames`, once for each weather that puts it on the edge."""
        rows = [
            vars(
                conditions.with_added(float(v.fog or 0), v.rain or 0, v.snow or 0)
                if v.fog or v.rain or v.snow
                else conditions
            )
            for _, _, conditions in self._frames
            for v in weathers(added) or [Variant()]
        ]
        table = pd.DataFrame(rows).astype(dict.fromkeys(_NUMBERS, float))
        chosen = in_scope(table, edge.requirement)[0] & edge.in_weather(table)
        return np.flatnonzero(chosen) // (len(rows) // len(self._frames))

    def _distances_m(self, edge: Edge, label: str, added: WeatherOptions, enough: int) -> pd.Series:
        """Return those of the best sensor's targets in the edge's weather, until it has enough."""
        within_m = edge.requirement.within_m
        by_sensor, far = defaultdict[str, list[float]](list), defaultdict[str, int](int)
        for place in np.random.default_rng(0).permutation(self._in_weather(edge, added)):
            sequence, index, conditions = self._frames[place]
            for sensor, own in sequence.labels_at(index)[0].items():
                counts = np.isin(own.renamed(self._names.rename).label, (label, ANY_CLASS))
                for range_m in own.range_m[counts & (own.score > 0)].tolist():
                    distance_m, times = conditions.distance_m or range_m, self._repeats(sequence)
                    by_sensor[sensor] += [distance_m] * times
                    if within_m is None or FAR_SHARE * within_m <= distance_m <= within_m:
                        far[sensor] += times
            if max(far.values(), default=0) >= enough:
                break
        best = max(by_sensor, key=lambda name: (far[name], len(by_sensor[name])), default="")
        return pd.Series(by_sensor[best], dtype=float)

    def _repeats(self, sequence: Sequence) -> int:
        """A stack that reads only LiDARs gets a frame for each scan."""
        if self._options.detector.models or not (sequence.labels and sequence.labels.all_round):
            return 1
        scans = max((len(stream.stamps_ns) for stream in sequence.clouds.values()), default=1)
        return math.ceil(scans / len(sequence.stamps_ns))

    def _weather_line(self, edge: Edge) -> tuple[WeatherOptions, str]:
        """Return the added weather that puts the most frames on an edge, and the line for it."""
        added = self._options.weather
        if not edge.weather:
            return added, ""
        # Added weather comes on top of the recorded.
        limit, sign = (edge.range[0], 1) if edge.weather == "fog" else (edge.range[1], -1)
        before = getattr(added, edge.weather)
        levels = [float(f"{limit * (1 + sign * s * WEATHER_MARGIN):.3g}") for s in (0, 0.4, 0.9)]
        choices = [
            added.changed(**{edge.weather: (*before, level)})
            for level in levels
            if level not in before
        ]
        best = max([added, *choices], key=lambda more: len(np.unique(self._in_weather(edge, more))))
        listed = ", ".join(f"{level:g}" for level in getattr(best, edge.weather))
        return best, "" if best is added else f"add the line `{edge.weather}: [{listed}]`"


def _less_to_ask(edge: Edge, distances_m: pd.Series, needed: int) -> str:
    requirement = edge.requirement
    found = int(edge.at_distance(distances_m).sum())
    farthest_m = min(requirement.within_m or 0, np.nanmax([0, *distances_m]) + 1)
    for within_m in range(int(farthest_m), 0, -1):
        if distances_m.between(FAR_SHARE * within_m, within_m).sum() >= needed:
            return f"add recordings of farther targets, or set `within_m: {within_m}`"
    if found > 1 and requirement.confidence is None:
        rate = math.floor(100 - 100 / found)
        return f"play more frames, or set `min_detection_rate: {rate}%`"
    return "add recordings that have such targets"
