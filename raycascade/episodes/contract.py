"""What a policy provides."""

from typing import Protocol

from raycascade.arrays import FloatArray
from raycascade.errors import RaycascadeError
from raycascade.models.observations import Observations
from raycascade.sims.contract import Tasks


class Policy(Protocol):
    """Plays a batch of episodes in step."""

    def reset(self, episodes: int) -> None:
        """Forget everything: so many new episodes begin."""

    def act(self, observations: Observations) -> FloatArray:
        """(len(observations), length, action_dim), with the same length at every decision.

        Only episodes that are still under way are observed. `rows["episode"]` has their places in
        the batch, and `rows["seed"]` their seeds.
        """


def require_one(task: Tasks) -> None:
    if len(task) != 1:
        raise RaycascadeError(f"An episode has one task, not {len(task)}. Choose with only().")
