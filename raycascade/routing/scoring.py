"""From a bank's rows to everything that the models and routers say about them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from raycascade.arrays import Arrays
from raycascade.banks.shards import physical
from raycascade.models.compiled import Predictor, load_predictor
from raycascade.models.dense import Dense
from raycascade.routing.routers import Routers, router_outputs
from raycascade.sims.contract import Tasks
from raycascade.sims.world import World, regime_of

MODELS = ("medium", "full")
UNCHANGED = "unchanged"


def derived_columns(world: World, rows: Arrays) -> Arrays:
    regime = np.array(list(regime_of(world).values()), np.float32)
    return {
        **({"regime": np.tile(regime, (len(rows["seed"]), 1))} if regime.size else {}),
        "action_inputs": world.action_inputs(rows["state"], rows["actions"]).astype(np.float32),
        "consequences": world.consequences(rows["state"], rows["outcomes"]),
    }


def describe(world: World, pca: Dense, rows: Arrays) -> Arrays:
    """A bank's rows with its features reduced to latents, and what predictors take and give."""
    described = physical(rows) | derived_columns(world, rows)
    for column, latents in {"features": "latents", "future_features": "future_latents"}.items():
        if column in rows:
            described[latents] = pca(rows[column].reshape(*rows[column].shape[:-2], -1))
    return described


@dataclass(frozen=True)
class Checkpoint:
    weights: Arrays
    calibrator: Arrays

    def load(self, device: str) -> Predictor:
        return load_predictor(self.weights, self.calibrator, device)


Pair = Mapping[str, Checkpoint]


class Scorer:
    """What a predictor actor does with a shard. Before there are `routers`, it only predicts."""

    def __init__(
        self,
        tasks: Tasks,
        pca: Dense,
        pairs: Sequence[Pair],
        routers: Sequence[Routers],
        controls: Mapping[str, Checkpoint],
        device: str,
    ) -> None:
        self._tasks, self._pca, self._routers = tasks, pca, routers
        self._controls = {name: control.load(device) for name, control in controls.items()}
        self._predictors = {model: [pair[model].load(device) for pair in pairs] for model in MODELS}

    def __call__(self, world: World, rows: Arrays) -> Arrays:
        """Adds each model's predicted consequences, as (states, pairs, candidates, dim)."""
        current = physical(rows) | {"features": rows["features"]}
        scores = describe(world, self._pca, current)
        views, actions = current | scores, scores["action_inputs"]
        for model, predictors in self._predictors.items():
            predicted = [each.predict(views[each.reads], actions) for each in predictors]
            scores[model] = np.stack(predicted, axis=1)
        for name, control in self._controls.items():
            scores[name] = control.predict(views[control.reads], actions)
        if self._routers:
            scores |= router_outputs(self._tasks, self._routers, scores)
        return scores
