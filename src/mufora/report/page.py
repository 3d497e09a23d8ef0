"""One HTML file that opens offline."""

import base64
import io
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import jinja2
import pandas as pd

from mufora.files import atomic
from mufora.report.figures import Plot

MAX_ROWS = 400
_OPEN_UP_TO_ROWS = 24
_UNITS = {"m": "m", "ms": "ms", "kmh": "km/h"}
_TITLES = {
    "map25": "mAP 0.25",
    "map50": "mAP 0.5",
    "map50_95": "mAP 0.5:0.95",
    "fnr": "FNR",
    "fdr": "FDR",
}
_COUNTS = ("objects", "targets", "frames_with_detection")
_SHARES = ("rate", "fnr", "fdr")


@dataclass
class Section:
    title: str
    note: str = ""
    plots: Iterable[Plot] = ()
    tables: dict[str, pd.DataFrame] = field(default_factory=dict)
    photos: list[tuple[bytes, str]] = field(default_factory=list)
    lines: list[str] = field(default_factory=list)


def write_page(
    path: Path,
    title: str,
    findings: list[str],
    caveats: list[str],
    sections: list[Section],
    verdict: tuple[str, str] | None = None,
) -> None:
    """`verdict` is an outcome and its line. Figures also go to `figures/` beside the page."""
    shown = []
    for section in sections:
        plots = [
            (_save(plot, path.parent / "figures"), plot.caption, plot.name)
            for plot in section.plots
        ]
        tables = [_table(name, table) for name, table in section.tables.items() if len(table)]
        photos = [(_embedded(jpeg, "jpeg"), caption) for jpeg, caption in section.photos]
        if plots or tables or photos or section.lines:
            shown.append(vars(section) | {"plots": plots, "tables": tables, "photos": photos})
    template = jinja2.Template(
        Path(__file__).with_name("page.html").read_text(), autoescape=True, trim_blocks=True
    )
    with atomic(path) as partial:
        partial.write_text(
            template.render(
                title=title, verdict=verdict, findings=findings, caveats=caveats, sections=shown
            ),
            "utf-8",
            "replace",
        )


def _embedded(content: bytes, kind: str) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"


def _save(plot: Plot, folder: Path) -> str:
    png = io.BytesIO()
    plot.figure.savefig(png, format="png", dpi=150, pil_kwargs={"compress_level": 3})
    plot.figure.set_layout_engine("none")  # Laid out once is enough.
    with atomic(folder / f"{plot.name}.png") as partial:
        partial.write_bytes(png.getvalue())
    with atomic(folder / f"{plot.name}.pdf") as partial:
        plot.figure.savefig(partial)
    return _embedded(png.getvalue(), "png")


def _table(name: str, table: pd.DataFrame) -> dict[str, Any]:
    columns = [c for c in table if not (table[c].isna() | (table[c] == "")).all()]
    records = table.head(MAX_ROWS).to_dict("records")
    return {
        "name": name
        + (f" (the first {MAX_ROWS} of {len(table)} rows)" if len(table) > MAX_ROWS else ""),
        "open": len(table) <= _OPEN_UP_TO_ROWS or "outcome" in table,
        "columns": [(_title(str(column)), table[column].dtype.kind in "fi") for column in columns],
        "rows": [([_cell(str(c), row[c]) for c in columns], _is_marked(row)) for row in records],
        "wraps": "outcome" in table,
    }


def _is_marked(row: dict[Any, Any]) -> bool:
    return row.get("beyond_noise") == "yes" or row.get("outcome", "pass") != "pass"


def _title(column: str) -> str:
    name, _, unit = column.rpartition("_")
    named = f"{name} ({_UNITS[unit]})" if name and unit in _UNITS else _TITLES.get(column, column)
    return named.replace("_", " ")


def _cell(column: str, value: Any) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if not isinstance(value, float):
        return str(value)
    if pd.isna(value):
        return ""
    if any(word in _SHARES for word in column.split("_")):
        return f"{value:.1%}"
    return (
        f"{round(value, 1):g}"
        if column.endswith(("_m", "_ms", "_kmh")) or column in _COUNTS
        else f"{value:.3f}"
    )
