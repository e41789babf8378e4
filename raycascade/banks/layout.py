"""Whether a shard is the one that its manifest describes. Anyone can recompute a hash."""

import math

import pyarrow as pa
import pyarrow.parquet as pq

from raycascade.banks.manifest import MAX_SHARD_BYTES, BankSpec
from raycascade.banks.shards import (
    FEATURE_COLUMNS,
    PHYSICAL_COLUMNS,
    UNREADABLE,
    from_arrow,
    item_layout,
)


def layout_problem(spec: BankSpec, index: int, data: bytes) -> str | None:
    """What is wrong, judged by the footer and the seeds, so that nothing large is unpacked."""
    seeds = spec.shard_seeds(index)
    try:
        file = pq.ParquetFile(pa.BufferReader(data))
        if not _has_columns(spec, file.schema_arrow, len(seeds)):
            return "wrong columns"
        groups = map(file.metadata.row_group, range(file.num_row_groups))
        if sum(group.num_rows for group in groups) != len(seeds):
            return "wrong number of states"
        stored = from_arrow(file.read(["seed"], use_threads=False)["seed"].combine_chunks())
    except UNREADABLE:
        return "unreadable Parquet"
    return None if stored.tobytes() == seeds.tobytes() else "wrong seeds"


def _has_columns(spec: BankSpec, schema: pa.Schema, states: int) -> bool:
    world = spec.world
    traits = world.traits
    layouts = {field.name: item_layout(field.type) for field in schema}
    required = {
        "seed": ((), pa.int64()),
        "state": ((traits.state_size,), pa.float64()),
        "actions": (
            (world.candidate_count, world.candidate_length, traits.action_size),
            pa.float64(),
        ),
        "outcomes": ((world.candidate_count, traits.state_size), pa.float64()),
    }
    if world.history_length:
        required["history"] = (world.history_length, traits.action_size), pa.float64()
    if "episode" in layouts:
        required["episode"] = (), pa.int64()
    expected = {
        "history": bool(world.history_length),
        "goal": world.goals or traits.absolute_goals,
        "features": spec.encode != "none",
        "future_features": spec.encode == "all",
    }
    if not layouts.keys() <= {*PHYSICAL_COLUMNS, *FEATURE_COLUMNS}:
        return False
    if any(layouts.get(name) != layout for name, layout in required.items()):
        return False
    if any((name in layouts) != wanted for name, wanted in expected.items()):
        return False
    if not all(kind == pa.int64() or pa.types.is_floating(kind) for _, kind in layouts.values()):
        return False
    row_bytes = sum(math.prod(shape) * kind.byte_width for shape, kind in layouts.values())
    return states * row_bytes <= MAX_SHARD_BYTES
