"""Arms that were measured on the same clusters, each by itself and minus a baseline."""

from collections.abc import Sequence
from dataclasses import dataclass

from raycascade.arrays import FloatArray
from raycascade.stats.bootstrap import FanOut, Resampler
from raycascade.stats.intervals import Statistic
from raycascade.stats.samples import Design, Sample
from raycascade.stats.scales import RATE, Scale, span_of


@dataclass(frozen=True)
class Arm:
    own: Statistic
    minus_baseline: Statistic
    by_replicate: FloatArray
    """(replicates,): the difference from the baseline in each."""


def resampled_arms(
    means: FloatArray,
    baseline: int,
    stratum_sizes: list[int],
    are_rates: Sequence[bool],
    draws: int,
    seed: int,
    fan_out: FanOut,
) -> list[Arm]:
    """`means` is (arms, replicates, clusters), and `baseline` an index of its first axis."""
    gaps = means - means[baseline]
    levels, differences = means.mean(axis=1), gaps.mean(axis=1)
    # Differences are resampled as such, so that they lose no digits to what the arms share.
    columns = differences.copy()
    columns[baseline] = levels[baseline]
    difference_draws = fan_out(Resampler(columns, stratum_sizes, seed), draws).T.copy()
    baseline_draws = difference_draws[baseline].copy()
    difference_draws[baseline] = 0
    design = Design.stratified(stratum_sizes)

    def estimates(rows: FloatArray) -> FloatArray:
        return Resampler(rows, stratum_sizes, seed).estimates()

    def statistic(values: FloatArray, drawn: FloatArray, limits: Scale) -> Statistic:
        (estimate,) = estimates(values[None]).tolist()
        return Statistic(estimate, drawn, Sample.of(values, design), limits)

    def scale(index: int) -> Scale:
        if index == baseline:
            rivals = [each for each in range(len(means)) if each != baseline]
        else:
            rivals = [baseline]
        # An arm of zeros beside one of other numbers is no rate.
        if are_rates[index] and any(are_rates[each] for each in rivals):
            return RATE
        return Scale(span_of(levels[index], levels[rivals]))

    def arm(index: int) -> Arm:
        limits = scale(index)
        drawn = difference_draws[index]
        return Arm(
            own=statistic(levels[index], baseline_draws + drawn, limits),
            minus_baseline=statistic(differences[index], drawn, limits - limits),
            by_replicate=estimates(gaps[index]),
        )

    return [arm(index) for index in range(len(means))]
