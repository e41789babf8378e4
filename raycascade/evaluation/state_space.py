"""The states of two banks as points in one space, whose unit is each number's deviation."""

from dataclasses import dataclass

import numpy as np

from raycascade.arrays import Arrays, FloatArray, IntArray, concatenate
from raycascade.banks.bank import Bank
from raycascade.evaluation import trajectories
from raycascade.evaluation.near_copies import Grain, Points
from raycascade.sims.choices import FromFile

SAMPLE_VALUES, SAMPLE_STATES = 4_000_000, 2000
MOST_OUTCOMES = 2_000_000
# A tree is only quick in few dimensions. Few pairs of points can be compared in more.
FEW_PAIRS, WIDE, NARROW = 20_000_000, 32, 8
FLOAT32_ROUNDING = 1e-7
COMMON_REPEATS = 3

_IDS = {"episode", "episode_seed"}
_COLUMNS = (*_IDS, "state", "origin", "outcomes", "goal")


@dataclass(frozen=True)
class Placed:
    """One bank's points."""

    starts: Points
    """Each row's start, in order, and then any states from which histories led to them."""
    ends: Points
    """Outcomes and goals."""
    slow_starts: Points
    """The starts again, with more weight on the numbers that actions change little."""
    trajectories: IntArray | None
    """For a file that names no episodes: the rows that look like one, if it has any."""
    ids: IntArray | None
    """Each row's `episode` in its file."""


class StateSpace:
    def __init__(self, *banks: Bank) -> None:
        traits = [bank.manifest.world.traits for bank in banks]
        self._size = min(each.state_size for each in traits)
        self._angles = [a for each in traits for a in each.state_angles if a < self._size]
        heads = [bank.head(_sample_size(bank)) for bank in banks]
        starts = [self._numbers(rows["state"]) for rows in heads]
        ends = [self._numbers(rows["outcomes"][:, 0]) for rows in heads]
        sample = np.vstack(starts)
        reached = np.vstack([sample, *ends])

        self._centre = sample.mean(axis=0)
        spread = reached.std(axis=0)
        varies = spread > FLOAT32_ROUNDING * abs(self._centre)
        usual_spread = np.median(spread[varies]) if varies.any() else 1
        self._scale = np.where(varies, spread, usual_spread)
        moves = abs(np.vstack(ends) - sample).mean(axis=0)
        self._slow_scale = np.clip(moves, self._scale / 100, self._scale)
        self._projection = _projection(self._size, banks)
        # A user's world may have levels or rooms, whose starts clump without being episodes.
        self._may_have_levels = any(bank.manifest.world.simulator_code for bank in banks)

        steps = np.minimum.reduce([_grid_steps(each) for each in starts]) / self._scale
        finest_step = steps[varies].min() if varies.any() else 0
        self._is_grid = finest_step > 2 * FLOAT32_ROUNDING
        if self._is_grid:
            self.grain = Grain(finest_step / 2, has_shared_states=False)
        else:
            self.grain = Grain(FLOAT32_ROUNDING, _has_state_of_common_numbers(reached))

    def place(self, bank: Bank) -> Placed:
        kept = max(1, MOST_OUTCOMES // bank.manifest.states)
        has_history = bank.manifest.world.history_length > 0
        shards = bank.shards(_COLUMNS)
        rows = concatenate(self._projected(shard, kept, has_history) for shard in shards)
        is_unlabelled = isinstance(bank.manifest.world.starts, FromFile) and not rows.keys() & _IDS
        episodes = self._episodes(rows, is_unlabelled)
        return Placed(
            starts=_points(rows["starts"], episodes),
            ends=_points(rows["ends"], episodes),
            slow_starts=_points(rows["slow_starts"], episodes),
            trajectories=self._trajectories(rows["slow_starts"][:, 0]) if is_unlabelled else None,
            ids=rows.get("episode"),
        )

    def _projected(self, shard: Arrays, outcomes: int, has_history: bool) -> Arrays:
        starts = [self._numbers(shard["state"])]
        if "origin" in shard and has_history:
            starts.append(self._numbers(shard["origin"]))
        ends = [shard["outcomes"][:, :outcomes]]
        if "goal" in shard:
            ends.append(shard["goal"][:, None])
        both = np.stack(starts, axis=1)
        return {name: shard[name] for name in shard.keys() & _IDS} | {
            "starts": self._in_space(both, self._scale),
            "slow_starts": self._in_space(both, self._slow_scale),
            "ends": self._in_space(self._numbers(np.hstack(ends)), self._scale),
        }

    def _numbers(self, states: FloatArray) -> FloatArray:
        """A copy with the numbers that both banks have. A file may leave out final zeros."""
        numbers = np.zeros((*states.shape[:-1], self._size))
        numbers[..., : states.shape[-1]] = states[..., : self._size]
        numbers[..., self._angles] %= 2 * np.pi
        return numbers

    def _in_space(self, numbers: FloatArray, scale: FloatArray) -> FloatArray:
        standard = (numbers - self._centre) / scale
        return standard if self._projection is None else standard @ self._projection

    def _episodes(self, rows: Arrays, is_unlabelled: bool) -> IntArray:
        ids = rows.get("episode", rows.get("episode_seed"))
        if ids is not None:
            return np.unique(ids, return_inverse=True)[1]
        if is_unlabelled and not self._is_grid:  # Off a grid, rows are not equal by chance.
            beginnings = rows["starts"][:, -1].astype(np.float32)
            return np.unique(beginnings, axis=0, return_inverse=True)[1].ravel()
        return np.arange(len(rows["starts"]))

    def _trajectories(self, places: FloatArray) -> IntArray | None:
        found = trajectories.consecutive_rows(places)
        if found is None and not self._may_have_levels:
            return trajectories.connected_groups(places)
        return found


def _sample_size(bank: Bank) -> int:
    return min(SAMPLE_STATES, max(8, SAMPLE_VALUES // bank.manifest.world.row_values))


def _projection(size: int, banks: tuple[Bank, ...]) -> FloatArray | None:
    """A random one, which roughly keeps distances. None if the states are small enough."""
    states = [max(SAMPLE_STATES, bank.manifest.states) for bank in banks]
    dim = WIDE if np.prod(states) <= FEW_PAIRS else NARROW
    return np.random.default_rng(0).normal(0, dim**-0.5, (size, dim)) if size > dim else None


def _grid_steps(states: FloatArray) -> FloatArray:
    """For each number, the least gap between its values if they are round or repeat, or else 0."""
    ranked = np.sort(_distinct(states), axis=0)
    gaps = np.diff(ranked, axis=0)
    is_round = np.isclose(ranked, ranked.round(3), rtol=FLOAT32_ROUNDING, atol=0).all(axis=0)
    repeats = 2 * np.count_nonzero(gaps, axis=0) < len(gaps)
    least = np.min(gaps, axis=0, where=gaps > 0, initial=np.inf)
    return np.where(is_round | repeats, least, 0)


def _distinct(states: FloatArray) -> FloatArray:
    """As `np.unique` over rows, but unsorted, and quick for images too."""
    rows = {state.tobytes(): row for row, state in enumerate(states)}
    return states[list(rows.values())]


def _has_state_of_common_numbers(states: FloatArray) -> bool:
    """Whether each number of some state is also that of several others, as in a corner."""
    states = _distinct(states)
    order = states.argsort(axis=0)
    ranked = np.take_along_axis(states, order, axis=0)
    is_common = np.zeros(states.shape, bool)
    begins_run = ranked[:-COMMON_REPEATS] == ranked[COMMON_REPEATS:]
    for offset in range(COMMON_REPEATS + 1):
        is_common[offset : offset + len(begins_run)] |= begins_run
    by_state = np.take_along_axis(is_common, order.argsort(axis=0), axis=0)
    return bool(by_state.all(axis=1).any())


def _points(places: FloatArray, episodes: IntArray) -> Points:
    """From (rows, points of each, dim). Every row's first point comes before any second."""
    rows = np.tile(np.arange(len(places)), places.shape[1])
    return Points(places.swapaxes(0, 1).reshape(len(rows), -1), rows, episodes[rows])
