"""Reading a table of results. Nothing is dropped or guessed silently."""

import csv
import difflib
import io
import unicodedata
from collections.abc import Callable, Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl
import pyarrow.csv

from raycascade.errors import RaycascadeError
from raycascade.records import printable
from raycascade.stats.cells import ROW, name_rows, read_labels, read_numbers
from raycascade.storage.files import read_text, require_size

MAX_FILE_BYTES = 2 * 10**9
MAX_PARQUET_ROWS = 100_000_000
MAX_TEXT_COLUMNS = 10_000
DELIMITERS = ",;\t|"
HEADER_SEARCH_LINES = 20

Choice = Callable[[Sequence[str]], Sequence[str]]
"""Given a table's column names, those that are to be read."""


def read_table(table: Any, labels: Sequence[str], value: str) -> pl.DataFrame:
    """The `labels` columns as text and `value` as finite numbers, from a file or a data frame."""
    return read_columns(table, labels, [value], lambda _: [value])


def read_columns(
    table: Any, labels: Sequence[str], known: Sequence[str], choose_values: Choice
) -> pl.DataFrame:
    """The `labels` as text, and the chosen columns as finite numbers. `known` are among those."""

    def choose(header: Sequence[str]) -> list[str]:
        return [*labels, *choose_values(header)]

    delimiter = ","
    if not isinstance(table, str | PathLike):
        frame = _selected(_from_memory(table).lazy(), choose)
    elif Path(table).suffix.lower() in (".parquet", ".pq"):
        frame = _read_parquet(_checked(Path(table)), choose)
    else:
        frame, delimiter = _read_text(_checked(Path(table)), [*labels, *known], choose)
    if frame.is_empty():
        raise RaycascadeError("The table has no rows.")
    values = [name for name in frame.columns if name not in (ROW, *labels)]
    columns = [read_labels(frame, name) for name in labels]
    return frame.with_columns(*columns, *read_numbers(frame, values, delimiter))


def _from_memory(table: Any) -> pl.DataFrame:
    try:
        # From its first rows alone, polars would take a column for integers and cut off decimals.
        return pl.DataFrame(table, strict=False, infer_schema_length=None)
    except (pl.exceptions.PolarsError, TypeError, ValueError) as error:
        raise RaycascadeError(f"The table cannot be read as a data frame: {error}") from None


def _checked(path: Path) -> Path:
    if path.suffix.lower() in (".xlsx", ".xls", ".ods"):
        raise RaycascadeError(f"{path} is a workbook. Save the sheet as CSV (UTF-8).")
    require_size(path, path.stat().st_size, MAX_FILE_BYTES)
    return path


def _plain(name: str) -> str:
    return " ".join(unicodedata.normalize("NFC", name).casefold().split())


def column_positions(header: Sequence[str], wanted: Sequence[str]) -> Mapping[str, int]:
    """An exact name wins. Otherwise case and surrounding spaces do not count."""
    positions = {}
    for name in wanted:
        matches = [i for i, given in enumerate(header) if given.strip() == name]
        if not matches:
            matches = [i for i, given in enumerate(header) if _plain(given) == _plain(name)]
        if len(matches) > 1:
            raise RaycascadeError(f"The table has {len(matches)} columns named '{name}'.")
        if not matches:
            close = difflib.get_close_matches(name, header, n=1)
            hint = f"Did you mean '{close[0]}'?" if close else f"It has: {', '.join(header):.300}"
            raise RaycascadeError(f"The table has no column '{name}'. {printable(hint)}")
        positions[name] = matches[0]
    return positions


def _selected(table: pl.LazyFrame, choose: Choice) -> pl.DataFrame:
    """The chosen columns, with the rows numbered from 1."""
    header = table.collect_schema().names()
    positions = column_positions(header, choose(header))
    columns = [pl.nth(index).alias(name) for name, index in positions.items()]
    return table.select(columns).with_row_index(ROW, 1).collect()


def _read_parquet(path: Path, choose: Choice) -> pl.DataFrame:
    try:
        table = pl.scan_parquet(path, glob=False)
        # A small file can hold any number of equal rows. This count comes from its footer.
        if table.select(pl.len()).collect().item() > MAX_PARQUET_ROWS:
            raise RaycascadeError(f"{path} is over the limit of {MAX_PARQUET_ROWS:,} rows.")
        return _selected(table, choose)
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
        raise RaycascadeError(f"{path} is not a readable Parquet file: {error}") from None


class _Reading(NamedTuple):
    """One of a file's first lines, as one delimiter splits it."""

    line: int
    delimiter: str
    cells: list[str]

    def count_of(self, plain_names: set[str]) -> int:
        return len(plain_names & set(map(_plain, self.cells)))


def _read_text(path: Path, known: Sequence[str], choose: Choice) -> tuple[pl.DataFrame, str]:
    text = read_text(path, MAX_FILE_BYTES)
    if not text or text.isspace():
        raise RaycascadeError(f"{path} is empty.")

    top = text.split("\n", HEADER_SEARCH_LINES)
    readings = [
        _Reading(line, delimiter, next(csv.reader([top[line][:100_000]], delimiter=delimiter), []))
        for line in range(min(len(top), HEADER_SEARCH_LINES))
        for delimiter in DELIMITERS
    ]
    # The header is the line, and the delimiter the one, that shows most of the named columns.
    names = set(map(_plain, known))
    line, delimiter, header = max(readings, key=lambda each: each.count_of(names))
    if len(header) > MAX_TEXT_COLUMNS:
        raise RaycascadeError(f"{path} is over the limit of {MAX_TEXT_COLUMNS:,} columns.")
    positions = column_positions(header, choose(header))
    named = [index for index, name in enumerate(header) if name.strip()]
    for above, mark, row in readings:
        filled = [cell for cell in row if cell]
        if above < line and mark == delimiter and len(filled) >= len(named):
            raise RaycascadeError(
                f"Row {above + 1} looks like data, but is above the column names."
            )

    cells = _read_cells("\n".join(top[line:]), delimiter, len(header), first_row=line + 1)[1:]
    cells = cells.filter(pl.any_horizontal(pl.exclude(ROW) != ""))
    unnamed = [pl.col(str(index)) != "" for index in range(named[-1] + 1, len(header))]
    if unnamed:
        shifted = cells.filter(pl.any_horizontal(unnamed))
        if len(shifted):
            raise RaycascadeError(
                f"There are cells beyond the named columns in {name_rows(shifted)}."
            )
    chosen = [pl.col(str(index)).alias(name) for name, index in positions.items()]
    return cells.select(ROW, *chosen), delimiter


def _read_cells(text: str, delimiter: str, width: int, first_row: int) -> pl.DataFrame:
    """Every cell as text. A row of another width has shifted values, unless it is blank."""
    names = [str(index) for index in range(width)]
    blank, ragged = [], []

    def note(row: Any) -> str:
        if row.text.strip(f" {delimiter}"):
            ragged.append(f"Row {first_row + row.number - 1} has {row.actual_columns} cells")
            return "error"
        blank.append(row.number - 1)
        return "skip"

    try:
        table = pyarrow.csv.read_csv(
            io.BytesIO(f"{text}\n".encode()),
            # Rows are numbered only when one thread reads them.
            pyarrow.csv.ReadOptions(column_names=names, use_threads=False),
            pyarrow.csv.ParseOptions(
                delimiter=delimiter,
                newlines_in_values=True,
                ignore_empty_lines=False,
                invalid_row_handler=note,
            ),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pyarrow.string())),
        )
    except pyarrow.ArrowInvalid as error:
        reason = f"{ragged[0]}, but there are {width} columns" if ragged else f"Bad CSV: {error}"
        raise RaycascadeError(f"{reason:.200}.") from None
    rows = len(table) + len(blank)
    if rows <= text.count("\n"):
        _require_closed_quotes(text, delimiter, first_row)
    numbers = first_row + np.delete(np.arange(rows), blank)
    return pl.DataFrame(table).select(pl.all().str.strip_chars(), pl.Series(ROW, numbers))


def _require_closed_quotes(text: str, delimiter: str, first_row: int) -> None:
    """Where a cell spans lines. After a stray quote, pyarrow takes whole rows for one cell."""
    row = first_row
    try:
        for _ in csv.reader(io.StringIO(text), delimiter=delimiter, strict=True):
            row += 1
    except csv.Error as error:
        raise RaycascadeError(f"A quote in row {row} is not closed properly: {error}.") from None
