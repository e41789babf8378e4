"""Refusing a bank that shares episodes with one that the models were trained on."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import product

import numpy as np

from raycascade.arrays import FloatArray, IntArray
from raycascade.banks.bank import Bank
from raycascade.errors import RaycascadeError
from raycascade.evaluation.exact_copies import exact_copies
from raycascade.evaluation.near_copies import Points, near_copies, pair_up_in_order
from raycascade.evaluation.state_space import Placed, StateSpace
from raycascade.sims.choices import FromFile


def require_apart(bank: Bank, training: Bank) -> None:
    """A seed is one episode, whatever the candidates, the regime or the step at which it starts.

    Starts that a file gives as states have no seed, so then the states are compared too.
    """
    if _family(bank) != _family(training):
        return
    rows = _sharing_a_seed(bank, training)
    relation = ""
    if not len(rows) and (_is_placed(bank) or _is_placed(training)):
        rows = _copied(bank, training)
        relation = ", as near copies or by their episodes"
    if len(rows):
        raise RaycascadeError(
            f"{len(rows):,} of the {bank.manifest.states:,} states in {bank.folder} are also in "
            f"the training bank {training.folder}{relation}, first seed "
            f"{bank.manifest.first_seed + rows[0]}. Build a fresh bank, from other episodes."
        )


def _family(bank: Bank) -> str | None:
    """A world whose seeds mean nothing in another. Any others may be one under two names."""
    name = bank.manifest.world.name
    return name if name in ("bullet", "occlusion") else None


def _is_from_file(bank: Bank) -> bool:
    return isinstance(bank.manifest.world.starts, FromFile)


def _is_placed(bank: Bank) -> bool:
    return _is_from_file(bank) and "episode_seed" not in bank.head(1)


def _episode_seeds(bank: Bank) -> IntArray:
    """One for each row, or none if its episodes begin at given states."""
    if not _is_from_file(bank):
        return bank.manifest.seeds()
    if _is_placed(bank):
        return np.zeros(0, np.int64)
    return bank.read(["episode_seed"])["episode_seed"]


def _sharing_a_seed(bank: Bank, training: Bank) -> IntArray:
    ours, theirs = _episode_seeds(bank), _episode_seeds(training)
    for world in (bank.manifest.world, training.manifest.world):
        ours, theirs = world.episode_seeds(ours), world.episode_seeds(theirs)
    return np.flatnonzero(np.isin(ours, theirs))


def _copied(bank: Bank, training: Bank) -> IntArray:
    """Our rows that are near copies of the training bank's, or the other way round."""
    if not bank.manifest.world.traits.has_image_states:
        rows = exact_copies(bank.read(["state"])["state"], training.read(["state"])["state"])
        if len(rows):
            return rows
    space = StateSpace(bank, training)
    ours, theirs = space.place(bank), space.place(training)
    for queries, reference, fresh in _comparisons(ours, theirs):
        if copies := near_copies(queries, reference, fresh, space.grain):
            return np.unique(copies.rows)
    for queries, reference, fresh in _comparisons(theirs, ours):
        if copies := near_copies(queries, reference, fresh, space.grain):
            return np.unique(copies.originals)
    count = min(bank.manifest.states, training.manifest.states)
    if pair_up_in_order(ours.slow_starts.places[:count], theirs.slow_starts.places[:count]):
        return np.arange(count)
    return _sharing_an_episode(ours, theirs)


def _sharing_an_episode(ours: Placed, theirs: Placed) -> IntArray:
    """Separate files may each number theirs from zero, so the states must agree with the ids."""
    if ours.ids is None or theirs.ids is None:
        return np.zeros(0, np.int64)
    shared = np.intersect1d(ours.ids, theirs.ids)
    pairings = product(_first_and_last(ours, shared), _first_and_last(theirs, shared))
    agree = any(pair_up_in_order(*places) for places in pairings)
    return np.flatnonzero(np.isin(ours.ids, shared) & agree)


def _first_and_last(placed: Placed, episodes: IntArray) -> list[FloatArray]:
    """The places of these episodes' first rows, and those of their last."""
    assert placed.ids is not None
    order = placed.ids.argsort(kind="stable")
    firsts = np.searchsorted(placed.ids[order], episodes, "left")
    lasts = np.searchsorted(placed.ids[order], episodes, "right") - 1
    return [placed.slow_starts.places[order[each]] for each in (firsts, lasts)]


def _comparisons(asking: Placed, asked: Placed) -> Iterator[tuple[Points, Points, list[Points]]]:
    """Queries, a reference, and points that show how near to it fresh ones come."""
    yield asking.starts, asked.starts, [asked.starts]
    yield asking.starts, asked.ends, [asked.starts, asked.ends]
    yield asking.slow_starts, asked.slow_starts, [asked.slow_starts]
    if asked.trajectories is not None:
        joined = replace(asked.slow_starts, episodes=asked.trajectories[asked.slow_starts.rows])
        yield asking.slow_starts, joined, [joined]
