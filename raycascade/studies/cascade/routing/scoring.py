"""From a bank's rows to everything that the models and routers say about them."""

from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from raycascade.arrays import Arrays
from raycascade.banks.shards import FEATURE_COLUMNS, physical
from raycascade.models.observations import NOW, Observations, Reading
from raycascade.sims.contract import Tasks
from raycascade.sims.world import World, regime_of
from raycascade.studies.cascade.predictors.compiled import Predictor, load_predictor, thumbnails
from raycascade.studies.cascade.routing.blind import blind_losses
from raycascade.studies.cascade.routing.routers import Routers, router_outputs
from raycascade.training.dense import Dense

MODELS = ("medium", "full")
UNCHANGED, ACTIONS_ONLY = "unchanged", "actions_only"


def derived_columns(world: World, rows: Arrays) -> Arrays:
    regime = np.array(list(regime_of(world).values()), np.float32)
    return {
        **({"regime": np.tile(regime, (len(rows["seed"]), 1))} if regime.size else {}),
        "action_inputs": world.action_inputs(rows["state"], rows["actions"]).astype(np.float32),
        "consequences": world.consequences(rows["state"], rows["outcomes"]),
    }


def describe(world: World, pca: Dense, rows: Arrays, reads: Container[str]) -> Arrays:
    """A bank's rows with what predictors take and give: latents, and whatever else one `reads`."""
    described = physical(rows) | derived_columns(world, rows)
    for column, latents in {"features": "latents", "future_features": "future_latents"}.items():
        if column in rows:
            described[latents] = pca(rows[column].reshape(*rows[column].shape[:-2], -1))
    if "features" in reads:
        described |= {name: rows[name] for name in FEATURE_COLUMNS if name in rows}
    if "thumbnails" in reads and "features" in rows:
        described["thumbnails"] = thumbnails(Observations(world, rows).get(Reading(NOW, "views")))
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
        actions_only: Dense | None = None,
    ) -> None:
        self._actions_only = actions_only
        self._tasks, self._pca, self._routers = tasks, pca, routers
        self._controls = {name: control.load(device) for name, control in controls.items()}
        self._predictors = {model: [pair[model].load(device) for pair in pairs] for model in MODELS}

    def __call__(self, world: World, rows: Arrays) -> Arrays:
        """Adds each model's predicted consequences, as (states, pairs, candidates, dim)."""
        current = physical(rows) | {"features": rows["features"]}
        reads = {each[0].reads for each in self._predictors.values()}
        views = describe(world, self._pca, current, reads)
        scores = {name: views[name] for name in views if name not in ("features", "thumbnails")}
        actions = scores["action_inputs"]
        for model, predictors in self._predictors.items():
            predicted = [each.predict(views[each.reads], actions) for each in predictors]
            scores[model] = np.stack(predicted, axis=1)
        for name, control in self._controls.items():
            scores[name] = control.predict(views[control.reads], actions)
        if self._actions_only:
            scores[ACTIONS_ONLY] = blind_losses(self._actions_only, self._tasks, scores)
        if self._routers:
            scores |= router_outputs(self._tasks, self._routers, scores)
        return scores
