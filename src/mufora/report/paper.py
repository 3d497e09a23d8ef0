"""The MuFoRa paper's tables and figures, for a run with `--protocol paper`."""

from collections.abc import Iterator
from datetime import datetime, timezone
from typing import Any

import numpy as np
import pandas as pd

from mufora.evaluate.metrics import rates, reported
from mufora.report.analysis import Analysis
from mufora.report.figures import Plot, panels
from mufora.sources.paper import FOG_DISTANCES_M, LEVELS_M

NO_DATA, NO_DETECTIONS = "no data", "no detections"
# Fadl et al., VISAPP 2025. Table 2: sequences, images and clouds.
_PUBLISHED_COUNTS = {
    "light": (10, 813, 827),
    "dim": (10, 900, 900),
    "dark": (10, 900, 870),
    "fog": (10, 29404, 17629),
    "rain": (50, 3810, 4518),
}
# Table 3: YOLO11x and DETR.
_PUBLISHED_SCORES = {
    ("dry", 50): ("0.72", "0.97"),
    ("rain 100 mm/h", 40): (NO_DETECTIONS, "0.87"),
    ("rain 80 mm/h", 50): (NO_DETECTIONS, "0.83"),
    ("rain 80 mm/h", 40): ("0.51", "0.87"),
    ("fog 100 m", 20): ("0.84", "0.99"),
    ("fog 30 m", 10): ("0.89", "0.99"),
    ("fog 10 m", 10): ("0.83", "0.98"),
}
_CONDITIONS = [
    "dry",
    *(f"rain {mmh} mm/h" for mmh in range(20, 101, 20)),
    *(f"fog {m} m" for m in LEVELS_M[::-1]),
]


class PaperResults:
    def __init__(self, analysis: Analysis) -> None:
        self._paper: dict[str, Any] = analysis.run.info["paper"]
        seen = analysis.named(analysis.trials.observations)
        self._trials = trials = seen[seen.remedy == ""]
        self.models = list(trials.model.unique())
        counts, synthetic = self._paper["counts"], trials.synthetic.any()
        self.is_archive = not synthetic and any(
            counts[k][0] == v[0] for k, v in _PUBLISHED_COUNTS.items()
        )
        """Whether a whole row of the paper's Table 2 is there."""
        self._mark = (
            "" if self.is_archive else " (synthetic)" if synthetic else " (not the whole archive)"
        )
        parts = [trials[trials.weather != "fog"].replace({"condition": {"light": "dry"}})]
        parts += [
            self._in(w).assign(condition=f"fog {w['level_m']} m")
            for w in self._paper["windows"]
            if w["chosen"]
        ]
        measure = rates if analysis.trials.has_reference else reported
        self.cells = measure(pd.concat(parts), ["model", "condition", "distance_m"])

    def _in(self, window: dict[str, Any]) -> pd.DataFrame:
        return self._trials[
            (self._trials.sequence == window["sequence"])
            & self._trials.frame.isin(window["frames"])
        ]

    def table_2(self) -> pd.DataFrame:
        columns = ["sequences", "images", "clouds"]
        table = pd.DataFrame.from_dict(self._paper["counts"], "index", columns=columns)
        if self.is_archive:
            table = table.join(
                pd.DataFrame.from_dict(
                    _PUBLISHED_COUNTS, "index", columns=[f"published {c}" for c in columns]
                )
            )
        return table.reset_index(names="condition")

    def table_3(self) -> pd.DataFrame:
        cells, rows = (
            self.cells.set_index(["model", "condition", "distance_m"]).to_dict("index"),
            [],
        )
        for (condition, distance_m), published in _PUBLISHED_SCORES.items():
            row = {"condition": condition, "distance_m": distance_m}
            for model in self.models:
                row[model] = _cell_text(cells.get((model, condition, distance_m)))
            if self.is_archive:
                row |= dict(zip(("published YOLO11x", "published DETR"), published, strict=True))
            rows.append(row)
        return pd.DataFrame(rows)

    def windows(self) -> pd.DataFrame:
        rows = []
        for distance_m in FOG_DISTANCES_M:
            for level_m in LEVELS_M:
                own = [
                    w
                    for w in self._paper["windows"]
                    if (w["distance_m"], w["level_m"]) == (distance_m, level_m)
                ]
                others, cell = (
                    [w for w in own if not w["chosen"]],
                    {"distance_m": distance_m, "level_m": level_m},
                )
                rows += [
                    cell | self._window(w, [o for o in others if o["sequence"] == w["sequence"]])
                    for w in own
                    if w["chosen"]
                ] or [cell | {"sequence": NO_DATA}]
        return pd.DataFrame(rows, dtype=object)

    def _window(self, window: dict[str, Any], others: list[dict[str, Any]]) -> dict[str, Any]:
        row = {
            "sequence": window["sequence"],
            "start (UTC)": pd.Timestamp(window["first_ns"]).strftime("%H:%M:%S"),
            "frames": len(window["frames"]),
            "visibility_m": round(window["visibility_m"], 1),
            "other windows": len(others),
            "their visibility_m": _span([other["visibility_m"] for other in others], 1),
        }
        for model in self.models:
            scores = [
                own[own.model == model].score.mean() for own in map(self._in, [window, *others])
            ]
            row |= {
                model: _span(scores[:1], 2) or NO_DETECTIONS,
                f"{model}, others": _span(scores[1:], 2),
            }
        return row

    def plots(self) -> Iterator[Plot]:
        if curves := {
            name: curve for name, curve in self._paper["curves"].items() if curve["epoch_s"]
        }:
            yield from self._visibility_plots(curves)
        for number, model in enumerate(self.models, 1):
            figure, (axes,) = panels(1, 3.8)
            for condition in _CONDITIONS:
                own = self.cells[(self.cells.model == model) & (self.cells.condition == condition)]
                style = {"d": "s-", "r": "o--", "f": "^:"}[condition[0]]
                (line,) = axes.plot(
                    own.distance_m,
                    own.confidence,
                    style,
                    markersize=4,
                    label=condition + ("" if len(own) else f" ({NO_DATA})"),
                )
                missed = own.distance_m[own.confidence.isna()]
                axes.plot(
                    missed,
                    np.full(len(missed), 0.48 - 0.006 * _CONDITIONS.index(condition)),
                    "x",
                    color=line.get_color(),
                )
            axes.set(
                xlabel="distance (m)",
                ylabel="confidence",
                xlim=(2, 53),
                ylim=(0.42, 1.01),
                title=f"{model}: person{self._mark}",
            )
            axes.grid()
            figure.legend(loc="outside right center")
            yield Plot(
                f"paper_confidence_{number}",
                "After the paper's Figures 4 and 5. A cross marks data without a detection; "
                "a gap, no data.",
                figure,
            )

    def _visibility_plots(self, curves: dict[str, Any]) -> Iterator[Plot]:
        elapsed = [np.array(curve["epoch_s"]) - curve["epoch_s"][0] for curve in curves.values()]
        grid = np.linspace(0, max(seconds[-1] for seconds in elapsed), 200)
        levels = pd.DataFrame(
            [
                np.interp(grid, s, c["visibility_m"], right=np.nan)
                for s, c in zip(elapsed, curves.values(), strict=True)
            ]
        )
        figure, (axes,) = panels(1, 2.8)
        axes.fill_between(grid / 60, levels.min(), levels.max(), alpha=0.2)
        axes.plot(grid / 60, levels.mean())
        axes.set(
            xlabel="minutes into the sequence",
            ylabel="visibility (m)",
            title=f"Mean and range of {len(curves)} fog sequences{self._mark}",
        )
        yield Plot("paper_visibility_mean", "After the paper's Figure 2.", figure)
        days = sorted({curve["epoch_s"][0] // 86400 for curve in curves.values()})
        figure, all_axes = panels(len(days), 2.8, sharey=True)
        for curve in curves.values():
            day = curve["epoch_s"][0] // 86400
            axes = all_axes[days.index(day)]
            axes.plot(
                np.array(curve["epoch_s"]) / 3600 - 24 * day, curve["visibility_m"], linewidth=1
            )
            axes.set(
                xlabel="hour (UTC)",
                title=f"{datetime.fromtimestamp(day * 86400, timezone.utc):%Y-%m-%d}{self._mark}",
            )
        all_axes[0].set_ylabel("visibility (m)")
        yield Plot("paper_visibility_days", "After the paper's Figure 3.", figure)


def _cell_text(cell: dict[str, Any] | None) -> str:
    if cell is None:
        return NO_DATA
    hits = cell["found"] if "found" in cell else cell["frames_with_detection"]
    return f"{cell['confidence']:.2f} in {hits} of {cell['frames']}" if hits else NO_DETECTIONS


def _span(values: list[float], digits: int) -> str:
    known = [value for value in values if np.isfinite(value)]
    ends = dict.fromkeys(f"{end(known):.{digits}f}" for end in (min, max) if known)
    return " to ".join(ends)
