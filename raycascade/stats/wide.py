"""A table with one column for each arm, as a long one."""

import re
from collections.abc import Sequence
from typing import Any

import polars as pl

from raycascade.errors import RaycascadeError
from raycascade.records import printable
from raycascade.stats.cells import ROW, NotNumbers, as_labels
from raycascade.stats.tables import column_positions, read_columns

ARM, VALUE, OWN_ROW = "\0arm", "\0value", "\0cluster"
# The names that pandas, polars and R give to row numbers that were saved with a table.
_ROW_NUMBERS = re.compile(r"|Unnamed: \d+|__index_level_\d+__|column_0|\.\.\.1")


def read_wide_table(
    table: Any, labels: Sequence[str], arms: Sequence[str], baseline: str
) -> tuple[pl.DataFrame, str]:
    """The rows with `labels`, ARM and VALUE, and the baseline's name among the arms.

    Without `arms`, they are the columns that have no other role.
    """
    if baseline in labels:
        raise RaycascadeError(f"Column '{baseline}' is given two roles.")

    def choose(header: Sequence[str]) -> list[str]:
        taken = set(column_positions(header, [*labels, baseline]).values())
        if arms:
            named = column_positions(header, arms)
            return [baseline, *(name for name in arms if named[name] not in taken)]
        others = [name.strip() for index, name in enumerate(header) if index not in taken]
        return [baseline, *(name for name in others if not _ROW_NUMBERS.fullmatch(name))]

    try:
        frame = read_columns(table, labels, [baseline, *arms], choose)
    except NotNumbers as error:
        if arms or error.column == baseline:
            raise
        raise RaycascadeError(f"{error} If it is no arm, name the arms with --arm.") from None
    columns = [name for name in frame.columns if name not in (ROW, *labels)]
    if len(columns) == 1:
        raise RaycascadeError(f"The table has no column to compare with '{baseline}'.")
    names = dict(zip(columns, as_labels(pl.Series(columns)), strict=True))
    if len(set(names.values())) < len(names):
        raise RaycascadeError(f"Two arms have the same name: {printable(', '.join(columns)):.300}")
    parts = [
        frame.select(ROW, *labels, pl.lit(name).alias(ARM), frame[column].alias(VALUE))
        for column, name in names.items()
    ]
    return pl.concat(parts), names[baseline]
