"""The clustered, stratified percentile bootstrap.

A draw is a pure function of (seed, draw number), so any split of the draws over workers gives the
same numbers, and a column's draws do not depend on the other columns.
"""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np

from raycascade.arrays import FloatArray, IntArray
from raycascade.cores import usable_cores

Kernel = Callable[[IntArray], FloatArray]
FanOut = Callable[[Kernel, int], FloatArray]
"""Computes kernel(arange(draws)), in whatever pieces it likes."""


@dataclass(frozen=True)
class Resampler:
    """Resamples clusters within each stratum, and weights the strata equally."""

    columns: FloatArray
    """(columns, clusters): one value per cluster, with each stratum's clusters side by side."""
    stratum_sizes: Sequence[int]
    seed: int

    def __post_init__(self) -> None:
        if self.columns.ndim != 2 or self.columns.shape[1] != sum(self.stratum_sizes):
            raise ValueError(
                f"Expected shape (columns, {sum(self.stratum_sizes)}), got {self.columns.shape}."
            )

    def estimates(self) -> FloatArray:
        strata = np.split(self.columns, np.cumsum(self.stratum_sizes)[:-1], axis=1)
        return np.sum([stratum.mean(axis=1) / len(strata) for stratum in strata], axis=0)

    def __call__(self, draws: IntArray) -> FloatArray:
        """The column means of each numbered draw: (draws, columns)."""
        from raycascade.stats.resampling import resampled_means  # It imports numba.

        columns = np.require(self.columns, np.float64, ["C", "W"])
        edges = np.cumsum([0, *self.stratum_sizes])
        return resampled_means(columns, edges, self.seed, np.array(draws, np.int64))


def in_threads(
    kernel: Kernel, draws: int, advance: Callable[[int], None] = lambda _: None
) -> FloatArray:
    """Fan out over this machine's cores, without Ray."""
    threads = usable_cores()
    pieces = np.array_split(np.arange(draws), min(draws, 16 * threads))
    blocks = []
    with ThreadPoolExecutor(threads) as pool:
        for block in pool.map(kernel, pieces):
            blocks.append(block)
            advance(len(block))
    return np.concatenate(blocks)


@dataclass(frozen=True)
class Interval:
    estimate: float
    low: float
    high: float
    upper: float
    """A one-sided bound, Bonferroni-adjusted for the size of its family of comparisons."""

    @classmethod
    def of(cls, estimate: float, draws: FloatArray, level: float, family: int) -> "Interval":
        tail = 1 - level
        quantiles = np.quantile(draws, [tail / 2, 1 - tail / 2, upper_quantile(level, family)])
        return cls(float(estimate), *quantiles.tolist())


def upper_quantile(level: float, family: int) -> float:
    return 1 - (1 - level) / family


def fewest_draws(level: float, family: int) -> int:
    """Enough to put two draws beyond the farthest quantile. With fewer, it is just the extreme."""
    return round(2 * max(2, family) / (1 - level))


def crossed_draws(replicate_draws: FloatArray, seed: int) -> FloatArray:
    """Also resample the replicates of (draws, replicates), which shared each draw's clusters."""
    draws, replicates = replicate_draws.shape
    # The complement of the seed gives a stream apart from the clusters'.
    weights = Resampler(np.eye(replicates), [replicates], ~seed)(np.arange(draws))
    return (weights * replicate_draws).sum(axis=1)
