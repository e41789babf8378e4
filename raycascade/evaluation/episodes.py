"""Which of a bank's states belong together. States of one episode are not independent."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from raycascade.arrays import Arrays, FloatArray, IntArray
from raycascade.banks.bank import Bank
from raycascade.errors import RaycascadeError
from raycascade.sims.choices import FromFile


@dataclass(frozen=True)
class Episodes:
    seeds: IntArray
    """(states,), ascending."""
    labels: IntArray
    """(states,): each state's episode, as the bank names it."""
    numbers: IntArray
    """(states,): the same, counted from 0."""
    sizes: IntArray
    """(episodes,): how many states each has."""

    @classmethod
    def of(cls, bank: Bank) -> Self:
        if isinstance(bank.manifest.world.starts, FromFile):
            return cls.of_rows(bank.read(("seed", "episode", "episode_seed", "origin")))
        return cls.of_rows({"seed": bank.manifest.seeds()})

    @classmethod
    def of_rows(cls, rows: Arrays) -> Self:
        labels = _labels(rows)
        _, numbers, sizes = np.unique(labels, return_inverse=True, return_counts=True)
        return cls(rows["seed"], labels, numbers, sizes)

    def __len__(self) -> int:
        return len(self.sizes)

    @property
    def are_single_states(self) -> bool:
        return len(self) == len(self.seeds)

    def require_several(self, bank: object) -> None:
        if len(self) < 2:
            raise RaycascadeError(
                f"All {len(self.seeds):,} states of {bank} come from one episode, and an interval "
                "needs two or more. Build it from more episodes. If its states are independent, "
                "give each its own number in the 'episode' array of the file of starts."
            )

    def sums(self, values: FloatArray) -> FloatArray:
        """(states,) -> (episodes,)."""
        return np.asarray(np.bincount(self.numbers, values), np.float64)

    def folds(self, seeds: IntArray, count: int) -> IntArray:
        """Episodes take turns among the folds."""
        return (self.seeds[0] + self.numbers[np.searchsorted(self.seeds, seeds)]) % count

    def representative_seeds(self, most: int) -> IntArray:
        """The first states, if they are independent. Otherwise those could be of one episode."""
        if self.are_single_states or most >= len(self.seeds):
            return self.seeds[:most]
        by_episode = np.argsort(self.numbers, kind="stable")
        evenly_spaced = np.arange(most) * len(self.seeds) // most
        return np.sort(self.seeds[by_episode[evenly_spaced]])


def _labels(rows: Arrays) -> IntArray:
    for column in ("episode", "episode_seed"):
        if column in rows:
            return rows[column]
    if "origin" not in rows:
        return rows["seed"]
    # Rows that begin in the very same state take the seed of the first. Adding 0 turns −0 into 0.
    origins = rows["origin"] + 0.0
    _, first, same = np.unique(origins, axis=0, return_index=True, return_inverse=True)
    return rows["seed"][first[same.ravel()]]
