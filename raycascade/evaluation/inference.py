"""From one number per state to paired intervals and verdicts."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from math import comb
from typing import Any

import numpy as np

from raycascade.arrays import FloatArray
from raycascade.evaluation.measures import PerState, Row
from raycascade.evaluation.outputs import ModelOutputs
from raycascade.models.answers import TRUE_FUTURES
from raycascade.progress import tracked
from raycascade.stats.bootstrap import Interval, Resampler, in_threads
from raycascade.stats.intervals import ADAPTIVE, FEWEST_CLUSTERS, METHOD_KEY, Statistic
from raycascade.stats.samples import Design, Sample
from raycascade.stats.scales import RATE, Scale
from raycascade.stats.verdicts import HIGHER, LOWER, ends, judge

BETTER, WORSE = "better", "worse"
VERDICTS_ON_REGRET = {LOWER: BETTER, HIGHER: WORSE}
# The columns of PerState.values.
REGRET, TOP1, FIRST_GROUP = 0, 1, 2


@dataclass(frozen=True)
class Measure:
    """One column of a model, a baseline or a method, or a difference between two."""

    statistic: Statistic
    checkpoints: FloatArray | None = None
    """For a method, each checkpoint's estimate."""
    rival_checkpoints: FloatArray | None = None
    """The same, of a method that was subtracted. The two were trained apart."""

    @classmethod
    def of_method(cls, checkpoints: Sequence["Measure"]) -> "Measure":
        each = [checkpoint.statistic for checkpoint in checkpoints]
        estimates = np.array([statistic.estimate for statistic in each])
        draws = np.mean([statistic.draws for statistic in each], axis=0)
        values = np.mean([statistic.sample.values for statistic in each], axis=0)
        sample = Sample.of(values, each[0].sample.design)
        return cls(Statistic(float(estimates.mean()), draws, sample, each[0].scale), estimates)

    def __sub__(self, other: "Measure") -> "Measure":
        return Measure(self.statistic - other.statistic, self.checkpoints, other.checkpoints)

    @property
    def replicates(self) -> Sample | None:
        if self.checkpoints is None:
            return None
        if self.rival_checkpoints is None:
            return Sample.of(self.checkpoints)
        return Sample.of_unpaired_difference(self.checkpoints, self.rival_checkpoints)

    def interval(self, level: float) -> dict[str, Any]:
        return self._described(self.statistic.interval(level), level)

    def judged(self, level: float, family: int) -> dict[str, Any]:
        """The interval of a difference in regret, with its verdict."""
        over_states = self.statistic.interval(level)
        found = judge(self.statistic, over_states, level, family, self.replicates)
        verdict = VERDICTS_ON_REGRET.get(found["verdict"], found["verdict"])
        return self._described(over_states, level) | found | {"verdict": verdict}

    def _described(self, over_states: Interval, level: float) -> dict[str, Any]:
        replicates = self.replicates
        if replicates is None:
            return {"estimate": over_states.estimate, **ends(over_states)}
        crossed = self.statistic.crossed(over_states, replicates, level)
        return {"estimate": over_states.estimate, **ends(crossed)}


def summarise(
    states: PerState, models: Sequence[ModelOutputs], draws: int, level: float, seed: int
) -> dict[str, Any]:
    rows = _resampled(states, draws, seed)
    methods = _checkpoints_by_method(models)
    for method, labels in methods.items():
        columns = zip(*(rows["models", label] for label in labels), strict=True)
        rows["methods", method] = [Measure.of_method(checkpoints) for checkpoints in columns]
    testable_methods = sum(len(labels) > 1 for labels in methods.values())
    judged = {"models": len(models), "methods": testable_methods}

    def by_group(measures: Sequence[Measure]) -> dict[str, Any]:
        each = zip(states.groups, measures[FIRST_GROUP:], strict=True)
        return {group: measure.interval(level) for group, measure in each}

    result: dict[str, Any] = {kind: {} for kind in ("models", "methods", TRUE_FUTURES, "baselines")}
    for (kind, label), own in rows.items():
        entry = _levels(own, level) | {"groups": by_group(own)}
        result[kind][label] = entry
        for other, name in _rivals((kind, label), list(rows)):
            gaps = [ours - theirs for ours, theirs in zip(own, rows[other, name], strict=True)]
            # The best is picked after looking, so every pair could have been the one reported.
            family = comb(judged[kind], 2) if other == kind else judged[kind]
            difference = gaps[REGRET].judged(level, max(family, 1)) | {"groups": by_group(gaps)}
            minus = entry.setdefault("minus", {})
            minus.setdefault(other, {})[name] = difference
    for model in models:
        result["models"][model.label] |= {"method": model.method, **model.facts}
    for method, labels in methods.items():
        regrets = {label: result["models"][label]["regret"] for label in labels}
        deviation = float(np.std(list(regrets.values()), ddof=1)) if len(labels) > 1 else None
        result["methods"][method] |= {"checkpoints": regrets, "deviation": deviation}
    overall, *shares = states.tied.mean(axis=0).tolist()
    return result | {
        "tied_share": overall,
        "tied_share_by_group": dict(zip(states.groups, shares, strict=True)),
        METHOD_KEY: ADAPTIVE,
    }


def _checkpoints_by_method(models: Sequence[ModelOutputs]) -> dict[str, list[str]]:
    methods: dict[str, list[str]] = {}
    for model in models:
        if model.method:
            methods.setdefault(model.method, []).append(model.label)
    return methods


def _resampled(states: PerState, draws: int, seed: int) -> dict[Row, list[Measure]]:
    """Means over states. All are resampled with the same episodes, so differences are paired."""
    episodes = states.episodes
    columns = [column for values in states.values.values() for column in values.T]
    totals = np.empty((len(columns) + 1, len(episodes)))
    for total, column in zip(totals[:-1], columns, strict=True):
        total[:] = episodes.sums(column)
    totals[-1] = episodes.sizes
    resampler = Resampler(totals, [len(episodes)], seed)
    drawn = resampler.estimates()[None]
    if len(episodes) >= FEWEST_CLUSTERS:  # With fewer, no interval is read from draws.
        drawn = np.vstack([drawn, tracked(in_threads, "Resampling")(resampler, draws)])
    # In each, the first number is the estimate and the others are the draws.
    means = (drawn[:, :-1] / drawn[:, -1:]).T
    episode_means = np.divide(totals[:-1], episodes.sizes, out=totals[:-1])

    design = Design.weighted(episodes.sizes)
    regret_scale = Scale(states.worst_regret, low=0)
    width = FIRST_GROUP + len(states.groups)

    def measure(index: int) -> Measure:
        scale = RATE if index % width == TOP1 else regret_scale
        sample = Sample.of(episode_means[index], design)
        return Measure(Statistic(float(means[index, 0]), means[index, 1:], sample, scale))

    return {
        row: [measure(place * width + column) for column in range(width)]
        for place, row in enumerate(states.values)
    }


def _levels(measures: Sequence[Measure], level: float) -> dict[str, Any]:
    regret = measures[REGRET].interval(level)
    top1 = measures[TOP1].interval(level)
    return {
        "regret": regret["estimate"],
        "top1": top1["estimate"],
        "intervals": {
            "regret": [regret["low"], regret["high"]],
            "top1": [top1["low"], top1["high"]],
        },
    }


def _rivals(row: Row, rows: Sequence[Row]) -> Iterator[Row]:
    """The baselines, the others of its kind, and a model's own row on true futures."""
    kind, label = row
    if kind not in ("models", "methods"):
        return
    for other, name in rows:
        is_own_futures = (kind, other, name) == ("models", TRUE_FUTURES, label)
        if other == "baselines" or is_own_futures or (other == kind and name != label):
            yield other, name
