"""Fitting routers, on states that the predictors were not trained on."""

from raycascade.arrays import Arrays
from raycascade.models.dense import Dense, standardisation
from raycascade.models.recipes import RouterRecipe
from raycascade.models.training import fit_pca, fit_regressor
from raycascade.routing.ledger import regret
from raycascade.routing.routers import (
    THRESHOLDED,
    Visible,
    image_rows,
    prediction_features,
    router_inputs,
)
from raycascade.sims.contract import Tasks


def fit_image_pca(tasks: Tasks, scores: Arrays, *, device: str) -> Arrays:
    """Standardise and compress, to give the control as many inputs as the prediction router."""
    rows = image_rows(scores["latents"], scores["action_inputs"])
    size = sum(block.shape[-1] for block in prediction_features(tasks, scores["medium"][:1, 0]))
    centre, scale = standardisation(rows)
    ((weight, bias),) = fit_pca((rows - centre) / scale, size, whiten=False, device=device).layers
    return Dense(centre, ((weight / scale[:, None], bias),)).to_arrays()


def fit_router(
    kind: str,
    tasks: Tasks,
    scores: Arrays,
    pair: int,
    image_pca: Dense,
    recipe: RouterRecipe,
    seed: int,
    *,
    device: str,
) -> Arrays:
    inputs = router_inputs(kind, tasks, Visible.of(scores, pair), image_pca)
    targets = tasks.losses(scores["consequences"])
    if kind in THRESHOLDED:
        medium, full = (
            regret(tasks.losses(scores[model][:, pair]), targets) for model in ("medium", "full")
        )
        targets = (medium - full)[..., None]
    inputs, targets = (array.reshape(-1, array.shape[-1]) for array in (inputs, targets))
    return fit_regressor(inputs, targets, recipe, seed, device=device).to_arrays()
