"""What adapters share: models that plan towards a goal image, on standardised actions."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from raycascade.arrays import FloatArray
from raycascade.errors import RaycascadeError
from raycascade.models.building import build
from raycascade.models.contract import Needs
from raycascade.models.query import Moment, Query
from raycascade.sims.contract import Tasks
from raycascade.usercode.reference import Reference

# Candidates in one call, which bounds the memory.
CHUNK = 64

Observation = dict[str, Tensor]
"""`pixels` (..., 3, size, size) and perhaps `proprio` (..., n), both standardised."""


class Statistics:
    def __init__(self, name: str, mean: ArrayLike | None, deviation: ArrayLike | None) -> None:
        if mean is None or deviation is None:
            raise RaycascadeError(
                f"give {name}_mean and {name}_std, as used in training. A checkpoint does not "
                "hold them, and they must not come from the bank."
            )
        self._name = name
        self._mean, self._deviation = (np.asarray(x, np.float64).ravel() for x in (mean, deviation))
        fits = self._mean.shape == self._deviation.shape and np.isfinite(self._mean).all()
        if not (fits and (self._deviation > 0).all()):
            raise RaycascadeError(f"{name}_std must be positive, and as long as {name}_mean.")

    def __call__(self, values: FloatArray) -> FloatArray:
        if values.shape[-1] != len(self._mean):
            raise RaycascadeError(
                f"{self._name}_mean has {len(self._mean)} numbers, not {values.shape[-1]}."
            )
        return (values - self._mean) / self._deviation


class LatentCost(ABC):
    """Its one cost, the distance to the goal in its own latent space, stands for every task."""

    revision: str
    """Seals hold it in place of the adapter's source. Change it only if the costs change."""
    batch_size = 1
    pixel_mean: tuple[float, ...]
    pixel_deviation: tuple[float, ...]

    def __init__(
        self,
        model: Any,
        needs: Needs,
        actions: Statistics,
        proprio: Statistics | None,
        image_size: int,
        device: str,
    ) -> None:
        self.model, self.needs, self._device = model, needs, device
        self._actions, self._proprio, self._size = actions, proprio, image_size

    @abstractmethod
    def costs(self, past: Observation, actions: Tensor, goal: Observation) -> Tensor:
        """(history, ...), (candidates, history − 1 + horizon, n), (1, ...) -> (candidates,)."""

    @abstractmethod
    def distances(self, futures: Observation, goal: Observation) -> Tensor:
        """The same cost, of observed futures: (candidates, ...), (1, ...) -> (candidates,)."""

    def score(self, query: Query, tasks: Tasks) -> FloatArray:
        skip, before = self.needs.frameskip, self.needs.history - 1
        moments = [self._observed(query.past(skip * back)) for back in range(before, -1, -1)]
        past = {key: torch.stack([each[key] for each in moments], 1) for key in moments[0]}
        actions = query.actions
        if before:
            played = query.past_actions[:, None, -skip * before :]
            actions = np.concatenate([played.repeat(actions.shape[1], axis=1), actions], axis=2)
        steps = self._tensor(self._actions(actions)).unflatten(2, (-1, skip)).flatten(3)
        goal = self._observed(query.goal)
        costs = [
            [self.costs(_at(past, row), part, _at(goal, [row])) for part in own.split(CHUNK)]
            for row, own in enumerate(steps)
        ]
        return _for_every_task(costs, tasks)

    def score_true_futures(self, query: Query, futures: Moment, tasks: Tasks) -> FloatArray:
        seen, goal = self._observed(futures), self._observed(query.goal)
        parts = [slice(start, start + CHUNK) for start in range(0, query.actions.shape[1], CHUNK)]
        costs = [
            [self.distances(_at(seen, (row, part)), _at(goal, [row])) for part in parts]
            for row in range(len(query))
        ]
        return _for_every_task(costs, tasks)

    def _observed(self, moment: Moment) -> Observation:
        pixels = self._tensor(moment.frames(self._size, "bilinear")) / 255
        pixels = (pixels - self._tensor(self.pixel_mean)) / self._tensor(self.pixel_deviation)
        observation = {"pixels": pixels.movedim(-1, -3).contiguous()}
        if self._proprio:
            agent = np.concatenate([moment.agent_position, moment.agent_velocity], axis=-1)
            observation["proprio"] = self._tensor(self._proprio(agent))
        return observation

    def _tensor(self, values: ArrayLike) -> Tensor:
        return torch.as_tensor(np.asarray(values), device=self._device).float()


def made(model: Any, device: str) -> Any:
    """The model itself, or what a SPEC's factory returns."""
    return build(Reference.of(model), device) if isinstance(model, str) else model


def _at(observation: Observation, index: Any) -> Observation:
    return {key: values[index] for key, values in observation.items()}


def _for_every_task(costs: list[list[Tensor]], tasks: Tasks) -> FloatArray:
    joined = torch.stack([torch.cat(parts) for parts in costs]).double().numpy(force=True)
    return joined[:, None].repeat(len(tasks), axis=1)
