"""Paired, clustered comparisons of anyone's results."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

import numpy as np
import polars as pl

from raycascade.arrays import FloatArray
from raycascade.errors import RaycascadeError
from raycascade.stats.arms import Arm, resampled_arms
from raycascade.stats.bootstrap import FanOut, fewest_draws, in_threads, upper_quantile
from raycascade.stats.cells import ROW, as_labels, name_rows
from raycascade.stats.intervals import ADAPTIVE, METHOD_KEY
from raycascade.stats.samples import Sample
from raycascade.stats.tables import read_table
from raycascade.stats.verdicts import ends, judge
from raycascade.stats.wide import ARM, OWN_ROW, VALUE, read_wide_table

MAX_DRAWS = 10_000_000
MAX_DRAWN_VALUES = 100_000_000
MAX_VALUE = 1e290


def compare(
    table: Any,
    *,
    baseline: str,
    cluster: str | Sequence[str] = (),
    arm: str | Sequence[str] = (),
    value: str | None = None,
    wide: bool = False,
    pair: str | Sequence[str] = (),
    stratum: str | None = None,
    replicate: str | None = None,
    level: float = 0.95,
    draws: int = 20_000,
    seed: int = 0,
    fan_out: FanOut = in_threads,
) -> dict[str, Any]:
    """Each arm, and each arm minus the baseline: averaged within clusters, with intervals.

    `table` is a CSV or Parquet file, a data frame or a dict of columns, with one row per result.
    The other names are its columns, except `baseline`, which is a value of `arm`. Rows must match
    between arms in their `pair` columns inside each cluster, or else in number. Strata are
    resampled apart and weighted equally. `replicate` adds the spread across training seeds.

    A `wide` table has a column for each arm: those listed in `arm`, or all that have no other role.
    Without `cluster`, each of its rows is one.
    """
    clusters, pairs, arm_columns = map(_listed, (cluster, pair, arm))
    strata = [stratum] if stratum else []
    replicates = [replicate] if replicate else []
    if replicate in pairs:
        pairs.remove(replicate)
    labels = [*clusters, *pairs, *replicates, *(name for name in strata if name not in clusters)]
    _require_one_role_each([*labels, *arm_columns, *_listed(value or ())])
    if not 0 < level < 1:
        raise RaycascadeError(f"The level must lie between 0 and 1, such as 0.95, not {level}.")
    if not 0 <= seed < 2**63:
        raise RaycascadeError(f"The seed must lie between 0 and 2^63 - 1, not {seed}.")

    if wide and value is None:
        frame, baseline = read_wide_table(table, labels, arm_columns, str(baseline))
        arm, value = ARM, VALUE
        if not clusters:
            frame = frame.with_columns(pl.col(ROW).cast(str).alias(OWN_ROW))
            clusters = [OWN_ROW]
    elif not clusters:
        raise RaycascadeError("Name the column of the units that are resampled, with --cluster.")
    elif not wide and value is not None and len(arm_columns) == 1:
        (arm,) = arm_columns
        frame = read_table(table, [*labels, arm], value)
    else:
        raise RaycascadeError(
            "Give one --arm column and one --value column. If the table has a column for each "
            "arm, give --wide (wide=True) and no --value."
        )

    arms = _in_order(frame, [arm])[arm].to_list()
    baseline = _baseline_among(arms, baseline, arm)
    seeds = _in_order(frame, replicates)[replicate].to_list() if replicate else []
    family = len(arms) - 1
    _require_draws(draws, level, family, len(arms))
    _require_paired(frame, [*clusters, *pairs], [arm, *replicates])
    sizes = _stratum_sizes(frame, clusters, stratum)
    huge = frame.filter(pl.col(value).abs() > MAX_VALUE)
    if len(huge):
        raise RaycascadeError(f"There are numbers too large to add up in {name_rows(huge)}.")

    means = _cluster_means(frame, [arm, *replicates, *dict.fromkeys(strata + clusters)], value)
    means = means.reshape(len(arms), -1, sum(sizes))
    not_rates = set(frame.filter(~pl.col(value).is_in([0.0, 1.0]))[arm].unique())
    rates = [name not in not_rates for name in arms]
    resampled = resampled_arms(means, arms.index(baseline), sizes, rates, draws, seed, fan_out)
    by_name = dict(zip(arms, resampled, strict=True))
    return {
        "baseline": baseline,
        "rows": frame[ROW].n_unique(),
        "clusters": sum(sizes),
        "strata": len(sizes),
        "level": level,
        "upper_quantile": upper_quantile(level, family),
        METHOD_KEY: ADAPTIVE,
        "draws": draws,
        "seed": seed,
        "means": {name: each.own.estimate for name, each in by_name.items()},
        "arms": {
            name: {"estimate": each.own.estimate, **ends(each.own.interval(level))}
            for name, each in by_name.items()
        },
        "comparisons": {
            name: _comparison(each, seeds, level, family)
            for name, each in by_name.items()
            if name != baseline
        },
    }


def _listed(names: str | Sequence[str]) -> list[str]:
    return [names] if isinstance(names, str) else [str(name) for name in names]


def _require_one_role_each(columns: list[str]) -> None:
    if "" in columns:
        raise RaycascadeError("A column without a name cannot be given a role.")
    if repeated := {name for name in columns if columns.count(name) > 1}:
        raise RaycascadeError(f"Column '{repeated.pop()}' is given two roles.")


def _baseline_among(arms: list[str], given: object, column: str) -> str:
    baseline = as_labels(pl.Series([str(given)]))[0]
    if baseline not in arms and baseline.lower() in ("true", "false"):
        # Python, R and Parquet each spell these in their own case.
        baseline = next((name for name in arms if name.lower() == baseline.lower()), baseline)
    if baseline not in arms:
        raise RaycascadeError(
            f"Column '{column}' has no '{baseline}'. It has: {', '.join(arms):.300}"
        )
    if len(arms) == 1:
        raise RaycascadeError(f"Column '{column}' has nothing to compare with '{baseline}'.")
    return baseline


def _comparison(arm: Arm, seeds: list[str], level: float, family: int) -> dict[str, Any]:
    """`seeds` are the replicates' labels, if the table names any."""
    difference = arm.minus_baseline
    interval = difference.interval(level, family)
    if not seeds:
        return asdict(interval) | judge(difference, interval, level, family)
    replicates = Sample.of(arm.by_replicate)
    crossed = difference.crossed(interval, replicates, level, family)
    unbounded = {"estimate": interval.estimate, "low": None, "high": None, "upper": None}
    spread = {
        "estimates": dict(zip(seeds, arm.by_replicate.tolist(), strict=True)),
        "deviation": float(arm.by_replicate.std(ddof=1)) if crossed else None,
        "crossed": asdict(crossed) if crossed else unbounded,
    }
    verdict = judge(difference, interval, level, family, replicates)
    return asdict(interval) | verdict | {"replicates": spread}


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
    sums = np.add.reduceat(ordered[value].to_numpy(), starts)
    return sums / np.diff(starts, append=len(ordered))


def _require_draws(draws: int, level: float, family: int, columns: int) -> None:
    least = fewest_draws(level, family)
    most = min(MAX_DRAWS, MAX_DRAWN_VALUES // columns)
    if not least <= draws <= most:
        raise RaycascadeError(
            f"At level {level}, with {family:,} arms to compare, draws must lie between "
            f"{least:,} and {most:,}, not {draws:,}."
        )


def _describe(row: dict[str, Any], columns: Sequence[str]) -> str:
    return ", ".join(f"{'arm' if name == ARM else name} '{row[name]}'" for name in columns)


def _require_paired(frame: pl.DataFrame, cell: list[str], unit: list[str]) -> None:
    """Every arm, in every replicate, must have the same number of rows in each cell."""
    units = _in_order(frame, unit[:1])
    for name in unit[1:]:
        units = units.join(_in_order(frame, [name]), how="cross")
    count = pl.col(ROW)
    counts = frame.group_by(*cell, *unit).len(ROW)
    is_uneven = (pl.len() < len(units)) | (count.min() != count.max())
    uneven = counts.group_by(cell).agg(is_uneven.alias(ROW))
    broken = _in_order(uneven.filter(ROW), cell)
    if broken.is_empty():
        return
    lines = [f"The arms do not pair up in {len(broken):,} of {len(uneven):,} places:"]
    for place in broken.head(5).iter_slices(1):
        here = units.join(counts.join(place, on=cell), on=unit, how="left")
        ranked = here.with_columns(count.fill_null(0)).sort(ROW, *unit)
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
