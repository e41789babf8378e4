"""A weighted mean of clusters, with what each cluster adds to its error."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from raycascade.arrays import FloatArray, IntArray

# Values that differ by this share of their size are equal but for rounding.
ROUNDING = 1e-11


@dataclass(frozen=True)
class Design:
    """How clusters make up a mean. Each stratum's clusters lie side by side."""

    weights: FloatArray
    """(clusters,), summing to 1."""
    stratum_sizes: IntArray

    @classmethod
    def stratified(cls, stratum_sizes: Sequence[int]) -> "Design":
        """Strata count equally, and so do the clusters within one."""
        sizes = np.array(stratum_sizes, np.int64)
        return cls(np.repeat(1 / (sizes * len(sizes)), sizes), sizes)

    @classmethod
    def weighted(cls, counts: FloatArray | IntArray) -> "Design":
        """One stratum, in which a cluster counts as much as it has rows."""
        return cls(counts / (counts.sum() or 1), np.array([len(counts)]))

    @cached_property
    def effective_clusters(self) -> float:
        """As many equal clusters would give as precise a mean (Kish, 1965)."""
        return float(1 / np.square(self.weights).sum())

    def stratum_sums(self, values: FloatArray) -> FloatArray:
        return np.add.reduceat(values, np.cumsum(self.stratum_sizes) - self.stratum_sizes)

    def stratum_means(self, values: FloatArray) -> FloatArray:
        return _divided(self.stratum_sums(self.weights * values), self.stratum_sums(self.weights))

    def for_each_cluster(self, by_stratum: FloatArray) -> FloatArray:
        return np.repeat(by_stratum, self.stratum_sizes)

    @cached_property
    def leverage(self) -> FloatArray:
        """The jackknife's weight of each cluster's deviation. For equal clusters, their weight."""
        totals = self.for_each_cluster(self.stratum_sums(self.weights))
        others_share = 1 - _divided(self.weights, totals)
        equal_share = self.for_each_cluster(1 - 1 / self.stratum_sizes)
        return _divided(self.weights * equal_share, others_share)


@dataclass(frozen=True)
class Sample:
    values: FloatArray
    """(clusters,): each cluster's own mean."""
    influence: FloatArray
    """(clusters,): how far each cluster moves the mean."""
    design: Design

    @classmethod
    def of(cls, values: FloatArray, design: Design | None = None) -> "Sample":
        """Without a design, the clusters count equally."""
        design = design or Design.stratified([len(values)])
        deviations = values - design.for_each_cluster(design.stratum_means(values))
        return cls(values, design.leverage * deviations, design)

    @classmethod
    def of_ratio(cls, numerators: FloatArray, denominators: FloatArray) -> "Sample":
        """Of sum(numerators) / sum(denominators), which is also the value of an empty cluster."""
        overall = numerators.sum() / (denominators.sum() or 1)
        values = np.where(denominators == 0, overall, _divided(numerators, denominators))
        return cls.of(values, Design.weighted(denominators))

    @classmethod
    def of_unpaired_difference(cls, first: FloatArray, second: FloatArray) -> "Sample":
        """Of mean(first) − mean(second). They are two strata, each with half of the weight."""
        design = Design.stratified([len(first), len(second)])
        return cls.of(np.concatenate([2 * first, -2 * second]), design)

    def __sub__(self, other: "Sample") -> "Sample":
        """The paired difference, over the same clusters."""
        design = self.design
        if other.design is not design:
            design = Design((design.weights + other.design.weights) / 2, design.stratum_sizes)
        return Sample(self.values - other.values, self.influence - other.influence, design)

    @cached_property
    def rounding(self) -> float:
        return ROUNDING * float(np.abs(self.values).max())

    @cached_property
    def largest_influence(self) -> float:
        return float(np.abs(self.influence).max())

    @property
    def largest_deviation(self) -> float:
        """The largest influence, in the values' own unit."""
        return self.largest_influence * self.design.effective_clusters

    @property
    def is_constant(self) -> bool:
        """Whether the clusters of each stratum all agree."""
        return self.largest_deviation <= self.rounding

    @property
    def relative_influence(self) -> FloatArray:
        """At most 1 in size, so that its powers do not overflow or vanish."""
        return self.influence / self.largest_influence


def _divided(numerators: FloatArray, denominators: FloatArray) -> FloatArray:
    """Zero where the denominator is."""
    zeros = np.zeros(len(numerators))
    return np.divide(numerators, denominators, out=zeros, where=denominators != 0)
