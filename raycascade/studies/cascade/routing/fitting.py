"""Fitting routers, on states that the predictors were not trained on."""

from raycascade.arrays import Arrays, take
from raycascade.sims.contract import Tasks
from raycascade.stats.regret import regret
from raycascade.studies.cascade.predictors.recipes import RouterRecipe
from raycascade.studies.cascade.routing.blind import blind_inputs
from raycascade.studies.cascade.routing.ledger import predicted_losses, true_losses
from raycascade.studies.cascade.routing.routers import (
    THRESHOLDED,
    Visible,
    image_rows,
    router_inputs,
)
from raycascade.training.dense import Dense, standardisation
from raycascade.training.regression import fit_pca, fit_regressor


def fit_image_pca(tasks: Tasks, scores: Arrays, general: bool, *, device: str) -> Arrays:
    """Standardise and compress, to give the control as many inputs as the prediction router."""
    rows = image_rows(scores["latents"], scores["action_inputs"])
    first = take(scores, slice(1))
    task, seen = (
        router_inputs(kind, tasks.at(first), Visible.of(first, 0), None, general).shape[-1]
        for kind in ("task_only", "task_prediction")
    )
    size = seen - task
    centre, scale = standardisation(rows)
    ((weight, bias),) = fit_pca((rows - centre) / scale, size, whiten=False, device=device).layers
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
    targets = true_losses(tasks, scores)
    if kind in THRESHOLDED:
        medium, full = (
            regret(predicted_losses(tasks, scores, model)[:, pair], targets)
            for model in ("medium", "full")
        )
        targets = (medium - full)[..., None]
    inputs, targets = (array.reshape(-1, array.shape[-1]) for array in (inputs, targets))
    return fit_regressor(inputs, targets, recipe, seed, device=device).to_arrays()


def fit_actions_only(rows: Arrays, tasks: Tasks, recipe: RouterRecipe, *, device: str) -> Arrays:
    losses = true_losses(tasks, rows)
    centred = (losses - losses.mean(axis=2, keepdims=True)).swapaxes(1, 2)
    inputs, targets = (x.reshape(-1, x.shape[-1]) for x in (blind_inputs(tasks, rows), centred))
    return fit_regressor(inputs, targets, recipe, 0, device=device).to_arrays()
