"""CMA-ES, and the linear controllers that it searches among."""

import warnings
from collections.abc import Callable, Iterator

import numpy as np

from raycascade.arrays import FloatArray, IntArray
from raycascade.records import derive_seed

Fitness = Callable[[FloatArray, int], FloatArray]
"""From (population, parameters) and the generation: each candidate's. Higher is better."""


def evolve(
    fitness: Fitness, size: int, population: int, sigma: float, generations: int, seed: int
) -> Iterator[tuple[FloatArray, float]]:
    """From zero. Yields the search's mean and its population's mean fitness each generation."""
    with warnings.catch_warnings(action="ignore"):
        import cma

    # cma draws from NumPy's global generator even when it is given another.
    before = np.random.get_state()  # noqa: NPY002
    options = {"popsize": population, "seed": 1 + derive_seed(seed) % 2**31, "verbose": -10}
    try:
        strategy = cma.CMAEvolutionStrategy(np.zeros(size), sigma, options)
        for generation in range(generations):
            candidates = strategy.ask()
            values = fitness(np.array(candidates), generation)
            strategy.tell(candidates, (-values).tolist())
            yield strategy.mean.copy(), float(values.mean())
    finally:
        np.random.set_state(before)  # noqa: NPY002


def choose(weights: FloatArray, features: FloatArray) -> IntArray:
    """The argmax of three linear outputs, with the biases last.

    (population, 3, n + 1) and (population × episodes, n) -> (population × episodes).
    """
    # Not BLAS, whose rounding may depend on a row's neighbours.
    grouped = features.reshape(len(weights), -1, features.shape[-1])
    outputs = np.einsum("pan,pen->pea", weights[..., :-1], grouped) + weights[:, None, :, -1]
    return outputs.argmax(axis=-1).ravel()
