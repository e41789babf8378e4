"""From a bank's rows to everything that the models and routers say about them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from raycascade.arrays import Arrays
from raycascade.banks.shards import PHYSICAL_COLUMNS
from raycascade.models.dense import Dense
from raycascade.routing.routers import Routers, router_outputs
from raycascade.sims.contract import World

if TYPE_CHECKING:
    from raycascade.models.predictor import Predictor

MODELS = ("medium", "full")


def derived_columns(world: World, rows: Arrays) -> Arrays:
    return {
        "action_inputs": world.action_inputs(rows["state"], rows["actions"]).astype(np.float32),
        "consequences": world.consequences(rows["state"], rows["outcomes"]),
    }


def describe(world: World, pca: Dense, rows: Arrays) -> Arrays:
    """A bank's rows with its features reduced to latents, and what predictors take and give."""
    described = {name: rows[name] for name in PHYSICAL_COLUMNS} | derived_columns(world, rows)
    for column, latents in {"features": "latents", "future_features": "future_latents"}.items():
        if column in rows:
            described[latents] = pca(rows[column].reshape(*rows[column].shape[:-2], -1))
    return described


@dataclass(frozen=True)
class Checkpoint:
    weights: Arrays
    calibrator: Arrays

    def load(self, device: str) -> "Predictor":
        from raycascade.models.predictor import Predictor  # Reading results needs no torch.

        return Predictor(self.weights, self.calibrator, device)


Pair = Mapping[str, Checkpoint]


class Predictors:
    def __init__(self, pairs: Sequence[Pair], device: str) -> None:
        self._loaded = {model: [pair[model].load(device) for pair in pairs] for model in MODELS}

    def __call__(self, described: Arrays) -> Arrays:
        """Each model's predicted consequences: (states, pairs, candidates, dim)."""
        inputs = described["latents"], described["action_inputs"]
        return {
            model: np.stack([predictor.predict(*inputs) for predictor in predictors], axis=1)
            for model, predictors in self._loaded.items()
        }


class Scorer:
    """What a predictor actor does with a shard."""

    def __init__(
        self,
        world: World,
        pca: Dense,
        pairs: Sequence[Pair],
        routers: Sequence[Routers],
        device: str,
    ) -> None:
        self._world, self._tasks, self._pca, self._routers = world, world.tasks(), pca, routers
        self._predictors = Predictors(pairs, device)

    def __call__(self, rows: Arrays) -> Arrays:
        current = {name: rows[name] for name in (*PHYSICAL_COLUMNS, "features")}
        scores = describe(self._world, self._pca, current)
        scores |= self._predictors(scores)
        return scores | router_outputs(self._tasks, self._routers, scores)
