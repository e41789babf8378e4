"""Starts, goals and expert actions from an .npz file: one row for each state."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from raycascade.arrays import Arrays
from raycascade.errors import RaycascadeError
from raycascade.records import arrays_digest
from raycascade.sims.choices import FromFile
from raycascade.sims.scenario import require_playable
from raycascade.sims.world import World
from raycascade.storage.npz import read_npz

# The file's name for each column, and its number of axes.
ARRAYS = {
    "seeds": ("episode_seed", 1),
    "starts": ("origin", 2),
    "history": ("history", 3),
    "goals": ("goal_origin", 2),
    "expert_actions": ("expert_actions", 3),
    "episode": ("episode", 1),
}


def read_starts(path: Path) -> Arrays:
    """The file's arrays under their columns' names."""
    arrays = read_npz(path)
    if unknown := set(arrays) - set(ARRAYS):
        raise RaycascadeError(f"{path} has {min(unknown)!r:.60}. Known: {', '.join(ARRAYS)}.")
    if ("seeds" in arrays) == ("starts" in arrays):
        raise RaycascadeError(f"{path} needs either 'starts' or 'seeds'.")
    columns = {ARRAYS[name][0]: _column(path, name, array) for name, array in arrays.items()}
    if len({len(array) for array in arrays.values()}) > 1:
        lengths = ", ".join(f"{len(array):,} {name}" for name, array in arrays.items())
        raise RaycascadeError(
            f"{path} needs a row of each array for every state, but has {lengths}."
        )
    return columns


def _column(path: Path, name: str, array: NDArray[Any]) -> NDArray[Any]:
    _, axes = ARRAYS[name]
    if name == "episode":
        array = _episode_numbers(array)
    whole = name in ("seeds", "episode")
    kinds = "iu" if whole else "iuf"
    if array.ndim != axes or not array.size or array.dtype.kind not in kinds:
        numbers = "whole numbers" if whole else "numbers"
        raise RaycascadeError(
            f"{path}: '{name}' must hold {numbers} on {axes} axes, "
            f"not {array.dtype} of shape {array.shape}."
        )
    values = np.ascontiguousarray(array, np.int64 if whole else np.float64)
    if not np.isfinite(values).all():
        raise RaycascadeError(f"{path}: '{name}' has NaN or infinity.")
    if name == "seeds" and values.min() < 0:
        raise RaycascadeError(f"{path}: '{name}' has a negative seed.")
    return values


def _episode_numbers(ids: NDArray[Any]) -> NDArray[Any]:
    """Text ids are numbered in their sorted order. Whole numbers stay, even if held as floats."""
    if ids.dtype.kind in "SU":
        _, numbers = np.unique(ids, return_inverse=True)
        return numbers.reshape(ids.shape)
    if ids.dtype.kind == "f":
        is_exact = (ids == ids.round()) & (abs(ids) < 2.0**53)
        if is_exact.all():
            return ids.astype(np.int64)
    return ids


def choice_for(given: Arrays) -> FromFile:
    choice = {
        "sha256": arrays_digest(given),
        "steps": given["history"].shape[1] if "history" in given else 0,
        "expert": "expert_actions" in given,
    }
    return FromFile.parse(choice, "The history in the file of starts")


def require_fitting(world: World, given: Arrays) -> None:
    size = world.traits.action_size
    for name in given.keys() & {"history", "expert_actions"}:
        length = world.candidate_length if name == "expert_actions" else world.history_length
        shape = given[name].shape[1:]
        if shape != (length, size):
            raise RaycascadeError(f"Each row of '{name}' should be {(length, size)}, not {shape}.")
        try:
            require_playable(world, given[name])
        except RaycascadeError as error:
            raise RaycascadeError(f"In '{name}', {error}") from None
    if "goal_origin" in given:
        _require_fitting_goals(world, given["goal_origin"])


def _require_fitting_goals(world: World, goals: NDArray[Any]) -> None:
    size = world.traits.state_size
    width = goals.shape[1]
    if width < size or (world.simulator_code and width > size):
        raise RaycascadeError(f"A goal is a state of {size} numbers, not {width}.")
    if not world.simulator_code:
        world.simulator().place(goals[:1000])  # It knows what else a state may hold.
