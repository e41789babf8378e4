"""A shard's rows as Parquet, and digests of rows that do not depend on how they are split."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from raycascade.arrays import Arrays, Bytes
from raycascade.records import Corruption, Record, Sha256, sha256, unless_set
from raycascade.sims.world import IMAGE_SIZE

# Every bank has the first four. Their order is part of the outcome digest.
PHYSICAL_COLUMNS = (
    "seed",
    "state",
    "actions",
    "outcomes",
    "history",
    "goal",
    "goal_actions",
    "episode_seed",
    "origin",
    "goal_origin",
    "expert_actions",
    "episode",
)
FEATURE_COLUMNS = ("features", "future_features")
UNREADABLE = (pa.ArrowException, OSError, ValueError)
"""What pyarrow raises for bytes that are not whole Parquet."""


def physical(rows: Arrays) -> Arrays:
    return {name: rows[name] for name in PHYSICAL_COLUMNS if name in rows}


def _to_arrow(array: NDArray[Any]) -> pa.Array:
    values = array.ravel()
    if values.dtype.kind in "if":
        # For numbers, since pa.array and to_numpy import pandas, which takes a third of a second.
        kind = pa.from_numpy_dtype(values.dtype)
        column = pa.Array.from_buffers(kind, len(values), [None, pa.py_buffer(values)])
    else:
        column = pa.array(values)
    for size in reversed(array.shape[1:]):
        column = pa.FixedSizeListArray.from_arrays(column, size)
    return column


def item_layout(kind: pa.DataType) -> tuple[tuple[int, ...], pa.DataType]:
    """The shape of one row of a column, and the type of its numbers."""
    shape = []
    while pa.types.is_fixed_size_list(kind):
        shape.append(kind.list_size)
        kind = kind.value_type
    return tuple(shape), kind


def from_arrow(column: pa.Array) -> NDArray[Any]:
    rows = len(column)
    shape, kind = item_layout(column.type)
    for _ in shape:
        column = column.flatten()
    is_numeric = pa.types.is_integer(kind) or pa.types.is_floating(kind)
    values = np.from_dlpack(column) if is_numeric else column.to_numpy(zero_copy_only=False)
    return values.reshape(rows, *shape)


def to_parquet(rows: Arrays) -> bytes:
    return bytes(parquet_buffer(rows))


def parquet_buffer(rows: Arrays) -> memoryview:
    """As `to_parquet`, without its copy."""
    table = pa.table({name: _to_arrow(array) for name, array in rows.items()})
    sink = pa.BufferOutputStream()
    # Floating-point results hardly compress, but an image's few values do.
    is_image = "state" in rows and rows["state"][:1].size >= IMAGE_SIZE
    pq.write_table(
        table, sink, compression="none", use_dictionary=is_image, write_statistics=["seed"]
    )
    return memoryview(sink.getvalue()).cast("B")


def from_parquet(data: Bytes, columns: Sequence[str] | None = None) -> Arrays:
    """Those of `columns` that it has, or all."""
    try:
        table = pq.ParquetFile(pa.BufferReader(data)).read(columns, use_threads=False)
        return {name: from_arrow(table[name].combine_chunks()) for name in table.column_names}
    except MemoryError:
        raise
    except UNREADABLE as error:
        raise Corruption(f"A stored Parquet file is damaged: {error}") from None


def _sum_of_row_hashes(rows: Arrays, columns: Sequence[str]) -> int:
    columns_as_bytes = []
    for name in columns:
        column = np.ascontiguousarray(rows[name])
        columns_as_bytes.append(column.reshape(len(column), -1).view("u1"))
    # Features are too large to copy, and the other columns too small to hash one by one.
    *others, last = columns_as_bytes
    total = 0
    for beginning, end in zip(np.hstack(others), last, strict=True):
        row_hash = hashlib.sha256(beginning)
        row_hash.update(end)
        total += int.from_bytes(row_hash.digest())
    return total


class RowSums(Record):
    """Sums of one SHA-256 per row. Addition makes them blind to order and to shard size."""

    outcomes: int
    features: int

    @classmethod
    def of(cls, rows: Arrays) -> "RowSums":
        features = [name for name in FEATURE_COLUMNS if name in rows]
        return cls(
            outcomes=_sum_of_row_hashes(rows, list(physical(rows))),
            features=_sum_of_row_hashes(rows, ["seed", *features]) if features else 0,
        )


def bank_digests(sums: Sequence[RowSums]) -> dict[str, Any]:
    totals = {
        "outcome_digest": sum(part.outcomes for part in sums),
        "feature_digest": sum(part.features for part in sums),
    }
    return {
        name: sha256((total % 2**256).to_bytes(32)) if total else None
        for name, total in totals.items()
    }


class Receipt(Record):
    """What the manifest will need to know about one shard."""

    index: int
    states: int
    sha256: Sha256
    sums: RowSums
    replayed_states: int
    software: dict[str, str]
    view_sums: tuple[float, ...] = unless_set(())


@dataclass(frozen=True)
class Shard:
    data: Bytes
    receipt: Receipt

    def __reduce__(self) -> tuple[Any, ...]:
        # An array crosses Ray's object store without a copy, and copies are the driver's main cost.
        return _shard_from_array, (np.frombuffer(self.data, np.uint8), self.receipt)


def _shard_from_array(data: NDArray[np.uint8], receipt: Receipt) -> Shard:
    return Shard(data.data, receipt)
