"""Student's t, widened for what a sample may have missed. docs/intervals.md derives and tests it.

Small sealed audits replay with this arithmetic. Another rule needs another `Method`.
"""

import math
from collections.abc import Sequence
from functools import cache

import numpy as np

from raycascade.arrays import FloatArray
from raycascade.stats.samples import Design, Sample
from raycascade.stats.scales import RATE, Scale
from raycascade.stats.unseen import Sides, is_all_or_nothing, unseen_distances


def margins(sample: Sample, scale: Scale, tails: Sequence[float]) -> list[Sides]:
    """For each tail, the distances from the estimate that the true mean passes with that chance.

    A margin m solves m² = spread² + m × unseen share × unseen distance. As in Wilson's interval,
    the last term is the variance that the clusters would gain if the mean lay there.
    """
    standard_error, freedom = _standard_error(sample)
    distances = unseen_distances(sample, scale)
    is_binary = is_all_or_nothing(sample, scale)
    if is_binary and scale == RATE and len(sample.design.stratum_sizes) == 1:
        freedom = math.inf  # The variance of one rate follows from its mean.

    def margin(tail: float, distance: float) -> float:
        share = _unseen_share(sample.design.effective_clusters, tail)
        spread = standard_error * _quantile(freedom, tail)
        if is_binary:
            spread *= math.sqrt(1 - share)  # Wilson's: a rate varies less towards its limits.
        half_shift = share * distance / 2
        return half_shift + math.hypot(half_shift, spread)

    below, above = distances
    return [(margin(tail, below), margin(tail, above)) for tail in tails]


def _unseen_share(clusters: float, tail: float) -> float:
    """The largest share of a population that so many clusters could all have missed."""
    return _portable(1 - tail ** (1 / clusters))


def _standard_error(sample: Sample) -> tuple[float, float]:
    """With its degrees of freedom."""
    if sample.is_constant:
        return 0, math.inf
    design = sample.design
    squares = design.stratum_sums(np.square(sample.relative_influence))
    variances = squares * design.stratum_sizes / (design.stratum_sizes - 1)
    standard_error = sample.largest_influence * math.sqrt(variances.sum())
    return standard_error, _degrees_of_freedom(design, variances)


def _degrees_of_freedom(design: Design, variances: FloatArray) -> float:
    """Satterthwaite's, from the strata's variances or from their weights, whichever is fewer."""
    squared_weights = design.stratum_sums(np.square(design.weights))
    effective_clusters = np.square(design.stratum_sums(design.weights)) / squared_weights
    # The jackknife already widens for one dominant cluster, so three or more keep two degrees.
    within = np.maximum(effective_clusters - 1, np.minimum(design.stratum_sizes - 1, 2))

    def pooled(parts: FloatArray) -> float:
        return float(np.square(parts.sum()) / (np.square(parts) / within).sum())

    return round(min(pooled(variances), pooled(squared_weights)), 1)


@cache
def _quantile(freedom: float, tail: float) -> float:
    from scipy.special import stdtrit  # Percentile intervals never pay for this import.

    return _portable(-stdtrit(freedom, tail))


def _portable(value: float) -> float:
    """Without the digits in which libraries differ, since audits must replay bit for bit."""
    return float(f"{value:.6g}")
