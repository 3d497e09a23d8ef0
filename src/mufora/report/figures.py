"""The report's figures."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import matplotlib
import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter, PercentFormatter, ScalarFormatter

from mufora.evaluate.conditions import unmixed
from mufora.evaluate.envelope import REQUIRED_RATE
from mufora.report.analysis import Analysis
from mufora.report.words import subject

STYLE: dict[Any, Any] = {
    "text.parse_math": False,  # Names may hold dollar signs.
    "font.size": 9,
    "axes.titlesize": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "grid.alpha": 0.25,
    "legend.frameon": False,
}
MAX_SUBJECTS = 6
_VISIBILITY_BINS = 12


@dataclass(frozen=True)
class Plot:
    name: str
    caption: str
    figure: Figure


def panels(count: int, height: float = 3.3, **shared: Any) -> tuple[Figure, Any]:
    figure = Figure((8.4, height), layout="constrained")
    return figure, figure.subplots(1, count, squeeze=False, **shared)[0]


def log_axis(axis: Any) -> None:
    axis.set_major_locator(LogLocator(subs=(1, 2, 3, 5)))
    axis.set_major_formatter(ScalarFormatter())
    axis.set_minor_formatter(NullFormatter())


def _subjects(table: pd.DataFrame, analysis: Analysis) -> Iterator[tuple[int, str, pd.DataFrame]]:
    groups = table[table.label == analysis.main_class].groupby(["model", "remedy"])
    for number, ((model, remedy), own) in zip(range(1, MAX_SUBJECTS + 1), groups, strict=False):
        mark = " (synthetic)" if analysis.run.frames.synthetic.any() else ""
        yield number, f"{subject(str(model), str(remedy))}: {analysis.main_class}{mark}", own


def weather_curves(analysis: Analysis) -> Iterator[Plot]:
    """Confidence beside detection rate, against each weather's measure."""
    axes = {
        "visibility": ("fog", "visibility_smoothed_m", "m"),
        "rain rate": ("rain", "rain_rate_mmh", "mm/h"),
        "snow rate": ("snow", "snow_rate_mmh", "mm/h"),
    }
    for measure, (weather, column, unit) in axes.items():
        trials = analysis.matches.trials
        clear = trials[(trials.condition == "light") & (weather != "fog")]
        trials = pd.concat([unmixed(trials[trials.weather == weather]), clear])
        trials = trials.assign(level=trials[column].where(trials.weather == weather, 0)).dropna(
            subset="level"
        )
        for number, title, own in _subjects(trials, analysis):
            if (own.weather == weather).any():
                figure = _curves(own, title, f"{measure} ({unit})", log=weather == "fog")
                caption = (
                    "Confidence is the mean score of the hits alone, "
                    "so read it beside the detection rate."
                )
                yield Plot(f"{measure.replace(' ', '_')}_{number}", caption, figure)


def _curves(trials: pd.DataFrame, title: str, x_label: str, log: bool) -> Figure:
    figure, (left, right) = panels(2, sharex=True)
    level = np.log(trials.level) if log else trials.level
    bins = (
        level
        if level.nunique() <= _VISIBILITY_BINS
        else pd.cut(level, _VISIBILITY_BINS, labels=False)
    )
    groups = trials.assign(bin=bins).groupby("at_m", dropna=False)
    colours = matplotlib.colormaps["viridis"](np.linspace(0, 0.9, groups.ngroups))
    for colour, (at_m, own) in zip(colours, groups, strict=True):
        means = own.groupby("bin")[["level", "score", "hit"]].mean()
        binned = own.distance_m.isna().all()
        name = "any" if pd.isna(at_m) else f"{'to ' if binned else ''}{at_m:g} m"
        left.plot(means.level, means.score, "o-", color=colour, markersize=3.5, label=name)
        right.plot(means.level, means.hit, "o-", color=colour, markersize=3.5)
    left.set(
        ylabel="confidence", ylim=(min(0.45, np.nan_to_num(trials.score.min(), nan=1) - 0.02), 1.02)
    )
    right.set(ylabel="detection rate", ylim=(-0.04, 1.04))
    right.yaxis.set_major_formatter(PercentFormatter(1))
    right.axhline(REQUIRED_RATE, color="grey", linewidth=0.8, linestyle=":")
    for axes in (left, right):
        axes.set(xlabel=x_label, xscale="log" if log else "linear")
        axes.grid()
    if log:
        log_axis(left.xaxis)
    figure.legend(title="distance", loc="outside right center")
    figure.suptitle(title)
    return figure


def heat_maps(analysis: Analysis) -> Iterator[Plot]:
    if analysis.envelope is None:
        return
    for number, title, cells in _subjects(analysis.envelope.cells, analysis):
        columns = {"camera": "detection_rate"} | (
            {"LiDAR": "lidar_rate"} if cells.lidar_rate.notna().any() else {}
        )
        figure, all_axes = panels(len(columns), 1.3 + 0.27 * cells.condition.nunique(), sharey=True)
        for axes, (sensor, column) in zip(all_axes, columns.items(), strict=True):
            _heat_map(axes, cells, column, percent=True)
            axes.set_title(sensor)
        figure.suptitle(f"{title}, % of targets found")
        caption = f"Bold cells reach {REQUIRED_RATE:.0%}; blank ones have no data."
        if len(columns) > 1:
            caption += (
                " The LiDAR finds a target if at least three of its points stand out in the "
                "labelled box."
            )
        yield Plot(f"envelope_{number}", caption, figure)


def degradation_maps(analysis: Analysis) -> Iterator[Plot]:
    table = analysis.degradation[analysis.degradation.remedy == ""]
    for measure, own in table.groupby("measure"):
        figure, all_axes = panels(
            own.sensor.nunique(), 1.3 + 0.27 * own.condition.nunique(), sharey=True
        )
        for axes, (sensor, cells) in zip(all_axes, own.groupby("sensor"), strict=True):
            _heat_map(axes, cells, "mean", percent=False, conditions=own.condition.unique())
            axes.set_title(sensor)
        name = "Normalised entropy" if measure == "entropy" else "Inlier ratio"
        figure.suptitle(
            f"{name} on the ball{' (synthetic)' if analysis.run.frames.synthetic.any() else ''}"
        )
        yield Plot(f"ball_{measure}", "The mean over each cell's frames.", figure)


def _heat_map(
    axes: Any, cells: pd.DataFrame, column: str, percent: bool, conditions: Any = None
) -> None:
    grid = cells.pivot(index="condition", columns="distance_m", values=column)
    grid = grid.reindex(cells.condition.unique() if conditions is None else conditions)
    axes.imshow(
        grid.to_numpy(float),
        cmap="RdYlBu" if percent else "Blues",
        vmin=-0.15,
        vmax=1.25,
        aspect="auto",
    )
    for (row, place), value in np.ndenumerate(grid.to_numpy(float)):
        if np.isfinite(value):
            # Rounded down, so that 94.9% does not read as 95.
            text = f"{int(value * 100 + 1e-9)}" if percent else f"{value:.2f}".removeprefix("0")
            weight = "bold" if percent and value >= REQUIRED_RATE else "normal"
            axes.text(
                place,
                row,
                text,
                ha="center",
                va="center",
                fontsize=7.5,
                fontweight=weight,
                in_layout=False,
            )
    axes.set_xticks(range(grid.shape[1]), [f"{distance:g}" for distance in grid.columns])
    axes.set_yticks(range(len(grid)), grid.index)
    axes.set_xlabel("distance (m)")
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)


def change_plot(table: pd.DataFrame, names: list[str], name: str) -> Iterator[Plot]:
    """Each paired difference with its interval."""
    if table.empty:
        return
    table = table.assign(name=table[names].agg(", ".join, axis=1))
    order = {row: place for place, row in enumerate(table.name.unique()[:40])}
    table = table[table.name.isin(order)]
    figure, all_axes = panels(table.measure.nunique(), 1.1 + 0.26 * len(order), sharey=True)
    for axes, (measure, own) in zip(all_axes, table.groupby("measure", sort=False), strict=True):
        places = own.name.map(order)
        axes.axvline(0, color="grey", linewidth=0.8)
        axes.hlines(places, own.low, own.high, color="#1f4e79")
        axes.scatter(
            own.change,
            places,
            s=22,
            edgecolor="#1f4e79",
            zorder=3,
            color=np.where(own.beyond_noise, "#1f4e79", "white"),
        )
        axes.set(xlabel=f"change in {measure}", ylim=(len(order) - 0.5, -0.5))
        axes.set_yticks(range(len(order)), list(order))
        axes.grid()
    yield Plot(name, "Lines are 95% intervals. A filled point exceeds the noise.", figure)
