"""Telling near copies from points that are near by chance.

A copy lies much nearer to one episode than to any other. A fresh point does not, however dense the
episodes are. So each query gets a ratio: its distance to the nearest episode, over that to the
next. The reference's own points, each without its episode, show which ratios chance gives.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from raycascade.arrays import BoolArray, FloatArray, IntArray

FALSE_ALARMS = 1e-5
# Episodes are dealt into folds, so that the next episode is the nearest point of another fold.
FOLDS = 8
FEW_POINTS, NULL_POINTS, MOST_QUERIES, THRESHOLDS = 100, 1000, 10_000, 200
LARGEST_RATIO, LARGEST_EXPONENT = 0.7, 8
FEWEST_PAIRS, MANY_PAIRS, MOST_PAIRS, LAGS = 10, 64, 2000, 64


@dataclass(frozen=True)
class Points:
    places: FloatArray
    """(points, dim)."""
    rows: IntArray
    """The bank's row that each belongs to."""
    episodes: IntArray
    """Numbered from zero."""

    def __len__(self) -> int:
        return len(self.rows)

    def part(self, chosen: Any) -> "Points":
        return Points(self.places[chosen], self.rows[chosen], self.episodes[chosen])

    def sample(self, count: int) -> "Points":
        rng = np.random.default_rng(0)
        return self.part(rng.choice(len(self), min(count, len(self)), replace=False))


class Grain(NamedTuple):
    resolution: float
    """Shorter distances count as equal to it."""
    has_shared_states: bool
    """Whether separate episodes may meet in one state, as in a corner."""


class Copies(NamedTuple):
    rows: IntArray
    originals: IntArray
    """Their rows in the reference."""


class _Nearness(NamedTuple):
    ratios: FloatArray
    is_equal: BoolArray
    nearest: IntArray
    """The reference's point."""


def near_copies(
    queries: Points, reference: Points, fresh: list[Points], grain: Grain
) -> Copies | None:
    """The queries that are copies, if there are more than chance explains.

    `fresh` has points of the reference's episodes, one set for each kind of point that a query may
    resemble.
    """
    index = _Index(reference, grain.resolution)
    is_first = _is_first(queries.episodes)
    # Every row finds a few copies among many. One row of each episode finds loose ones.
    selections = [np.ones_like(is_first), is_first]
    kept = index.closest(queries.places, MOST_QUERIES)
    queries = queries.part(kept)
    found = index.nearness(queries.places)
    samples = [each.sample(NULL_POINTS) for each in fresh]
    nulls = [index.nearness(each.places, each.episodes) for each in samples]
    if len(reference) < min(FEW_POINTS, len(queries) / 4):
        # So few points do not show how the world's states clump, but the queries do.
        stand_in = _Index(queries.sample(len(reference)), grain.resolution)
        sample = queries.sample(NULL_POINTS)
        nulls.append(stand_in.nearness(sample.places, sample.episodes))
    may_coincide = grain.has_shared_states or any(null.is_equal.any() for null in nulls)
    ratios = _ratios(found, may_coincide)
    null_ratios = [_ratios(null, may_coincide) for null in nulls]
    if may_coincide:  # Then the next fresh point may be one that coincides.
        null_ratios = [np.r_[0, each] for each in null_ratios]

    for selection in selections:
        chosen = selection[kept]
        ours = queries.episodes[chosen]
        theirs = reference.episodes[found.nearest[chosen]]
        thresholds, matches = _matches(ratios[chosen], ours, theirs)
        dim = reference.places.shape[1]
        chances = np.array([_chance(thresholds, null, dim) for null in null_ratios]).max(axis=0)
        limit = _surprising(thresholds, matches, int(selection.sum()), chances)
        if limit is not None:
            is_copy = ratios <= limit
            return Copies(queries.rows[is_copy], reference.rows[found.nearest[is_copy]])
    return None


def pair_up_in_order(ours: FloatArray, theirs: FloatArray) -> bool:
    """Whether each place lies much nearer to the other side's of its number than to later ones.

    That shows copies even where the other side is so dense that all points are near some place.
    """
    count = min(len(ours), len(theirs), MOST_PAIRS)
    if count < FEWEST_PAIRS:
        return False

    def typical_distance(lag: int) -> float:
        partners = np.roll(theirs[:count], lag, axis=0)
        return float(np.quantile(np.linalg.norm(ours[:count] - partners, axis=1), 0.75))

    others = min(map(typical_distance, range(1, min(count, LAGS))))
    share = 0.25 if count < MANY_PAIRS else 0.5
    return typical_distance(0) < share * others


class _Index:
    def __init__(self, reference: Points, resolution: float) -> None:
        self._reference, self._resolution = reference, resolution
        folds = reference.episodes % FOLDS
        self._members = {fold: np.flatnonzero(folds == fold) for fold in np.unique(folds).tolist()}
        self._trees = {
            fold: _tree(reference.places[members]) for fold, members in self._members.items()
        }

    def closest(self, places: FloatArray, count: int) -> IntArray:
        """So many of the places, nearest to the reference. Leaving out others adds no match."""
        if len(places) <= count:
            return np.arange(len(places))
        distances = _tree(self._reference.places).query(places, eps=2, workers=-1)[0]
        return np.sort(distances.argpartition(count)[:count])

    def nearness(self, places: FloatArray, own_episodes: IntArray | None = None) -> _Nearness:
        every = np.arange(len(places))
        distances = np.full((len(places), FOLDS), np.inf)
        points = np.zeros(distances.shape, np.int64)
        for fold, tree in self._trees.items():
            distances[:, fold], found = tree.query(places, eps=0.1, workers=-1)
            points[:, fold] = self._members[fold][found]
        if own_episodes is not None:
            distances[every, own_episodes % FOLDS] = np.inf
        first, second = np.sort(distances, axis=1)[:, :2].T
        # Places are in deviations, so an episode that is lacking is taken to be one away.
        second = np.where(np.isfinite(second), second, 1)
        ratios = np.maximum(first, self._resolution) / np.maximum(second, self._resolution)
        nearest = points[every, distances.argmin(axis=1)]
        return _Nearness(np.minimum(ratios, 1), first <= self._resolution, nearest)


def _tree(places: FloatArray) -> Any:
    from scipy.spatial import KDTree

    return KDTree(places, leafsize=32, balanced_tree=False, compact_nodes=False)


def _is_first(episodes: IntArray) -> BoolArray:
    """Of its episode."""
    is_first = np.zeros(len(episodes), bool)
    is_first[np.unique(episodes, return_index=True)[1]] = True
    return is_first


def _ratios(found: _Nearness, may_coincide: bool) -> FloatArray:
    """Where separate episodes coincide, one coincidence is no rarer than another."""
    equals_one_episode = found.is_equal & (found.ratios < 1)
    return np.where(equals_one_episode & may_coincide, 0, found.ratios)


def _chance(thresholds: FloatArray, null: FloatArray, dim: int) -> FloatArray:
    """An upper bound on the share of fresh points whose ratio is at most each threshold.

    Among points that are spread over m dimensions, the share is the threshold to the power m. Such
    a curve, with a low estimate of m, goes through an upper bound at each of the null's ratios.
    """
    null = np.sort(null)
    ranks = np.arange(1, len(null) + 1)
    upper = np.minimum(1, (ranks + 2 * np.sqrt(ranks) + 2) / len(null))
    estimate = np.log(0.5) / np.log(np.clip(np.median(null), 1e-9, 1 - 1e-9))
    caution = 0.9 / (1 + 2 / np.sqrt(len(null)))
    exponent = max(1, min(estimate * caution, dim, LARGEST_EXPONENT))
    below = thresholds[:, None] < null
    shares = np.divide(thresholds[:, None], null, out=np.ones(below.shape), where=below)
    return (upper * shares**exponent).max(axis=1, initial=0)


def _matches(ratios: FloatArray, ours: IntArray, theirs: IntArray) -> tuple[FloatArray, IntArray]:
    """Thresholds, and for each the number of episodes that match, on the side that has fewer."""
    order = ratios.argsort()[: np.count_nonzero(ratios <= LARGEST_RATIO)]
    counts = np.minimum(_is_first(ours[order]).cumsum(), _is_first(theirs[order]).cumsum())
    if not len(order):
        return ratios[order], counts
    tried = np.unique(np.geomspace(1, len(order), THRESHOLDS).round().astype(np.int64)) - 1
    return ratios[order][tried], counts[tried]


def _surprising(
    thresholds: FloatArray, matches: IntArray, trials: int, chances: FloatArray
) -> float | None:
    """The threshold with the most matches beyond chance, if chance cannot explain them."""
    from scipy.special import bdtrc

    unexplained = bdtrc(matches - 1, trials, chances) < FALSE_ALARMS
    if not unexplained.any():
        return None
    excess = np.where(unexplained, matches - trials * chances, -np.inf)
    return float(thresholds[excess.argmax()])
