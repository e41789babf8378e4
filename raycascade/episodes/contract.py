"""What a policy provides."""

from typing import Protocol

from raycascade.arrays import FloatArray
from raycascade.models.observations import Observations


class Policy(Protocol):
    """Plays a batch of episodes in step."""

    def reset(self, episodes: int) -> None:
        """Forget everything: so many new episodes begin."""

    def act(self, observations: Observations) -> FloatArray:
        """(len(observations), length, action_dim), with the same length at every decision.

        Only episodes that are still under way are observed. `rows["episode"]` has their places in
        the batch, and `rows["seed"]` their seeds.
        """
