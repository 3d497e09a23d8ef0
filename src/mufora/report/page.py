"""One HTML file that opens offline."""

import base64
import io
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import jinja2
import pandas as pd

from mufora.evaluate.regression import HOLDS, WITHIN_NOISE
from mufora.files import atomic
from mufora.report.condition_names import in_plain_words
from mufora.report.figures import Plot
from mufora.report.gallery import Gallery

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
_SHARES = ("rate", "fnr", "fdr", "loss")
_UNMARKED = ("pass", HOLDS, WITHIN_NOISE)


@dataclass
class Section:
    title: str
    note: str = ""
    plots: Iterable[Plot] = ()
    tables: dict[str, pd.DataFrame] = field(default_factory=dict)
    photos: list[tuple[bytes, str]] = field(default_factory=list)
    lines: list[str] = field(default_factory=list)
    gallery: Gallery | None = None


def write_page(
    path: Path,
    title: str,
    findings: list[str],
    caveats: list[str],
    sections: list[Section],
    verdict: tuple[str, str] | None = None,
    leads: Iterable[Section] = (),
) -> None:
    """`verdict` is an outcome and its line. `leads` are findings, each with its note and plots.

    Figures also go to `figures/` beside the page.
    """

    def drawn(section: Section) -> dict[str, Any]:
        folder = path.parent / "figures"
        return vars(section) | {
            "plots": [(_save(plot, folder), plot.caption, plot.name) for plot in section.plots],
            "tables": [_table(name, table) for name, table in section.tables.items() if len(table)],
            "gallery": section.gallery if section.gallery and section.gallery.cards else None,
        }

    parts = ("plots", "tables", "photos", "lines", "gallery")
    shown = [own for own in map(drawn, sections) if any(own[part] for part in parts)]
    loader = jinja2.FileSystemLoader(Path(__file__).parent)
    environment = jinja2.Environment(loader=loader, autoescape=True, trim_blocks=True)
    page = environment.get_template("page.html").render(
        title=title,
        verdict=verdict,
        findings=findings,
        leads=list(map(drawn, leads)),
        caveats=caveats,
        sections=shown,
        embedded=_embedded,
    )
    with atomic(path) as partial:
        partial.write_text(page, "utf-8", "replace")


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
    return row.get("beyond_noise") == "yes" or row.get("outcome", "pass") not in _UNMARKED


def _title(column: str) -> str:
    name, _, unit = column.rpartition("_")
    named = f"{name} ({_UNITS[unit]})" if name and unit in _UNITS else _TITLES.get(column, column)
    return named.replace("_", " ")


def _cell(column: str, value: Any) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if column == "condition":
        return in_plain_words(str(value))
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
