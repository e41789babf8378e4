"""What a model's answer must be like."""

from typing import Any

import numpy as np

from raycascade.arrays import FloatArray
from raycascade.errors import RaycascadeError
from raycascade.models.observations import Observations
from raycascade.models.query import Query, observations_of
from raycascade.sims.contract import Tasks
from raycascade.sims.world import World
from raycascade.usercode.reference import user_errors

CONSEQUENCES, COSTS, TRUE_FUTURES = "consequences", "costs", "true_futures"


def checked_losses(model: Any, query: Query, tasks: Tasks) -> FloatArray:
    """As `ask(...).losses`, for a model that nothing has checked yet."""
    name, observations = f"The model {type(model).__name__}", observations_of(query)
    kind = COSTS if hasattr(model, "score") else CONSEQUENCES
    with user_errors(name):
        require_needs(model, observations)
        largest_batch = getattr(model, "batch_size", 0) or len(query)
        if getattr(model, "stochastic", False) or largest_batch < len(query):
            raise RaycascadeError("it needs seeding or smaller batches. Use LoadedModel.as_model.")
        values = as_numbers(model.score(query, tasks) if kind == COSTS else model.predict(query))
        require_shape(kind, observations, tasks, values)
    require_finite(name, observations, values)
    return values if kind == COSTS else tasks.losses(values)


def as_numbers(result: Any) -> FloatArray:
    if hasattr(result, "detach"):  # The copy waits for the device.
        result = result.detach().cpu().double().numpy()
    values = np.asarray(result)
    if values.dtype.kind not in "biuf":
        raise RaycascadeError(f"expected an array of numbers, got {type(result).__name__}.")
    return values.astype(np.float64)


def require_needs(model: object, observations: Observations) -> None:
    if needs := getattr(model, "needs", None):
        needs.require(observations)


def require_finite(name: str, observations: Observations, values: FloatArray) -> None:
    finite = np.isfinite(values).all(axis=(1, 2))
    if not finite.all():
        seed = observations.rows["seed"][~finite][0]
        raise RaycascadeError(f"{name} gave NaN or infinity on seed {seed}.")


def require_shape(kind: str, observations: Observations, tasks: Tasks, values: FloatArray) -> None:
    states, candidates = observations.rows["actions"].shape[:2]
    axes, shape = output_shape(kind, observations.world, tasks, states, candidates)
    if values.shape != shape:
        raise RaycascadeError(f"expected the shape {axes} = {shape}, got {values.shape}.")


def output_shape(
    kind: str, world: World, tasks: Tasks, states: int, candidates: int
) -> tuple[str, tuple[int, ...]]:
    if kind == CONSEQUENCES:
        return "(states, candidates, dim)", (states, candidates, world.traits.consequence_size)
    return "(states, tasks, candidates)", (states, len(tasks), candidates)
