"""The ball's visits to the floor, and what the paddle did about each."""

from collections.abc import Mapping

import numpy as np
from numba import njit

from raycascade.arrays import Arrays, BoolArray, FloatArray
from raycascade.sims.occlusion.geometry import (
    CONTACT,
    CONTACT_HEIGHT,
    PADDLE,
    SPEED,
    STAY,
    Band,
    X,
    Y,
)
from raycascade.sims.occlusion.render import HIDDEN, visible_share
from raycascade.studies.occlusion.controllers.contract import states_of

FLOOR = CONTACT_HEIGHT + SPEED
_COLUMNS = (
    *("episode", "interceptions", "move", "never_seen"),
    *("hidden_frames", "moving_frames", "toward_frames", "displacement"),
)


def visits(episodes: Arrays, band: Band) -> Arrays:
    """A row for each visit. Its required `move` is NaN if no hidden run led to it."""
    states = states_of(episodes)
    hidden = visible_share(states[..., Y], band) < HIDDEN
    rows = _visits(states, episodes["actions"].astype(np.int8), hidden)
    return dict(zip(_COLUMNS, rows.T, strict=True))


def contact_share(episodes: Arrays, band: Band) -> float:
    return float(
        ((found := visits(episodes, band)["interceptions"]) > 0).sum() / max(len(found), 1)
    )


def strongest(played: Mapping[str, Arrays], band: Band) -> tuple[str, dict[str, float]]:
    """The policy with the largest share of contacts, the first of any tie; and every share."""
    shares = {name: contact_share(episodes, band) for name, episodes in played.items()}
    return max(shares, key=shares.__getitem__), shares


@njit(cache=True, nogil=True)
def _visits(states: FloatArray, actions: FloatArray, hidden: BoolArray) -> FloatArray:
    low = states[:, :, Y] < FLOOR
    rows, count = np.zeros(((low[:, 1:] & ~low[:, :-1]).sum(), 8)), 0
    for episode in range(len(states)):
        frames = states[episode]
        for first in range(1, len(frames)):
            if low[episode, first - 1] or not low[episode, first]:
                continue
            row, lowest, frame = rows[count], first, first
            row[0], count = episode, count + 1
            while frame < len(frames) and low[episode, frame]:
                row[1] += frames[frame, CONTACT] > frames[frame - 1, CONTACT]
                lowest = frame if frames[frame, Y] < frames[lowest, Y] else lowest
                frame += 1
            _hidden_run(frames, actions[episode], hidden[episode], lowest, row[2:])
    return rows


@njit(cache=True, nogil=True)
def _hidden_run(
    frames: FloatArray, actions: FloatArray, hidden: BoolArray, lowest: int, row: FloatArray
) -> None:
    """Measures the last fully hidden stretch of the descent to the frame `lowest`."""
    top = lowest
    while top and frames[top - 1, Y] > frames[top, Y]:
        top -= 1
    # A ball that is hidden to the very end has no action at the last frame.
    last = min(lowest, len(actions) - 1)
    while last >= top and not hidden[last]:
        last -= 1
    if last < top:
        row[0] = np.nan
        return
    first = last
    while first > top and hidden[first - 1]:
        first -= 1
    gap = frames[lowest, X] - frames[first, PADDLE]
    row[0], row[1], row[2] = abs(gap), hidden[: first + 1].all(), last + 1 - first
    for frame in range(first, last + 1):
        row[3] += actions[frame] != STAY
        row[4] += (actions[frame] - STAY) * gap > 0
    row[5] = (frames[last + 1, PADDLE] - frames[first, PADDLE]) * np.sign(gap)
