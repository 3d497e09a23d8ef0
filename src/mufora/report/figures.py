"""The report's figures."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import matplotlib
import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter, PercentFormatter, ScalarFormatter

from mufora.evaluate.conditions import MEASURES, is_clear, unmixed
from mufora.evaluate.envelope import REQUIRED_RATE
from mufora.evaluate.metrics import reported
from mufora.report.analysis import Analysis
from mufora.report.condition_names import in_plain_words
from mufora.report.sentences import SUBJECT, percent, sensor_words

STYLE: dict[Any, Any] = {
    "text.parse_math": False,  # Names may hold dollar signs.
    "font.size": 9,
    "axes.titlesize": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "grid.alpha": 0.25,
    "legend.frameon": False,
}
MAX_SUBJECTS = 12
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
    axis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    axis.set_major_formatter(ScalarFormatter())
    axis.set_minor_formatter(NullFormatter())


def _subjects(table: pd.DataFrame, analysis: Analysis) -> Iterator[tuple[int, str, pd.DataFrame]]:
    groups = table[table.label == analysis.main_class].groupby(SUBJECT)
    mark = " (synthetic)" if analysis.run.frames.synthetic.any() else ""
    for number, (key, own) in zip(range(1, MAX_SUBJECTS + 1), groups, strict=False):
        yield number, f"{analysis.subject(*key)}: {analysis.main_class}{mark}", own


def weather_curves(analysis: Analysis) -> Iterator[Plot]:
    """Confidence beside the detection rate, against each weather's measure."""
    seen, conditions = analysis.trials.observations, analysis.run.conditions
    share = "detection rate" if analysis.trials.has_reference else "frames with a detection"
    clear = seen[seen.condition.map(is_clear(conditions)).astype(bool)].assign(level=0.0)
    for weather, name in {"fog": "visibility", "rain": "rain rate", "snow": "snow rate"}.items():
        measure, rows = MEASURES[weather], unmixed(seen[seen.weather == weather], conditions)
        rows = rows.assign(level=rows[measure.total]).dropna(subset="level")
        rows = rows if weather == "fog" else pd.concat([rows, clear])
        for number, title, own in _subjects(rows, analysis):
            if own.level.nunique() > 1 and (own.weather == weather).any():
                figure = _curves(
                    own, title, f"{name} ({measure.unit})", share, log=weather == "fog"
                )
                caption = (
                    f"Confidence is the mean score of the hits, so read it beside the {share}. "
                    "The legend counts what stands behind each line."
                )
                yield Plot(f"{name.replace(' ', '_')}_{number}", caption, figure)


def _curves(trials: pd.DataFrame, title: str, x_label: str, share: str, log: bool) -> Figure:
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
        label = f"{name} ({len(own)})"
        left.plot(means.level, means.score, "o-", color=colour, markersize=3.5, label=label)
        right.plot(means.level, means.hit, "o-", color=colour, markersize=3.5)
    left.set(
        ylabel="confidence", ylim=(min(0.45, np.nan_to_num(trials.score.min(), nan=1) - 0.02), 1.02)
    )
    right.set(ylabel=share, ylim=(-0.04, 1.04))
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
        yield from _report_maps(analysis)
        return
    for number, title, cells in _subjects(analysis.envelope.cells, analysis):
        shares = {sensor_words(analysis.run, cells.sensor.iloc[0]): cells.detection_rate}
        if cells.lidar_rate.notna().any():
            shares["labels with three LiDAR points"] = cells.lidar_rate
        figure, all_axes = panels(len(shares), 1.3 + 0.4 * cells.condition.nunique(), sharey=True)
        for axes, (name, share) in zip(all_axes, shares.items(), strict=True):
            _share_map(axes, cells.assign(value=share, count=cells.targets))
            axes.set_title(name)
        figure.suptitle(f"{title}, share of targets found")
        caption = (
            f"Each cell gives its share and its count. Bold cells reach {REQUIRED_RATE:.0%}, "
            "which few targets do not prove; blank ones are untested."
        )
        yield Plot(f"envelope_{number}", caption, figure)


def _report_maps(analysis: Analysis) -> Iterator[Plot]:
    """For a static set-up without labels."""
    reports = analysis.trials.reports.dropna(subset="distance_m")
    table = analysis.named(reported(reports, [*SUBJECT, "label", "condition", "distance_m"]))
    for number, title, cells in _subjects(table, analysis):
        figure, (axes,) = panels(1, 1.3 + 0.4 * cells.condition.nunique())
        _share_map(
            axes, cells.assign(value=cells.frames_with_detection / cells.frames, count=cells.frames)
        )
        figure.suptitle(f"{title}, share of frames with a detection")
        caption = (
            "Each cell gives its count of frames. No label says that the detections are right."
        )
        yield Plot(f"detections_{number}", caption, figure)


def _share_map(axes: Any, cells: pd.DataFrame) -> None:
    shares = cells.value.fillna(0)
    texts = [
        f"{percent(share)}\nof {count}" for share, count in zip(shares, cells["count"], strict=True)
    ]
    _heat_map(
        axes,
        cells.assign(text=texts, bold=cells.value >= REQUIRED_RATE),
        "RdYlBu",
        cells.condition.unique(),
    )


def degradation_maps(analysis: Analysis) -> Iterator[Plot]:
    table = analysis.degradation[analysis.degradation.remedy == ""]
    for measure, own in table.groupby("measure"):
        figure, all_axes = panels(
            own.sensor.nunique(), 1.3 + 0.4 * own.condition.nunique(), sharey=True
        )
        for axes, (sensor, cells) in zip(all_axes, own.groupby("sensor"), strict=True):
            texts = cells["mean"].map("{:.2f}".format).str.removeprefix("0") + cells.frames.map(
                "\n({})".format
            )
            cells = cells.assign(value=cells["mean"], text=texts, bold=False)
            _heat_map(axes, cells, "Blues", own.condition.unique())
            axes.set_title(sensor)
        name = "Normalised entropy" if measure == "entropy" else "Inlier ratio"
        figure.suptitle(
            f"{name} on the ball{' (synthetic)' if analysis.run.frames.synthetic.any() else ''}"
        )
        yield Plot(f"ball_{measure}", "The mean over each cell's frames, with their count.", figure)


def _heat_map(axes: Any, cells: pd.DataFrame, colours: str, conditions: Any) -> None:
    """`cells` have a `value`, a `text` and whether that is `bold`."""
    grid = cells.pivot(index="condition", columns="distance_m", values="value").reindex(conditions)
    axes.imshow(grid.to_numpy(float), cmap=colours, vmin=-0.15, vmax=1.25, aspect="auto")
    for cell in cells[cells.value.notna()].itertuples():
        place = grid.columns.get_loc(cell.distance_m), grid.index.get_loc(cell.condition)
        style = {
            "fontsize": 6.5,
            "fontweight": "bold" if cell.bold else "normal",
            "in_layout": False,
        }
        axes.text(*place, cell.text, ha="center", va="center", **style)
    axes.set_xticks(range(grid.shape[1]), [f"{distance:g}" for distance in grid.columns])
    axes.set_yticks(range(len(grid)), [in_plain_words(name) for name in grid.index])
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
            color=np.where(own.beyond_noise == "yes", "#1f4e79", "white"),
        )
        axes.set(xlabel=f"change in {measure}", ylim=(len(order) - 0.5, -0.5))
        axes.set_yticks(range(len(order)), list(order))
        axes.grid()
    yield Plot(
        name,
        "Lines are 95% intervals. A filled point exceeds the noise, and one without a "
        "line has too little data to tell.",
        figure,
    )
