"""How far from the mean the clusters could lie that a sample has missed."""

import numpy as np

from raycascade.stats.samples import ROUNDING, Sample
from raycascade.stats.scales import Scale

Sides = tuple[float, float]
"""Below the estimate, and above it."""

# Both were chosen by simulation. Each is divided by the squared number of clusters that differ
# from the usual value, since a few say little of how far another can lie.
TIMES_THE_FARTHEST = 8
TIMES_THE_ROOM = 4


def unseen_distances(sample: Sample, scale: Scale) -> Sides:
    """On each side, the largest of the distances that apply to this kind of quantity."""
    if sample.is_constant:
        return _if_constant(sample, scale)
    distances = [_by_skewness(sample)]
    if is_all_or_nothing(sample, scale):
        distances += [_by_room(sample, scale)]
    elif scale.is_rate:
        distances += [_by_room(sample, scale), _by_farthest(sample)]
    elif scale.span > 0:
        distances += [_by_sign(sample), _by_farthest(sample)]
    below, above = np.clip(np.max(distances, axis=0), 0, _room(sample, scale)).tolist()
    return below, above


def is_all_or_nothing(sample: Sample, scale: Scale) -> bool:
    return scale.is_rate and _whole_share(sample) > 1 - ROUNDING


def _if_constant(sample: Sample, scale: Scale) -> Sides:
    if is_all_or_nothing(sample, scale):
        return _room(sample, scale)
    if not scale.is_rate and scale.span == 0:
        return 0, 0
    # Another cluster could have the opposite sign, as in the sign test.
    distance = 2 * float(np.abs(sample.values).max()) or scale.span
    return distance, distance


def _by_skewness(sample: Sample) -> Sides:
    """The third moment over the second: how fast the clusters' variance grows with their mean."""
    squares = np.square(sample.relative_influence)
    relative = (squares * sample.relative_influence).sum() / squares.sum()
    slope = float(relative * sample.largest_deviation)
    return -slope, slope


def _by_sign(sample: Sample) -> Sides:
    """Values of one sign are taken to be as skewed as a gamma distribution: 2 × variance / mean."""
    lowest, highest = sample.values.min(), sample.values.max()
    if lowest < 0 < highest or lowest == highest == 0:
        return 0, 0
    design = sample.design
    relative_mean = (design.weights * sample.values).sum() / sample.largest_deviation
    relative_variance = np.square(sample.relative_influence).sum() / design.effective_clusters
    slope = float(2 * relative_variance / relative_mean * sample.largest_deviation)
    return -slope, slope


def _by_farthest(sample: Sample) -> Sides:
    reach = TIMES_THE_FARTHEST / _unusual_clusters(sample) ** 2 * sample.largest_deviation
    influence = sample.relative_influence
    return -reach * float(influence.min()), reach * float(influence.max())


def _by_room(sample: Sample, scale: Scale) -> Sides:
    """Where clusters wholly succeed or fail, another could do the opposite."""
    weight = min(1, TIMES_THE_ROOM / _unusual_clusters(sample) ** 2) * _whole_share(sample)
    below, above = _room(sample, scale)
    return weight * below, weight * above


def _room(sample: Sample, scale: Scale) -> Sides:
    """How far a stratum's mean could fall, and rise."""
    means = sample.design.stratum_means(sample.values)
    return float(means.max()) - scale.low, scale.high - float(means.min())


def _whole_share(sample: Sample) -> float:
    """Of clusters that wholly succeed or fail or, in a difference, in which the arms agree."""
    is_whole = np.abs(sample.values - sample.values.round()) <= ROUNDING
    return float(sample.design.weights[is_whole].sum())


def _unusual_clusters(sample: Sample) -> int:
    """How many differ from the most common value, but at least one."""
    values = np.sort(sample.values[sample.design.weights > 0])
    changes = np.flatnonzero(np.diff(values) > sample.rounding)
    most_common = np.diff(changes, prepend=-1, append=len(values) - 1).max()
    return max(len(values) - int(most_common), 1)
