"""Timing each served policy as one call, once it is seen to decide as in its audit."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import product
from typing import Any

import numpy as np

from raycascade.arrays import Arrays, FloatArray, IntArray, take
from raycascade.errors import RaycascadeError
from raycascade.studies.cascade.routing.latency import hardware_name, milliseconds
from raycascade.studies.cascade.routing.scoring import MODELS
from raycascade.studies.cascade.routing.timings import TimingRecipe
from raycascade.studies.cascade.serving.cascade import Decision, ServedCascade
from raycascade.studies.cascade.serving.loading import (
    CascadeFactory,
    SealedEncoder,
    inputs_of,
    lazy_encoder,
)

ENCODED_QUERIES = 200

Calls = dict[tuple[str, int], list[Callable[[], Decision]]]
"""For each policy and checkpoint pair, a call for each query of the sample."""


class _Sample:
    """Random queries on some rows, and whether the audit's routers `escalated` them."""

    def __init__(
        self, cascades: Sequence[ServedCascade], rows: Arrays, escalated: Arrays, size: int
    ) -> None:
        self._cascades, self._escalated = cascades, escalated
        self.pairs, self.queries = range(len(cascades)), np.arange(size)
        bounds = len(rows["seed"]), len(cascades[0].tasks)
        self._states, self._tasks = np.random.default_rng(0).integers(bounds, size=(size, 2)).T

    def call(self, policy: str, given: Arrays, pair: int, query: int) -> Callable[[], Decision]:
        inputs: dict[str, Any] = take(given, self._states[query])
        task = int(self._tasks[query])
        return partial(self._cascades[pair].decide, task, policy=policy, **inputs)

    def audited_picks(self, policy: str, pair: int, picks: Arrays) -> list[int]:
        place = self._states, pair, self._tasks
        if policy not in self._escalated:
            return picks[policy][place].tolist()
        escalated = self._escalated[policy][place]
        return np.where(escalated, picks["full"][place], picks["medium"][place]).tolist()

    def mean(self, policy: str, times: FloatArray, pairs: IntArray, queries: IntArray) -> float:
        """A sample's own share of escalations would be the noisiest part of its mean."""
        if policy in self._escalated:
            flags = self._escalated[policy][self._states[queries], pairs, self._tasks[queries]]
            if flags.any() and not flags.all():
                share = self._escalated[policy].mean()
                return float(share * times[flags].mean() + (1 - share) * times[~flags].mean())
        return float(times.mean())


def time_whole(
    factories: Sequence[CascadeFactory[ServedCascade]],
    sealed: SealedEncoder | None,
    rows: Arrays,
    escalated: Arrays,
    picks: Arrays | None,
    recipe: TimingRecipe,
    *,
    device: str,
) -> dict[str, Any]:
    """Mean milliseconds of `decide` on one query: from its predictors' inputs, and from its frame.

    The audit's decisions are (states, pairs, tasks) for the whole bank: whether each router
    `escalated`, and each model's `picks`. They weight the times, and calls must match any picks.
    """
    encoder = lazy_encoder(lambda: sealed, device)
    cascades = [build(encoder, device) for build in factories]
    sample, policies = _Sample(cascades, rows, escalated, recipe.repeats), cascades[0].policies
    given = inputs_of(cascades[0], rows)
    calls: Calls = {
        (policy, pair): [sample.call(policy, given, pair, query) for query in range(recipe.repeats)]
        for policy, pair in product(policies, sample.pairs)
    }
    # These first calls are also the warm-up.
    served = {key: [call().candidate for call in own] for key, own in calls.items()}
    if picks is not None:
        _require_audited(sample, served, picks)
    times = {
        p: {"ms": ms} for p, ms in _from_inputs(sample, calls, policies, recipe.rounds).items()
    }
    for policy, ms in _from_frames(sample, inputs_of(cascades[0], rows, from_frames=True)).items():
        times[policy]["with_encoder_ms"] = ms
    return {"hardware": hardware_name(device), "policies": times}


def _require_audited(
    sample: _Sample, served: dict[tuple[str, int], list[int]], picks: Arrays
) -> None:
    for (policy, pair), own in served.items():
        if own != sample.audited_picks(policy, pair, picks):
            raise RaycascadeError(f"The served {policy} does not decide as it did in the audit.")


def _from_inputs(
    sample: _Sample, calls: Calls, policies: Sequence[str], rounds: int
) -> dict[str, float]:
    size = len(sample.queries)
    pairs = np.repeat(sample.pairs, size)
    queries = np.tile(sample.queries, len(sample.pairs))
    means: dict[str, list[float]] = {policy: [] for policy in policies}
    # Policies take turns, so that a slow spell of the machine falls on all of them.
    for _, policy in product(range(rounds), policies):
        times = np.concatenate([milliseconds(calls[policy, pair], size) for pair in sample.pairs])
        means[policy].append(sample.mean(policy, times, pairs, queries))
    return {policy: float(np.median(each)) for policy, each in means.items()}


def _from_frames(sample: _Sample, given: Arrays) -> dict[str, float]:
    queries = sample.queries[: min(ENCODED_QUERIES, 1 + len(sample.queries) // 5)]
    pairs, policies = queries % len(sample.pairs), [*MODELS, "router"]
    turns = [
        sample.call(policy, given, pair, query)
        for pair, query in zip(pairs, queries, strict=True)
        for policy in policies
    ]
    milliseconds(turns, len(policies))
    times = milliseconds(turns, len(turns)).reshape(-1, len(policies))
    return {
        policy: sample.mean(policy, own, pairs, queries)
        for policy, own in zip(policies, times.T, strict=True)
    }
