"""Finding out what a world's record has to say about a user's environment."""

from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np

from raycascade.arrays import FloatArray
from raycascade.errors import RaycascadeError
from raycascade.sims.custom.episode import Episode
from raycascade.usercode.reference import Reference, user_errors


def describe(reference: Reference) -> dict[str, Any]:
    """The fields of its world that the environment itself decides."""
    episode = Episode(reference)
    environment = episode.environment

    def first_state() -> FloatArray:
        episode.begin(np.int64(0))
        return episode.state()

    with user_errors(f"The simulator {reference.name}, on seed 0,"):
        state = episode.run(first_state)
        if not all(hasattr(environment, name) for name in ("action_low", "action_high")):
            raise RaycascadeError("it needs action_low and action_high.")
        ends = np.array(np.broadcast_arrays(environment.action_low, environment.action_high), float)
        low, high = ends.reshape(2, -1)
        if not (np.isfinite(ends).all() and (low <= high).all()):
            raise RaycascadeError(f"its actions need finite limits, not {low} to {high}.")
        return {
            "name": "custom",
            "environment": reference,
            "state_size": state.size,
            "action_low": low.tolist(),
            "action_high": high.tolist(),
            "discrete": bool(getattr(environment, "discrete", False)),
            "renders": hasattr(environment, "render"),
            "has_agent": hasattr(environment, "agent"),
            "seed_bits": _seed_bits(episode, low),
        }


def _seed_bits(episode: Episode, action: FloatArray) -> int | None:
    """None if it takes large seeds, or if smaller ones would not help."""

    def begin_and_step(seed: int) -> None:
        episode.begin(np.int64(seed))
        episode.play([action])  # Some make their generator only when they first draw.

    def takes(bits: int) -> bool:
        # Of two, in case an environment fails on one for another reason than its size.
        for seed in (2**bits - 1, 2**bits - 2):
            with suppress(Exception):
                episode.run(partial(begin_and_step, seed))
                return True
        return False

    if takes(62):
        return None
    for bits in (32, 31):
        if takes(bits):
            return bits
    return None
