"""The interval of a statistic of clusters, by the method that holds its level for them."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from raycascade.arrays import FloatArray
from raycascade.stats.bootstrap import Interval
from raycascade.stats.samples import Sample
from raycascade.stats.scales import NO_RARE_EVENTS, Scale
from raycascade.stats.student import margins

Method = Literal["percentile", "adaptive"]
"""`adaptive` is the percentile interval where that holds its level, and else the widened t."""
PERCENTILE: Method = "percentile"
ADAPTIVE: Method = "adaptive"
METHOD_KEY = "interval_method"

# What a percentile interval needs.
FEWEST_CLUSTERS = 500
FEWEST_EFFECTIVE_CLUSTERS = 100
FEWEST_IN_A_STRATUM = 25
FEWEST_EVENTS = 15


def method_for_audit(sizes: Iterable[int]) -> Method:
    """A sealed audit follows the paper, unless one of its samples is too small for that."""
    return PERCENTILE if min(sizes) >= FEWEST_CLUSTERS else ADAPTIVE


def recorded_method(result: Mapping[str, Any]) -> Method:
    """A result that names no method was made when there was only one."""
    return result.get(METHOD_KEY, PERCENTILE)


@dataclass(frozen=True)
class Statistic:
    """Those that are subtracted from each other must share their clusters and their draws."""

    estimate: float
    draws: FloatArray
    sample: Sample
    scale: Scale

    def __sub__(self, other: "Statistic") -> "Statistic":
        return Statistic(
            self.estimate - other.estimate,
            self.draws - other.draws,
            self.sample - other.sample,
            self.scale - other.scale,
        )

    def interval(self, level: float, family: int = 1, method: Method = ADAPTIVE) -> Interval:
        """`family` is the number of comparisons that the one-sided bound is adjusted for."""
        if method == PERCENTILE or percentile_holds(self.sample):
            return Interval.of(self.estimate, self.draws, level, family)
        return self.student_interval(level, family)

    def student_interval(self, level: float, family: int = 1) -> Interval:
        return self._widened_by(*_margins(self.sample, self.scale, level, family))

    def crossed(
        self, over_clusters: Interval, replicates: Sample, level: float, family: int = 1
    ) -> Interval | None:
        """Also counts the spread of replicates, such as training seeds. One replicate has none.

        The two margins add in squares (Zou and Donner, 2008).
        """
        if replicates.design.stratum_sizes.min() < 2:
            return None
        below, above, to_upper = _margins(replicates, NO_RARE_EVENTS, level, family)
        return self._widened_by(
            math.hypot(below, self.estimate - over_clusters.low),
            math.hypot(above, over_clusters.high - self.estimate),
            math.hypot(to_upper, over_clusters.upper - self.estimate),
        )

    def _widened_by(self, below: float, above: float, to_upper: float) -> Interval:
        low = max(self.estimate - below, self.scale.low)
        high = min(self.estimate + above, self.scale.high)
        upper = min(self.estimate + to_upper, self.scale.high)
        return Interval(float(self.estimate), float(low), float(high), float(upper))


def _margins(sample: Sample, scale: Scale, level: float, family: int) -> tuple[float, float, float]:
    """To the low end, the high end and the one-sided bound."""
    tails = (1 - level) / 2, (1 - level) / family
    (below, above), (_, to_upper) = margins(sample, scale, tails)
    return below, above, to_upper


def percentile_holds(sample: Sample) -> bool:
    design = sample.design
    return bool(
        design.stratum_sizes.sum() >= FEWEST_CLUSTERS
        and design.stratum_sizes.min() >= FEWEST_IN_A_STRATUM
        and design.effective_clusters >= FEWEST_EFFECTIVE_CLUSTERS
        and not sample.is_constant
        and _events(sample) >= FEWEST_EVENTS
    )


def _events(sample: Sample) -> float:
    """How many clusters carry the variation: of a rate, those with the rarer outcome."""
    influence = sample.relative_influence
    distances = np.abs(influence - np.median(influence))
    return float(np.square(distances.sum()) / np.square(distances).sum())
