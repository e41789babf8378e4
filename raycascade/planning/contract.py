"""What a solver provides: the search for good actions, given a way to draw and to judge them."""

from collections.abc import Callable
from typing import NamedTuple

from raycascade.arrays import FloatArray, IntArray

Draw = Callable[[int], FloatArray]
"""From a round's number: the world's candidates, (states, candidates, length, action_dim)."""
Cost = Callable[[FloatArray], FloatArray]
"""From any such candidates: a model's costs, (states, candidates). Lower is better."""


class Plan(NamedTuple):
    actions: FloatArray
    """(states, length, action_dim)."""
    candidate: IntArray
    """(states,): their place among the candidates that were judged last."""


Solver = Callable[[Draw, Cost], Plan]
