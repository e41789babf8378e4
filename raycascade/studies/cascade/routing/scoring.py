"""From a bank's rows to everything that the models and routers say about them."""

from collections.abc import Container, Mapping, Sequence

import numpy as np

from raycascade.arrays import Arrays
from raycascade.banks.shards import FEATURE_COLUMNS, physical
from raycascade.models.observations import NOW, Observations, Reading
from raycascade.models.query import Query
from raycascade.sims.contract import Tasks
from raycascade.sims.world import World, regime_of
from raycascade.studies.cascade.predictors.checkpoints import Checkpoint, Pair
from raycascade.studies.cascade.predictors.predictor import Views, thumbnails
from raycascade.studies.cascade.routing.blind import blind_losses
from raycascade.studies.cascade.routing.routers import Routers, router_outputs
from raycascade.training.dense import Dense

MODELS = ("medium", "full")
UNCHANGED, ACTIONS_ONLY = "unchanged", "actions_only"


def derived_columns(world: World, rows: Arrays) -> Arrays:
    regime = np.array(list(regime_of(world).values()), np.float32)
    columns: Arrays = {}
    if regime.size:
        columns["regime"] = np.tile(regime, (len(rows["seed"]), 1))
    action_inputs = world.action_inputs(rows["state"], rows["actions"])
    columns["action_inputs"] = action_inputs.astype(np.float32)
    columns["consequences"] = world.consequences(rows["state"], rows["outcomes"])
    return columns


def describe(world: World, pca: Dense, rows: Arrays, reads: Container[str]) -> Arrays:
    """A bank's rows with what predictors take and give: latents, and whatever else one `reads`."""
    described = physical(rows) | derived_columns(world, rows)
    for column, latents in {"features": "latents", "future_features": "future_latents"}.items():
        if column in rows:
            described[latents] = pca(rows[column].reshape(*rows[column].shape[:-2], -1))
    if "features" in reads:
        described |= {name: rows[name] for name in FEATURE_COLUMNS if name in rows}
    if "thumbnails" in reads and "features" in rows:
        described["thumbnails"] = thumbnails(Observations(world, rows).view(Reading(NOW, "views")))
    return described


class Scorer:
    """What a predictor actor does with a shard. Before there are `routers`, it only predicts."""

    def __init__(
        self,
        tasks: Tasks,
        views: Views,
        pairs: Sequence[Pair],
        routers: Sequence[Routers],
        controls: Mapping[str, Checkpoint],
        device: str,
        actions_only: Dense | None = None,
    ) -> None:
        self._actions_only = actions_only
        self._tasks, self._views, self._routers = tasks, views, routers
        self._controls = {name: each.load(views, device) for name, each in controls.items()}
        self._predictors = {
            model: [pair[model].load(views, device) for pair in pairs] for model in MODELS
        }

    def __call__(self, world: World, rows: Arrays) -> Arrays:
        """Adds each model's predicted consequences, as (states, pairs, candidates, dim)."""
        query = Query(Observations(world, rows))
        scores = physical(rows) | derived_columns(world, rows)
        scores["latents"] = query.once(self._views.named["latents"])
        for model, predictors in self._predictors.items():
            scores[model] = np.stack([each.predict(query) for each in predictors], axis=1)
        for name, control in self._controls.items():
            scores[name] = control.predict(query)
        if self._actions_only:
            scores[ACTIONS_ONLY] = blind_losses(self._actions_only, self._tasks, scores)
        if self._routers:
            scores |= router_outputs(self._tasks, self._routers, scores)
        return scores
