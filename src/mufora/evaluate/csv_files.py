"""A run folder's tables, from and to their files."""

import mmap
import os
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
from pyarrow import csv

from mufora.errors import InputError
from mufora.evaluate.tables import FLAGS, TEXTS, guarded
from mufora.files import atomic

_PART_BATCHES = 24
"""Arrow reads a megabyte into each."""


def _kind(column: str) -> Any:
    if column in TEXTS:
        return pa.large_string()
    if column in FLAGS:
        return pa.bool_()
    return pa.int64() if column == "stamp_ns" else pa.float64()


def read_table(path: Path, columns: list[str]) -> pd.DataFrame:
    return pd.concat(read_parts(path, columns), ignore_index=True)


def read_parts(path: Path, columns: list[str]) -> Iterator[pd.DataFrame]:
    """Yield it in at least one part. A last line without its end was cut off, and is left out."""
    kinds = {column: _kind(column) for column in columns}
    options = csv.ConvertOptions(column_types=kinds, include_columns=columns, null_values=[""])
    try:
        with path.open("rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as content:
            length = content.rfind(b"\n") + 1
        with pa.OSFile(os.fsencode(path)) as source:
            reader = csv.open_csv(source.get_stream(0, length), convert_options=options)
            batches = list(islice(reader, _PART_BATCHES))
            while True:
                yield _as_frame(pa.Table.from_batches(batches, reader.schema))
                if not (batches := list(islice(reader, _PART_BATCHES))):
                    return
    except (OSError, ValueError, KeyError) as error:
        raise changed_table(path, error) from error


def changed_table(path: Path, sign: object) -> InputError:
    return InputError(f"{path}: not as mufora wrote it ({sign}); restore it")


def _as_frame(table: Any) -> pd.DataFrame:
    for column in {"stamp_ns", *FLAGS}.intersection(table.column_names):
        if table[column].null_count:
            raise ValueError(f"an empty cell under {column}")
    frame = table.to_pandas()
    for column in TEXTS.intersection(frame):
        if frame[column].str.startswith("'").any():
            frame[column] = frame[column].str.removeprefix("'")
    return frame


def read_saved(path: Path) -> pd.DataFrame:
    """Read one of the report's own tables."""
    table = pd.read_csv(
        path, dtype=dict.fromkeys(TEXTS, str), keep_default_na=False, na_values=[""]
    )
    for column in TEXTS.intersection(table):
        table[column] = table[column].fillna("").str.removeprefix("'")
    return table


def write_table(path: Path, table: pd.DataFrame, float_format: str | None = "%.6g") -> None:
    safe = {
        column: values.map(lambda value: guarded(value) if isinstance(value, str) else value)
        for column, values in table.items()
    }
    with atomic(path) as partial:
        pd.DataFrame(safe).to_csv(partial, index=False, float_format=float_format)
