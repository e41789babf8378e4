"""Making one shard: simulate, spot-check, encode, pack. A pure function of its spec and index."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from raycascade.arrays import Arrays, FloatArray, take
from raycascade.banks.drift import simulation_software
from raycascade.banks.manifest import BankSpec, Encode
from raycascade.banks.shards import Receipt, RowSums, Shard, parquet_buffer, physical
from raycascade.devices.tiles import TiledFrames
from raycascade.errors import RaycascadeError
from raycascade.records import sha256
from raycascade.sims.checker import replay_differences
from raycascade.sims.contract import Simulator, Snapshot
from raycascade.sims.scenario import draw

REPLAYED_SHARE = 0.01


@dataclass(frozen=True)
class Draft:
    """A shard on its way from a simulator to an encoder."""

    index: int
    rows: Arrays
    views: dict[str, TiledFrames]
    """Frames to encode, under the name of the column that their features will fill."""
    replayed_states: int
    software: dict[str, str]
    view_sums: tuple[float, ...] = ()


def simulate(
    simulator: Simulator, spec: BankSpec, index: int, given: Arrays | None = None
) -> Draft:
    """`given` has this shard's rows of the world's file of starts."""
    seeds = spec.shard_seeds(index)
    starts, rows = draw(spec.world, simulator, {"seed": seeds, **(given or {})})
    actions = rows["actions"]
    rows = physical(rows | {"outcomes": simulator.rollout(starts, actions)})
    for column in rows:
        _require_finite(rows, column)

    count = math.ceil(len(seeds) * REPLAYED_SHARE)
    sample = np.random.default_rng(seeds[0]).choice(len(seeds), count, replace=False)
    if found := replay_differences(spec.world, take(rows, sample)):
        raise RaycascadeError(f"The simulator does not reset exactly: {found[0]}.")

    views = views_to_encode(simulator, starts, actions, spec.encode)
    sums = view_sums(views) if views and spec.world.simulator_code else ()
    software = simulation_software(simulator, "pyarrow")
    return Draft(index, rows, views, replayed_states=count, software=software, view_sums=sums)


def views_to_encode(
    simulator: Simulator, starts: Snapshot, actions: FloatArray, encode: Encode
) -> dict[str, TiledFrames]:
    views = {}
    if encode != "none":
        one_empty_candidate = actions[:, :1, :0]
        views["features"] = _observed(simulator, starts, one_empty_candidate)
    if encode == "all":
        views["future_features"] = _observed(simulator, starts, actions)
    return views


def _observed(simulator: Simulator, starts: Snapshot, actions: FloatArray) -> TiledFrames:
    return TiledFrames.of(simulator.views(starts, actions), math.prod(actions.shape[:2]))


def view_sums(views: dict[str, TiledFrames]) -> tuple[float, ...]:
    """Of all pixels, plain and weighted by place. Unlike a hash, they allow a GPU's stray bits."""
    summed = sum(each.whole().sum(axis=0, dtype=np.int64) for each in views.values())
    pixels = np.ravel(summed)
    weights = np.arange(len(pixels)) * 7919 % 101 - 50
    return float(pixels.sum()), float(pixels @ weights / 50)


def encode(draft: Draft, encoder: Callable[[TiledFrames], FloatArray], by: dict[str, str]) -> Draft:
    """`by` describes the encoder's software."""
    # In one call, since a GPU pads each call to a whole batch.
    features = encoder(TiledFrames.joined(list(draft.views.values())))
    states, candidates = draft.rows["actions"].shape[:2]
    rows = draft.rows | {"features": features[:states]}
    if "future_features" in draft.views:
        rows["future_features"] = features[states:].reshape(states, candidates, *features.shape[1:])
    for column in draft.views:
        _require_finite(rows, column)
    return replace(draft, rows=rows, views={}, software=by | draft.software)


def pack(draft: Draft) -> Shard:
    data = parquet_buffer(draft.rows)
    receipt = Receipt(
        index=draft.index,
        states=len(draft.rows["seed"]),
        sha256=sha256(data),
        sums=RowSums.of(draft.rows),
        replayed_states=draft.replayed_states,
        software=draft.software,
        view_sums=draft.view_sums,
    )
    return Shard(data, receipt)


def _require_finite(rows: Arrays, column: str) -> None:
    finite = np.isfinite(rows[column]).reshape(len(rows[column]), -1).all(axis=1)
    if not finite.all():
        raise RaycascadeError(f"Seed {rows['seed'][finite.argmin()]} gave non-finite {column}.")
