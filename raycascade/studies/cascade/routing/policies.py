"""Which queries each policy escalates, and the thresholds behind that."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from raycascade.arrays import Arrays, BoolArray, FloatArray, IntArray
from raycascade.sims.contract import Tasks
from raycascade.studies.cascade.routing.ledger import Regrets, net_benefit, predicted_losses
from raycascade.studies.cascade.routing.routers import THRESHOLDED, margin
from raycascade.studies.cascade.routing.timings import Timings


def escalates(scores: FloatArray, thresholds: FloatArray) -> BoolArray:
    """Strictly above. Scores do tie with thresholds, so both must stay float32."""
    if scores.dtype.char != "f" or thresholds.dtype.char != "f":
        raise TypeError(f"Expected float32, got {scores.dtype} and {thresholds.dtype}.")
    return scores > thresholds


def best_threshold(scores: FloatArray, benefit: FloatArray, limit: float = 1) -> np.float32:
    """The cheapest of 101 score quantiles and ±∞ that escalates at most a share of `limit`.

    Of equally cheap ones, the highest.
    """
    quantiles = np.quantile(scores, np.linspace(1, 0, 101))
    candidates = np.array([np.inf, *quantiles, -np.inf], np.float32)
    masks = (escalates(scores, candidate) for candidate in candidates)
    savings = [benefit[mask].sum() if mask.mean() <= limit else -np.inf for mask in masks]
    return candidates[np.argmax(savings)]


def select_thresholds(
    tasks: Tasks, validation: Arrays, timings: Timings, prices: Sequence[float], limit: float = 1
) -> Arrays:
    """For each thresholded router, a float32 array of (prices, pairs)."""
    regrets = Regrets.of(tasks, validation)

    def by_pair(array: FloatArray) -> FloatArray:
        return np.ascontiguousarray(array.swapaxes(0, 1))

    def at(kind: str, price: float) -> list[np.float32]:
        benefits = net_benefit(kind, regrets, timings, price)
        pairs = zip(by_pair(validation[kind]), by_pair(benefits), strict=True)
        return [best_threshold(scores, benefit, limit) for scores, benefit in pairs]

    kinds = [kind for kind in THRESHOLDED if kind in validation]
    return {kind: np.array([at(kind, price) for price in prices]) for kind in kinds}


class Decider:
    """Every policy's decisions on one scored bank."""

    def __init__(self, tasks: Tasks, scores: Arrays) -> None:
        self._tasks, self._scores = tasks, scores
        self.regrets = Regrets.of(tasks, scores)

    def decide(self, thresholds: Arrays, timings: Timings, price: float) -> Arrays:
        """Arrays that broadcast to (states, pairs, tasks). `thresholds` holds one per pair."""
        decisions: Arrays = {
            kind: escalates(self._scores[kind], thresholds[kind][:, None])
            for kind in THRESHOLDED
            if kind in thresholds
        }
        counts = decisions["router"].sum(axis=(0, 2))[:, None]
        decisions |= {
            "medium": np.array([False]),
            "full": np.array([True]),
            "margin": self._margin_ranks < counts,
            "random": counts / decisions["router"][:, 0].size,
            "clairvoyant": net_benefit("clairvoyant", self.regrets, timings, price) > 0,
        }
        if "rescored_medium" in self._scores:
            decisions["rescored_medium"] = np.array([False])
        return decisions

    @cached_property
    def _margin_ranks(self) -> IntArray:
        """Each query's place within its pair, smallest margin first, ties in bank order."""
        margins = margin(predicted_losses(self._tasks, self._scores, "medium")).swapaxes(0, 1)
        order = margins.reshape(len(margins), -1).argsort(axis=1, kind="stable")
        return order.argsort(axis=1).reshape(margins.shape).swapaxes(0, 1)
