"""Scores of policies that played the same episodes, with intervals that resample episodes."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np

from raycascade.arrays import Arrays, concatenate
from raycascade.stats.bootstrap import Interval
from raycascade.stats.intervals import ADAPTIVE, Method
from raycascade.stats.ratios import Resampled, resampled_sums
from raycascade.stats.samples import Sample
from raycascade.stats.scales import RATE, Scale
from raycascade.stats.verdicts import ends
from raycascade.studies.occlusion.visits import visits
from raycascade.worlds.occlusion.geometry import Band

SHORT_MOVE, LONG_MOVE = 0.15, 0.35
REACH_EDGES = (0.1, 0.2, 0.3, 0.4, 0.5, 0.6)
MOVES = ("short", "medium", "long", "long_seen", "long_never_seen", "never_seen")
COUNTS = ("interceptions", "visits", "contacts")
DRAWS, LEVEL = 4000, 0.95
# Per visit. One visit may have several interceptions.
SCALES = {"contacts": RATE, "interceptions": Scale(span=1, low=0)}

Result = dict[str, Any]


def _parts(found: Arrays) -> Arrays:
    """Which visits belong to each. Those with no hidden run count only overall."""
    move, never_seen = found["move"], found["never_seen"] > 0
    return {
        "all": np.ones(len(move), bool),
        "short": move < SHORT_MOVE,
        "medium": (move >= SHORT_MOVE) & (move <= LONG_MOVE),
        "long": move > LONG_MOVE,
        "long_seen": (move > LONG_MOVE) & ~never_seen,
        "long_never_seen": (move > LONG_MOVE) & never_seen,
        "never_seen": never_seen,
    }


def _counts(found: Arrays) -> Arrays:
    hits = found["interceptions"]
    return {"interceptions": hits, "visits": np.ones(len(hits)), "contacts": hits > 0}


def _reach(found: Arrays) -> list[Result]:
    has_move = ~np.isnan(found["move"])
    size = len(REACH_EDGES) + 1
    bins = np.digitize(found["move"][has_move], REACH_EDGES)
    sums = {name: np.bincount(bins, each[has_move], size) for name, each in _counts(found).items()}
    return [{name: int(sums[name][index]) for name in COUNTS} for index in range(size)]


def _blind(found: Arrays) -> Result:
    """What the paddle did while the ball was hidden, before moves that are not short."""
    far = found["move"] > SHORT_MOVE

    def ratio(numerator: str, denominator: str) -> float | None:
        total = float(found[denominator][far].sum())
        return float(found[numerator][far].sum()) / total if total else None

    return {
        "moving": ratio("moving_frames", "hidden_frames"),
        "toward": ratio("toward_frames", "hidden_frames"),
        "toward_if_moving": ratio("toward_frames", "moving_frames"),
        "displacement": ratio("displacement", "move"),
    }


def _verdict(largest_deficit: float | None, largest_gain: float | None) -> Result:
    return {
        "bound": None if largest_deficit is None else 0 - largest_deficit,
        "clears": largest_deficit is not None and largest_deficit < 0,
        "loses": largest_gain is not None and largest_gain < 0,
    }


class Scores:
    def __init__(
        self,
        played: Mapping[str, Arrays],
        band: Band,
        pools: Mapping[str, Sequence[str]],
        draws: int = DRAWS,
        level: float = LEVEL,
        seed: int = 0,
        method: Method = ADAPTIVE,
    ) -> None:
        """Each of the `pools` adds a row with the visits of the named policies together."""
        self._visits = {name: visits(each, band) for name, each in played.items()}
        self.pools, self._level, self._method = pools, level, method
        for name, members in pools.items():
            self._visits[name] = concatenate(self._visits[member] for member in members)
        episodes = len(next(iter(played.values()))["actions"])
        columns = {}
        for name, found in self._visits.items():
            owners = found["episode"].astype(np.int64)
            counts = _counts(found)
            for part, chosen in _parts(found).items():
                for count, values in counts.items():
                    columns[name, part, count] = np.bincount(owners, values * chosen, episodes)
        self._sums = resampled_sums(columns, draws, seed)

    def policies(self, privileged: Collection[str]) -> dict[str, Result]:
        return {
            name: {
                **self._part(name, "all"),
                "privileged": name in privileged,
                "moves": {part: self._part(name, part) for part in MOVES},
                "reach": _reach(found),
                "blind": _blind(found),
            }
            for name, found in self._visits.items()
        }

    def against(self, name: str, rival: str, family: int) -> Result:
        """Paired differences. It `clears` the rival if the gain in contact has a `bound` above 0.

        The bound is one-sided, adjusted for a `family` of claims, and no higher than `low`. It
        `loses` if the rival clears it likewise.
        """
        deficit = self._bound(rival, name, family)
        gain = self._bound(name, rival, family)
        return {
            "contact": self.difference(name, rival, "all"),
            "score": self.difference(name, rival, "all", "interceptions"),
            **_verdict(deficit, gain),
        }

    def across_seeds(self, pool: str, rival: str, family: int) -> Result:
        """The verdict on a pool as a method, which also counts the spread of its members."""
        estimates = [self._rate(member, "all", "contacts").estimate for member in self.pools[pool]]
        if None in estimates:
            return _verdict(None, None)
        seeds = np.array(estimates, np.float64)
        deficit = self._bound(rival, pool, family, Sample.of(-seeds))
        gain = self._bound(pool, rival, family, Sample.of(seeds))
        return _verdict(deficit, gain)

    def difference(self, name: str, other: str, part: str, count: str = "contacts") -> Result:
        gain = self._rate(name, part, count) - self._rate(other, part, count)
        return self._described(gain, SCALES[count] - SCALES[count])

    def _bound(
        self, name: str, other: str, family: int, seeds: Sample | None = None
    ) -> float | None:
        """From above, on the share of visits with a contact of `name` minus that of `other`."""
        gain = self._rate(name, "all", "contacts") - self._rate(other, "all", "contacts")
        statistic = gain.statistic(RATE - RATE)
        if statistic is None:
            return None
        family = max(family, 2)  # So that the bound is no tighter than the interval's end.
        interval: Interval | None = statistic.interval(self._level, family, self._method)
        if interval and seeds:
            interval = statistic.crossed(interval, seeds, self._level, family)
        # Rounded, so that the last bit of a tie is no win.
        return round(interval.upper, 12) if interval else None

    def _rate(self, name: str, part: str, count: str) -> Resampled:
        return self._sums[name, part, count] / self._sums[name, part, "visits"]

    def _part(self, name: str, part: str) -> Result:
        def described(count: str) -> Result:
            return self._described(self._rate(name, part, count), SCALES[count])

        return {
            **{count: int(self._sums[name, part, count].values[0]) for count in COUNTS},
            "score": described("interceptions"),
            "contact": described("contacts"),
        }

    def _described(self, rate: Resampled, scale: Scale) -> Result:
        interval = rate.interval(self._level, scale=scale, method=self._method)
        return {"estimate": rate.estimate, **ends(interval)}
