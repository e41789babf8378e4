"""The ball's visits to the floor, and what the paddle did about each."""

from collections.abc import Mapping

import numpy as np
from numba import njit

from raycascade.arrays import Arrays, BoolArray, FloatArray
from raycascade.studies.occlusion.controllers.contract import states_of
from raycascade.worlds.occlusion.geometry import (
    CONTACT,
    CONTACT_HEIGHT,
    PADDLE,
    SPEED,
    STAY,
    Band,
    X,
    Y,
)
from raycascade.worlds.occlusion.render import HIDDEN, visible_share

FLOOR = CONTACT_HEIGHT + SPEED
_COLUMNS = (
    "episode",
    "interceptions",
    "move",
    "never_seen",
    "hidden_frames",
    "moving_frames",
    "toward_frames",
    "displacement",
)
_EPISODE, _INTERCEPTIONS, _MOVE, _NEVER_SEEN = range(4)
_HIDDEN_FRAMES, _MOVING_FRAMES, _TOWARD_FRAMES, _DISPLACEMENT = range(4, 8)


def visits(episodes: Arrays, band: Band) -> Arrays:
    """A row for each visit. Its required `move` is NaN if no hidden run led to it."""
    states = states_of(episodes)
    hidden = visible_share(states[..., Y], band) < HIDDEN
    rows = _visits(states, episodes["actions"].astype(np.int8), hidden)
    return dict(zip(_COLUMNS, rows.T, strict=True))


def contact_share(episodes: Arrays, band: Band) -> float:
    interceptions = visits(episodes, band)["interceptions"]
    return float((interceptions > 0).sum() / max(len(interceptions), 1))


def strongest(played: Mapping[str, Arrays], band: Band) -> tuple[str, dict[str, float]]:
    """The policy with the largest share of contacts, the first of any tie; and every share."""
    shares = {name: contact_share(episodes, band) for name, episodes in played.items()}
    return max(shares, key=shares.__getitem__), shares


@njit(cache=True, nogil=True)
def _visits(states: FloatArray, actions: FloatArray, hidden: BoolArray) -> FloatArray:
    low = states[:, :, Y] < FLOOR
    arrives = low[:, 1:] & ~low[:, :-1]
    rows = np.zeros((arrives.sum(), len(_COLUMNS)))
    count = 0
    for episode in range(len(states)):
        frames = states[episode]
        for first in range(1, len(frames)):
            if not arrives[episode, first - 1]:
                continue
            row = rows[count]
            count += 1
            row[_EPISODE] = episode
            lowest = frame = first
            while frame < len(frames) and low[episode, frame]:
                if frames[frame, CONTACT] > frames[frame - 1, CONTACT]:
                    row[_INTERCEPTIONS] += 1
                if frames[frame, Y] < frames[lowest, Y]:
                    lowest = frame
                frame += 1
            _hidden_run(frames, actions[episode], hidden[episode], lowest, row)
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
        row[_MOVE] = np.nan
        return
    first = last
    while first > top and hidden[first - 1]:
        first -= 1
    gap = frames[lowest, X] - frames[first, PADDLE]
    row[_MOVE] = abs(gap)
    row[_NEVER_SEEN] = hidden[: first + 1].all()
    row[_HIDDEN_FRAMES] = last + 1 - first
    for frame in range(first, last + 1):
        if actions[frame] != STAY:
            row[_MOVING_FRAMES] += 1
        if (actions[frame] - STAY) * gap > 0:
            row[_TOWARD_FRAMES] += 1
    row[_DISPLACEMENT] = (frames[last + 1, PADDLE] - frames[first, PADDLE]) * np.sign(gap)
