"""Episodes on Ray actors, and their statistics."""

from collections.abc import Callable, Iterator
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

import numpy as np

from raycascade.arrays import Arrays, FloatArray, concatenate, take
from raycascade.banks.shards import physical, to_parquet
from raycascade.progress import track
from raycascade.sims.world import World
from raycascade.stats.bootstrap import Resampler, in_threads
from raycascade.stats.intervals import ADAPTIVE, METHOD_KEY, Method, Statistic
from raycascade.stats.samples import Sample
from raycascade.stats.scales import RATE, Scale, span_of
from raycascade.studies.cascade.config import AuditPlan
from raycascade.studies.cascade.loop.playing import LEARNED, REFERENCES
from raycascade.worlds.pusht.loop import has_arrived, pose_errors

if TYPE_CHECKING:
    from raycascade.engine.cluster import Cluster

EPISODES, PILOT = "episodes", "pilot"
_PER_CALL = 2


def play_episodes(
    cluster: "Cluster", make_worker: Callable[[str], Any], world: World, rows: Arrays, label: str
) -> Arrays:
    from raycascade.engine.streaming import score_shards  # Reading results needs no Ray.

    firsts = range(0, len(rows["seed"]), _PER_CALL)

    def calls() -> Iterator[tuple[int, World, bytes]]:
        for first in firsts:
            part = take(rows, slice(first, first + _PER_CALL))
            yield first, world, to_parquet(physical(part))
            advance(len(part["seed"]))

    with track(label, len(rows["seed"]), "episodes") as advance:
        played = score_shards(cluster, make_worker, calls(), heavy=True)
    return concatenate(played[first] for first in firsts)


def measures(episodes: Arrays, policy: str) -> dict[str, FloatArray]:
    """One number for each episode."""
    final, goal = episodes[f"{policy}.states"][:, -1], episodes["goal"]
    pixels, degrees = pose_errors(final, goal)
    return {
        "success": has_arrived(final, goal).astype(np.float64),
        "error_px": pixels,
        "error_degrees": degrees,
        "decisions": (episodes[f"{policy}.picks"] >= 0).sum(axis=1),
        "escalations": episodes[f"{policy}.escalated"].sum(axis=1),
        "compute_ms": 1000 * episodes[f"{policy}.seconds"].sum(axis=1),
    }


def summarise_episodes(
    episodes: Arrays, plan: AuditPlan, method: Method = ADAPTIVE
) -> dict[str, Any]:
    """Means per episode, and the cascade's minus each other policy's, on the same resamples."""
    each = {policy: measures(episodes, policy) for policy in (*LEARNED, *REFERENCES)}
    columns = {("policies", policy, name): v for policy in each for name, v in each[policy].items()}
    columns |= {
        ("comparisons", policy, name): each["router"][name] - values
        for policy in each
        for name, values in each[policy].items()
        if policy != "router"
    }
    count = len(episodes["seed"])
    resampler = Resampler(np.array(list(columns.values()), np.float64), [count], plan.seed)
    draws = in_threads(resampler, plan.draws).T
    result: dict[str, Any] = {"episodes": count, METHOD_KEY: method}
    for (part, policy, name), values, estimate, drawn in zip(
        columns, resampler.columns, resampler.estimates(), draws, strict=True
    ):
        span = span_of(*(own[name] for own in each.values()))
        scale = _scale(policy, name, span)
        if part == "comparisons":
            scale = _scale("router", name, span) - scale
        statistic = Statistic(estimate, drawn, Sample.of(values), scale)
        interval = asdict(statistic.interval(plan.level, method=method))
        result.setdefault(part, {}).setdefault(policy, {})[name] = interval
    return result


def _scale(policy: str, measure: str, span: float) -> Scale:
    if measure == "success":
        return RATE
    is_fixed = measure == "escalations" and policy in ("medium", *REFERENCES)
    return Scale(0 if is_fixed else span, low=0)
