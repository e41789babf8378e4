"""Paired, clustered comparisons of anyone's results."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

import numpy as np
import polars as pl

from raycascade.arrays import FloatArray
from raycascade.errors import RaycascadeError
from raycascade.stats.bootstrap import (
    FanOut,
    Interval,
    Resampler,
    crossed_draws,
    fewest_draws,
    in_threads,
    upper_quantile,
)
from raycascade.stats.tables import ROW, as_labels, name_rows, read_table

MAX_DRAWS = 10_000_000
MAX_DRAWN_VALUES = 100_000_000


def compare(
    table: Any,
    *,
    cluster: str | Sequence[str],
    arm: str,
    value: str,
    baseline: str,
    pair: str | Sequence[str] = (),
    stratum: str | None = None,
    replicate: str | None = None,
    level: float = 0.95,
    draws: int = 20_000,
    seed: int = 0,
    fan_out: FanOut = in_threads,
) -> dict[str, Any]:
    """Each arm minus the baseline: averaged within clusters, with the clusters resampled.

    `table` is a CSV or Parquet file, a data frame or a dict of columns, with one row per result.
    The other names are its columns, except `baseline`, which is a value of `arm`. Rows must match
    between arms in their `pair` columns inside each cluster, or else in number. Strata are
    resampled apart and weighted equally. `replicate` adds the spread across training seeds.
    """
    clusters, pairs = ([names] if isinstance(names, str) else [*names] for names in (cluster, pair))
    strata, replicates = ([name] if name else [] for name in (stratum, replicate))
    if replicate in pairs:
        pairs.remove(replicate)
    roles = [*clusters, *pairs, *replicates, arm, value]
    roles += [name for name in strata if name not in clusters]
    if repeated := {name for name in roles if roles.count(name) > 1}:
        raise RaycascadeError(f"Column '{repeated.pop()}' is given two roles.")
    if not 0 < level < 1:
        raise RaycascadeError(f"The level must lie between 0 and 1, such as 0.95, not {level}.")
    if not 0 <= seed < 2**63:
        raise RaycascadeError(f"The seed must lie between 0 and 2^63 - 1, not {seed}.")

    frame = read_table(table, [name for name in roles if name != value], value)
    arms, baseline = (
        _in_order(frame, [arm])[arm].to_list(),
        as_labels(pl.Series([str(baseline)]))[0],
    )
    if baseline not in arms:
        raise RaycascadeError(f"Column '{arm}' has no '{baseline}'. It has: {', '.join(arms):.300}")
    rivals = [name for name in arms if name != baseline]
    if not rivals:
        raise RaycascadeError(f"Column '{arm}' has nothing to compare with '{baseline}'.")
    seeds = _in_order(frame, replicates)[replicate].to_list() if replicate else []
    _require_draws(draws, level, len(rivals), len(rivals) * (1 + len(seeds)))
    _require_paired(frame, [*clusters, *pairs], [arm, *replicates])
    sizes = _stratum_sizes(frame, clusters, stratum)

    means = _cluster_means(frame, [arm, *replicates, *dict.fromkeys(strata + clusters)], value)
    means = means.reshape(len(arms), -1, sum(sizes))
    by_replicate = (means - means[arms.index(baseline)])[[arms.index(name) for name in rivals]]
    columns = by_replicate.mean(axis=1, keepdims=True)
    if replicate:
        columns = np.concatenate([columns, by_replicate], axis=1)
    resampler = Resampler(columns.reshape(-1, sum(sizes)), sizes, seed)
    estimates = resampler.estimates().reshape(len(rivals), -1)
    drawn = fan_out(resampler, draws).reshape(draws, len(rivals), -1)
    if not np.isfinite(drawn).all():
        raise RaycascadeError(f"Column '{value}' holds numbers too large to add up.")

    comparisons = {}
    for i, name in enumerate(rivals):
        estimate, *per_seed = estimates[i].tolist()
        comparisons[name] = asdict(Interval.of(estimate, drawn[:, i, 0], level, len(rivals)))
        if replicate:
            crossed = Interval.of(
                estimate, crossed_draws(drawn[:, i, 1:], seed), level, len(rivals)
            )
            comparisons[name]["replicates"] = {
                "estimates": dict(zip(seeds, per_seed, strict=True)),
                "deviation": float(np.std(per_seed, ddof=1)) if len(seeds) > 1 else None,
                "crossed": asdict(crossed),
            }
    arm_means = Resampler(means.mean(axis=1), sizes, seed).estimates().tolist()
    return {
        "baseline": baseline,
        "rows": len(frame),
        "clusters": sum(sizes),
        "strata": len(sizes),
        "level": level,
        "upper_quantile": upper_quantile(level, len(rivals)),
        "draws": draws,
        "seed": seed,
        "means": dict(zip(arms, arm_means, strict=True)),
        "comparisons": comparisons,
    }


def _order(columns: Sequence[str]) -> list[pl.Expr]:
    """Shorter labels first, which puts whole numbers in numerical order."""
    return [key for name in columns for key in (pl.col(name).str.len_bytes(), pl.col(name))]


def _in_order(frame: pl.DataFrame, columns: Sequence[str]) -> pl.DataFrame:
    return frame.select(columns).unique().sort(_order(columns))


def _cluster_means(frame: pl.DataFrame, keys: Sequence[str], value: str) -> FloatArray:
    """Rows are summed in sorted order, so that their order in the table changes no bit."""
    ranks = [
        frame[name].cast(pl.Enum(_in_order(frame, [name])[name])).to_physical() for name in keys
    ]
    ordered = pl.DataFrame([*ranks, frame[value]]).sort([*keys, value])
    labels = ordered.select(keys).to_numpy()
    starts = np.flatnonzero(np.r_[True, (labels[1:] != labels[:-1]).any(axis=1)])
    return np.add.reduceat(ordered[value].to_numpy(), starts) / np.diff(starts, append=len(ordered))


def _require_draws(draws: int, level: float, family: int, columns: int) -> None:
    least = fewest_draws(level, family)
    most = min(MAX_DRAWS, MAX_DRAWN_VALUES // columns)
    if not least <= draws <= most:
        raise RaycascadeError(
            f"At level {level}, with {family:,} arms to compare, draws must lie between "
            f"{least:,} and {most:,}, not {draws:,}."
        )


def _describe(row: dict[str, Any], columns: Sequence[str]) -> str:
    return ", ".join(f"{name} '{row[name]}'" for name in columns)


def _require_paired(frame: pl.DataFrame, cell: list[str], unit: list[str]) -> None:
    """Every arm, in every replicate, must have the same number of rows in each cell."""
    units = _in_order(frame, unit[:1])
    for name in unit[1:]:
        units = units.join(_in_order(frame, [name]), how="cross")
    count = pl.col(ROW)
    counts = frame.group_by(*cell, *unit).len(ROW)
    uneven = counts.group_by(cell).agg(
        ((pl.len() < len(units)) | (count.min() != count.max())).alias(ROW)
    )
    broken = _in_order(uneven.filter(ROW), cell)
    if broken.is_empty():
        return
    lines = [f"The arms do not pair up in {len(broken):,} of {len(uneven):,} places:"]
    for place in broken.head(5).iter_slices(1):
        here = units.join(counts.join(place, on=cell), on=unit, how="left").with_columns(
            count.fill_null(0)
        )
        ranked = here.sort(ROW, *unit)
        fewest, most = ranked.row(0, named=True), ranked.row(-1, named=True)
        lines.append(
            f"{_describe(place.row(0, named=True), cell)} has {most[ROW]} for "
            f"{_describe(most, unit)} but {fewest[ROW]} for {_describe(fewest, unit)} "
            f"({name_rows(frame.join(place, on=cell))})"
        )
    raise RaycascadeError("\n  ".join(lines))


def _stratum_sizes(frame: pl.DataFrame, clusters: list[str], stratum: str | None) -> list[int]:
    if stratum is None:
        counts = [("The table", len(frame.select(clusters).unique()), frame)]
    else:
        members = frame.select(*dict.fromkeys([stratum, *clusters])).unique()
        shared = _in_order(members.filter(pl.len().over(clusters) > 1), clusters).head(1)
        if len(shared):
            raise RaycascadeError(
                f"{_describe(shared.row(0, named=True), clusters)} is in several strata "
                f"({name_rows(frame.join(shared, on=clusters))}). If labels restart in each "
                f"stratum, name '{stratum}' as a second cluster column. If it is the same "
                "cluster, the column is a pair column, not a stratum."
            )
        sizes = members.group_by(stratum).len(ROW).sort(_order([stratum]))
        parts = frame.partition_by(stratum, as_dict=True)
        counts = [(f"Stratum '{name}'", size, parts[name,]) for name, size in sizes.iter_rows()]
    for where, size, rows in counts:
        if size < 2:
            raise RaycascadeError(
                f"{where} has one cluster ({name_rows(rows)}). Resampling needs at least two."
            )
    return [size for _, size, _ in counts]
