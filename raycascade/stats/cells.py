"""A table's cells as labels and as numbers."""

import re
from collections.abc import Sequence
from typing import Any

import polars as pl

from raycascade.errors import RaycascadeError
from raycascade.records import printable

ROW = "\0row"
"""The column that numbers rows as their owner sees them."""

# As people, R and Python write them, and Excel in English, German, French, Spanish and Italian.
TRUE_WORDS = ("true", "t", "yes", "y", "wahr", "vrai", "verdadero", "vero")
FALSE_WORDS = ("false", "f", "no", "n", "falsch", "faux", "falso")


class NotNumbers(RaycascadeError):
    def __init__(self, column: str, problem: str) -> None:
        super().__init__(f"Column '{printable(column)}' {problem}.")
        self.column = column


def name_rows(frame: pl.DataFrame, column: str | None = None) -> str:
    """Such as: rows 3 ('n/a'), 9 ('') and 12 more."""

    def named(row: dict[str, Any]) -> str:
        if not column:
            return f"{row[ROW]}"
        cell = "" if row[column] is None else row[column]
        return f"{row[ROW]} ({cell!r:.40})"

    shown = [named(row) for row in frame.sort(ROW).head(5).iter_rows(named=True)]
    more = f" and {len(frame) - len(shown):,} more" if len(frame) > len(shown) else ""
    noun = "rows" if len(frame) > 1 else "row"
    return f"{noun} {', '.join(shown)}{more}"


def as_labels(column: pl.Series) -> pl.Series:
    """As text, in one form for what looks the same, so that a cluster cannot split in two."""
    text = column.cast(pl.String).str.strip_chars()
    return text.str.normalize("NFC").str.replace_all("[\u00a0\u202f]", " ")


def read_labels(frame: pl.DataFrame, name: str) -> pl.Series:
    column = frame[name]
    if column.dtype.is_nested() or column.dtype in (pl.Binary, pl.Duration, pl.Object):
        raise RaycascadeError(f"Column '{name}' must hold names or numbers, not {column.dtype}.")
    text = as_labels(column)
    coded = frame.filter(text.str.contains(r"[\p{Cc}&&[^\t\r\n]]|[\u200b\ufeff]"))
    if len(coded):
        raise RaycascadeError(
            f"Column '{name}' has invisible characters in {name_rows(coded, name)}."
        )
    gaps = frame.filter(text.fill_null("").str.contains(r"(?i)^(nan|#?n/a|<?na>?)?$"))
    if len(gaps):
        raise RaycascadeError(f"Column '{name}' has no label in {name_rows(gaps, name)}.")
    # Long seeds lose digits in a spreadsheet or a float column, and distinct clusters then merge.
    rounded = text.str.contains(r"^\d([.,]\d+)?[Ee]\+(1[1-9]|[2-9]\d)$|^\d{16,}\.0$")
    if column.dtype.is_float():
        rounded = column.abs() >= (2**53 if column.dtype == pl.Float64 else 2**24)
    if rounded.any():
        raise RaycascadeError(
            f"Column '{name}' holds labels that were rounded like numbers, in "
            f"{name_rows(frame.filter(rounded), name)}. Save them as text or integers."
        )
    return text


def read_numbers(frame: pl.DataFrame, names: Sequence[str], delimiter: str) -> list[pl.Series]:
    """Finite numbers, with 1 for true and 0 for false. The columns share one decimal mark."""
    texts = [name for name in names if frame[name].dtype == pl.String]
    has_decimal_commas = _has_decimal_commas(frame, texts, delimiter)
    return [_numbers(frame, name, has_decimal_commas) for name in names]


def _numbers(frame: pl.DataFrame, name: str, has_decimal_commas: bool) -> pl.Series:
    column = frame[name]
    if column.dtype in (pl.Categorical, pl.Enum):
        column = column.cast(pl.String)
    if column.dtype == pl.String:
        column = _parsed(column, has_decimal_commas)
    elif not (column.dtype.is_numeric() or column.dtype in (pl.Boolean, pl.Null)):
        raise NotNumbers(name, f"must hold numbers, not {column.dtype}")
    numbers = column.cast(pl.Float64, strict=False)
    bad = frame.filter(~numbers.is_finite().fill_null(False))
    if len(bad):
        raise NotNumbers(name, f"is not a finite number in {name_rows(bad, name)}")
    return numbers


def _parsed(column: pl.Series, has_decimal_commas: bool) -> pl.Series:
    """Null where a cell is no number. Among measurements, a word such as `no` is not a zero."""
    text = column.str.strip_chars().str.replace("^−", "-")
    if has_decimal_commas:
        text = text.str.replace(",", ".", literal=True)
    numbers = text.cast(pl.Float64, strict=False)
    if not numbers.has_nulls() or not numbers.drop_nulls().is_in([0.0, 1.0]).all():
        return numbers
    meanings = dict.fromkeys(TRUE_WORDS, 1.0) | dict.fromkeys(FALSE_WORDS, 0.0)
    truths = text.str.to_lowercase().replace_strict(meanings, default=None, return_dtype=pl.Float64)
    return numbers.fill_null(truths)


def _has_decimal_commas(frame: pl.DataFrame, names: Sequence[str], delimiter: str) -> bool:
    """A mark is decimal only if it is the columns' one mark, and some value rules out thousands."""

    def marked(name: str, mark: str) -> pl.Series:
        return frame[name].str.contains(mark, literal=True)

    def could_be_thousands(name: str, mark: str) -> bool:
        grouped = rf"^\s*[-+−]?[1-9]\d{{0,2}}({re.escape(mark)}\d{{3}})+\s*$"
        return frame[name].filter(marked(name, mark)).str.contains(grouped).all()

    used = [mark for mark in ".," if any(marked(name, mark).any() for name in names)]
    # Semicolons come from locales in which a point groups thousands.
    if used == [","] or (used == ["."] and delimiter == ";"):
        if not all(could_be_thousands(name, used[0]) for name in names):
            return used == [","]
    elif "," not in used:
        return False
    mark = used[-1]
    name = next(name for name in names if marked(name, mark).any())
    raise RaycascadeError(
        f"In column '{name}', '{mark}' could mark decimals or thousands: "
        f"{name_rows(frame.filter(marked(name, mark)), name)}. Save it comma-separated, with "
        "decimal points and no thousands separators."
    )
