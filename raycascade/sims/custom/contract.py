"""What a user's simulator provides."""

from typing import Protocol

from numpy.typing import ArrayLike

from raycascade.arrays import FloatArray

REQUIRED_METHODS = ("reset", "step", "state")


class Environment(Protocol):
    """One episode at a time. The same seed and actions must give the same bits.

    These are optional:

    - `save()` and `restore(saved)`, to return to a start faster than a replay from its seed;
    - `render()`, which gives (height, width, 3) in uint8;
    - `agent()`, which gives its position and its velocity;
    - `place(state)`, which begins an episode at a state, for starts from a file;
    - `done`, which is true once a step has ended the episode. Later actions are dropped;
    - `discrete = True`, if actions are whole numbers;
    - `libraries`, the distributions whose versions a bank should record.
    """

    @property
    def action_low(self) -> ArrayLike: ...

    @property
    def action_high(self) -> ArrayLike: ...

    def reset(self, seed: int) -> object:
        """Begin an episode, forgetting everything about the last. Seeds have up to 63 bits.

        If it raises an error on large seeds, it is given their lowest 32 or 31 bits. The global
        generators of Python, NumPy and torch are seeded for it.
        """

    def step(self, action: FloatArray) -> object:
        """It may report an episode's end by returning what Gymnasium's or dm_env's step does."""

    def state(self) -> ArrayLike:
        """The numbers that models are shown and tasks score, always equally many."""
