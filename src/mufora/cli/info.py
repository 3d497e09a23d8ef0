"""List what a source holds and what is wrong with it."""

import argparse
import json
from typing import Any

from mufora.cli.options import add_options, options_from
from mufora.options import SourceOptions

USAGE = "[SOURCE]"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_options(parser, SourceOptions)
    parser.add_argument("--json", action="store_true", help="for programs")
    parser.add_argument("--verify", action="store_true", help="also read every file")


def run(arguments: argparse.Namespace) -> int:
    from mufora.sources.inventory import inventory
    from mufora.sources.opening import open_source

    content = inventory(
        open_source(options_from(arguments).source, only_to_list=True), arguments.verify
    )
    if arguments.json:
        print(json.dumps(content, indent=1))
        return 0
    sequences = content["sequences"]
    print(
        f"{content['source']}: {content['kind']}, {len(sequences)} sequences, "
        f"{sum(s['frames'] for s in sequences)} frames"
    )
    for rows in (sequences, content.get("topics")):
        if rows:
            print(f"\n{_table(rows)}")
    if content["problems"]:
        print("", *(f"warning: {problem}" for problem in content["problems"]), sep="\n")
    return 0


def _table(rows: list[dict[str, Any]]) -> str:
    columns = [
        name for name in rows[0] if any(row[name] not in (None, {}, [], False) for row in rows)
    ]
    cells = [columns, *([_text(row[name]) for name in columns] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells)


def _text(value: Any) -> str:
    if isinstance(value, dict):
        return " ".join(f"{name}:{count}" for name, count in value.items())
    if isinstance(value, list):
        return (" " if all(isinstance(item, str) for item in value) else "-").join(
            map(_text, value)
        )
    if isinstance(value, bool):
        return "yes" if value else "no"
    return "" if value is None else f"{value:.4g}" if isinstance(value, float) else str(value)
