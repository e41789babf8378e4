"""Fitting routers, on states that the predictors were not trained on."""

from raycascade.arrays import Arrays, FloatArray, take
from raycascade.sims.contract import Tasks
from raycascade.stats.regret import regret
from raycascade.stats.standardising import standardisation
from raycascade.studies.cascade.predictors.recipes import RouterRecipe
from raycascade.studies.cascade.routing.blind import blind_inputs
from raycascade.studies.cascade.routing.ledger import predicted_losses, true_losses
from raycascade.studies.cascade.routing.routers import (
    THRESHOLDED,
    Visible,
    image_rows,
    router_inputs,
)
from raycascade.training.dense import Dense
from raycascade.training.regression import as_rows, fit_pca, fit_regressor


def fit_image_pca(tasks: Tasks, scores: Arrays, general: bool, *, device: str) -> Arrays:
    """Standardise and compress, to give the control as many inputs as the prediction router."""
    rows = image_rows(scores["latents"], scores["action_inputs"])
    first = take(scores, slice(1))

    def input_size(kind: str) -> int:
        return router_inputs(kind, tasks.at(first), Visible.of(first, 0), None, general).shape[-1]

    size = input_size("task_prediction") - input_size("task_only")
    centre, scale = standardisation(rows)
    pca = fit_pca((rows - centre) / scale, size, whiten=False, device=device)
    weight, bias = pca.layers[0]
    return Dense(centre, ((weight / scale[:, None], bias),)).to_arrays()


def fit_router(
    kind: str,
    tasks: Tasks,
    scores: Arrays,
    pair: int,
    image_pca: Dense | None,
    recipe: RouterRecipe,
    seed: int,
    general: bool,
    *,
    device: str,
) -> Arrays:
    inputs = router_inputs(kind, tasks.at(scores), Visible.of(scores, pair), image_pca, general)
    losses = true_losses(tasks, scores)
    targets: FloatArray
    if kind in THRESHOLDED:
        medium_regret = regret(predicted_losses(tasks, scores, "medium")[:, pair], losses)
        full_regret = regret(predicted_losses(tasks, scores, "full")[:, pair], losses)
        targets = (medium_regret - full_regret)[..., None]
    else:
        targets = losses
    return fit_regressor(as_rows(inputs), as_rows(targets), recipe, seed, device=device).to_arrays()


def fit_actions_only(rows: Arrays, tasks: Tasks, recipe: RouterRecipe, *, device: str) -> Arrays:
    losses = true_losses(tasks, rows)
    centred = (losses - losses.mean(axis=2, keepdims=True)).swapaxes(1, 2)
    inputs = blind_inputs(tasks, rows)
    return fit_regressor(as_rows(inputs), as_rows(centred), recipe, 0, device=device).to_arrays()
