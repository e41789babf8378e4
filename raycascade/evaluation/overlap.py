"""Refusing a bank that shares episodes with one that the models were trained on."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from raycascade.banks.bank import Bank
from raycascade.errors import RaycascadeError
from raycascade.seeds import as_array, counted, overlap
from raycascade.sims.choices import FromFile

_COLUMNS = ("seed", "episode_seed", "origin", "state")


def require_apart(bank: Bank, training: Bank) -> None:
    """A seed is one episode, whatever the candidates, the regime or the step at which it starts."""
    ours, theirs = bank.manifest, training.manifest
    if any(isinstance(each.world.starts, FromFile) for each in (ours, theirs)):
        shared = _shared_with_a_file(bank, training)
    else:
        ranges = (counted(each.first_seed, each.states) for each in (ours, theirs))
        shared = as_array(overlap(*ranges))
    if len(shared) and _family(bank) == _family(training):
        raise RaycascadeError(
            f"{len(shared):,} of the {ours.states:,} states in {bank.folder} are also in the "
            f"training bank {training.folder}, first seed {shared[0]}. Build a fresh bank."
        )


def _family(bank: Bank) -> str | None:
    """A world whose seeds mean nothing in another. Any others may be one under two names."""
    return name if (name := bank.manifest.world.name) in ("bullet", "occlusion") else None


def _shared_with_a_file(bank: Bank, training: Bank) -> NDArray[Any]:
    ours, theirs = bank.read(_COLUMNS), training.read(_COLUMNS)
    shared = np.zeros(len(ours["seed"]), bool)
    if "origin" not in ours and "origin" not in theirs:
        own, other = (rows.get("episode_seed", rows["seed"]) for rows in (ours, theirs))
        shared |= np.isin(own, other)
    size = min(rows["state"].shape[1] for rows in (ours, theirs))

    def keys(states: NDArray[Any]) -> list[bytes]:
        # A file may have been through float32, and placing a state rounds it too.
        return [row.tobytes() for row in states[:, :size].round(9).astype(np.float32) + 0]

    known = {key for name in theirs.keys() & {"origin", "state"} for key in keys(theirs[name])}
    for name in ours.keys() & {"origin", "state"}:
        shared |= [key in known for key in keys(ours[name])]
    return ours["seed"][shared]
