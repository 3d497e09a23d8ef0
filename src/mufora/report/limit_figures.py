"""The curve of one class: the weather that keeps its objects, against their distance."""

from typing import Any

import numpy as np
import pandas as pd

from mufora.evaluate.levels import Scale
from mufora.evaluate.limits import ALWAYS_FOUND, EXACT, LOST_AT_ONCE, NOT_SEEN_CLEAR
from mufora.report.answer import HALF, Answer, Group
from mufora.report.figures import Plot, log_axis, panels
from mufora.report.limit_sentences import amount
from mufora.report.sentences import plural, sensor_words

_HALF_COLOUR, _KEEP_COLOUR, _DOT_COLOUR = "#1f4e79", "#c2571a", "#55616e"
_CAPTION = (
    "A mark is one object at one distance. Shading is the 95% interval of sampling; where there is "
    "none, the line is not shown to hold. The dotted lines span the plausible sensor models."
)


def curve_plot(answer: Answer, group: Group, name: str) -> Plot:
    figure, (axes,) = panels(1, 3.9)
    scale, rows = answer.scale, group.rows.dropna(subset="range_m")
    least, most = sorted((scale.mildest, scale.harshest))
    _marks(axes, rows, scale)
    for keep, colour in {answer.keep: _KEEP_COLOUR, HALF: _HALF_COLOUR}.items():
        curve = answer.curve(group, keep)
        levels = curve[["limit", "low", "high", "model_low", "model_high"]].clip(
            least / 2, 2 * most
        )
        if levels.limit.notna().any():
            label = "half are lost" if keep == HALF else f"{100 * keep:g}% are kept"
            shown = levels.limit.where(curve.more_objects == 0)
            axes.plot(
                curve.distance_m,
                shown,
                ".-",
                color=colour,
                linewidth=2,
                label=label if shown.notna().any() else None,
            )
            if (levels.limit.notna() & shown.isna()).any():
                axes.plot(
                    curve.distance_m,
                    levels.limit,
                    "--",
                    color=colour,
                    linewidth=1,
                    label=f"{label}: too few objects",
                )
            axes.fill_between(
                curve.distance_m, levels.low, levels.high, color=colour, alpha=0.16, linewidth=0
            )
        if keep == HALF and levels.limit.notna().any():
            ends = curve[["model_low", "model_high"]].replace([0, np.inf], np.nan)
            axes.plot(
                curve.distance_m,
                ends,
                ":",
                color=colour,
                linewidth=1,
                label=["half, with other sensors", None],
            )
    sensor = sensor_words(answer.run, group.sensor)
    measure = "visibility" if scale.weather == "fog" else f"{scale.weather} rate"
    axes.set(
        xlim=(0, 1.05 * rows.range_m.max() + 1),
        yscale="log",
        ylim=(least / 1.25, most * 1.7),
        xlabel="distance (m)",
        ylabel=f"{measure} ({scale.unit})",
        title=f"{plural(group.label)} in added {scale.weather} (synthetic), by {sensor}",
    )
    if scale.weather != "fog":  # Milder is up, as for fog.
        axes.set_ylim(most * 1.25, least / 1.7)
    log_axis(axes.yaxis)
    axes.yaxis.set_major_formatter("{x:g}")
    axes.grid()
    figure.legend(loc="outside right upper")
    return Plot(name, _CAPTION, figure)


def _marks(axes: Any, rows: pd.DataFrame, scale: Scale) -> None:
    outward = (scale.mildest / scale.harshest) ** (1 / 50)
    kinds = {
        EXACT: ("last found", rows.limit, "o", _DOT_COLOUR),
        LOST_AT_ONCE: (
            f"lost in {amount(scale, scale.mildest)}",
            scale.mildest * outward,
            "^",
            _DOT_COLOUR,
        ),
        ALWAYS_FOUND: ("never lost", scale.harshest / outward, "v", _DOT_COLOUR),
        NOT_SEEN_CLEAR: ("missed in clear air", scale.mildest * outward**3.5, "x", "#a32020"),
    }
    for bound, (label, level, marker, colour) in kinds.items():
        own = rows.assign(level=level)[rows.bound == bound]
        if len(own):
            style = {"marker": marker, "color": colour, "alpha": 0.55, "s": 13, "rasterized": True}
            axes.scatter(own.range_m, own.level, label=f"{label} ({len(own)})", **style)
