"""Ratios of sums over clusters, and paired differences between them.

A mean of each cluster's own ratio would give a cluster with one event the weight of one with ten.
"""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass

import numpy as np

from raycascade.arrays import FloatArray, IntArray
from raycascade.stats.bootstrap import FanOut, Interval, Resampler, in_threads
from raycascade.stats.intervals import ADAPTIVE, Method, Statistic
from raycascade.stats.samples import Design, Sample
from raycascade.stats.scales import NO_RARE_EVENTS, Scale

MOST_UNDEFINED = 0.01


@dataclass(frozen=True)
class Resampled:
    """A statistic of the clusters, and of each draw. Those made together share their draws."""

    values: FloatArray
    """The estimate, and then the draws. NaN where a denominator is zero."""
    sample: Sample

    def __truediv__(self, other: "Resampled") -> "Resampled":
        values = self.values / np.where(other.values == 0, np.nan, other.values)
        return Resampled(values, Sample.of_ratio(self.sample.values, other.sample.values))

    def __sub__(self, other: "Resampled") -> "Resampled":
        return Resampled(self.values - other.values, self.sample - other.sample)

    @property
    def estimate(self) -> float | None:
        return None if np.isnan(self.values[0]) else float(self.values[0])

    def statistic(self, scale: Scale) -> Statistic | None:
        """None if the denominator is so rare that over 1% of the draws have none."""
        draws = self.values[1:]
        undefined = np.isnan(draws)
        if undefined.mean() > MOST_UNDEFINED:
            return None
        return Statistic(self.values[0], draws[~undefined], self.sample, scale)

    def interval(
        self,
        level: float,
        family: int = 1,
        scale: Scale = NO_RARE_EVENTS,
        method: Method = ADAPTIVE,
    ) -> Interval | None:
        statistic = self.statistic(scale)
        return statistic.interval(level, family, method) if statistic else None


def resampled_sums[Key: Hashable](
    columns: Mapping[Key, FloatArray | IntArray],
    draws: int,
    seed: int,
    fan_out: FanOut = in_threads,
) -> dict[Key, Resampled]:
    """Each column has one value for each cluster."""
    values = np.array(list(columns.values()), np.float64)
    clusters = values.shape[1]
    drawn = fan_out(Resampler(values, [clusters], seed), draws) * clusters
    totals = np.vstack([values.sum(axis=1), drawn]).T
    design = Design.stratified([clusters])
    return {
        # A sum is the mean of values that are so many times as large.
        key: Resampled(total, Sample.of(column * clusters, design))
        for key, total, column in zip(columns, totals, values, strict=True)
    }
