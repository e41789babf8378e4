"""What each trained artifact is made from, and so what its cache key holds."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache, partial
from itertools import product
from typing import Any

import numpy as np

from raycascade.arrays import Arrays
from raycascade.artifacts import Artifact
from raycascade.banks.bank import Bank
from raycascade.devices.hardware import Precision
from raycascade.engine.shared import Shared, call_with_values
from raycascade.runs.training_jobs import TrainingJob
from raycascade.studies.cascade.artifacts import CascadeArtifacts
from raycascade.studies.cascade.predictors import (
    direct_training,
    latent_training,
    transformer_training,
)
from raycascade.studies.cascade.predictors.recipes import (
    DirectRecipe,
    MediumRecipe,
    PoseRecipe,
    RouterRecipe,
    TransformerRecipe,
)
from raycascade.studies.cascade.protocol import CascadeProtocol
from raycascade.studies.cascade.routing.fitting import fit_actions_only, fit_image_pca, fit_router
from raycascade.studies.cascade.routing.scoring import ACTIONS_ONLY, MODELS, UNCHANGED
from raycascade.training.regression import fit_pca


@dataclass(frozen=True)
class BankRows:
    """The development banks as predictors read them, by their use."""

    identity: Callable[..., object]
    load: Callable[[str], Shared]


class RouterRows:
    """The predictions for the router's states."""

    def __init__(self, fitted: CascadeArtifacts, predictions: Artifact) -> None:
        self.fitted, self.general = fitted, fitted.protocol.has_general_input
        self.identity = (predictions, "general") if self.general else predictions
        self.load = cache(partial(fitted.store.arrays, predictions))


def _fit_latents(frames: Arrays, size: int, *, device: str) -> Arrays:
    rows = frames["features"][:, None]
    if "future_features" in frames:
        rows = np.concatenate([rows, frames["future_features"]], axis=1)
    rows = rows.reshape(rows.shape[0] * rows.shape[1], -1)
    return fit_pca(rows, size, whiten=True, device=device).to_arrays()


def pca(bank: Bank, size: int) -> TrainingJob:
    return TrainingJob(
        (bank.content_digest, size), lambda: partial(_fit_latents, bank.read(), size)
    )


def predictors(
    protocol: CascadeProtocol, rows: BankRows, precision: Callable[[], Precision]
) -> dict[str, TrainingJob]:
    """`precision` may need a cluster, so only Transformers ask for it."""

    def fit(train: Any, uses: tuple[str, ...], *settings: object, **more: Any) -> TrainingJob:
        return TrainingJob(
            (rows.identity(*uses), *settings[:2]),
            lambda: partial(call_with_values, train, *map(rows.load, uses), *settings),
            **more,
        )

    def job(model: str, seed: int) -> TrainingJob:
        with_selection = "training", "selection"
        match recipe := getattr(protocol, model):
            case DirectRecipe():
                return fit(direct_training.train_direct, ("training",), recipe, seed)
            case PoseRecipe():
                return fit(direct_training.train_pose, ("training", "physics"), recipe, seed)
            case TransformerRecipe():
                # The banks' digests already tell one precision from another.
                train, epochs = transformer_training.train_epoch, recipe.epochs
                return fit(train, with_selection, recipe, seed, precision(), epochs=epochs)
        return fit(latent_training.train_predictor, with_selection, recipe, seed)

    longest_first = product(reversed(MODELS), protocol.pairs)
    fits = {f"{model}-{seed}": job(model, seed) for model, seed in longest_first}
    if protocol.has(DirectRecipe, PoseRecipe):
        tasks, blind = protocol.task_set, RouterRecipe(hidden=(256, 256), epochs=40)
        fits[ACTIONS_ONLY] = TrainingJob(
            (rows.identity("training"), tasks.identity, blind),
            lambda: partial(
                call_with_values, fit_actions_only, rows.load("training"), tasks, blind
            ),
        )
    return fits


def calibrators(
    fitted: CascadeArtifacts, trained: Mapping[str, Artifact], rows: BankRows
) -> dict[str, TrainingJob]:
    protocol, alpha = fitted.protocol, fitted.protocol.ridge_alpha

    def job(name: str, fit: Callable[..., Arrays] = latent_training.fit_calibrator) -> TrainingJob:
        return TrainingJob(
            (trained[name], rows.identity("calibration"), alpha),
            lambda: partial(
                call_with_values, fit, fitted.arrays(name), rows.load("calibration"), alpha
            ),
        )

    recipes = {name: getattr(protocol, name.partition("-")[0], None) for name in trained}
    of_views = [n for n in recipes if isinstance(recipes[n], MediumRecipe | TransformerRecipe)]
    fits = {f"calibrator-{name}": job(name) for name in of_views}
    if protocol.has_transformers:
        fits[UNCHANGED] = job(min(trained), transformer_training.fit_unchanged)
    return fits


def image_pca(rows: RouterRows) -> TrainingJob:
    tasks = rows.fitted.protocol.task_set
    return TrainingJob(
        rows.identity, lambda: partial(fit_image_pca, tasks, rows.load(), rows.general)
    )


def routers(rows: RouterRows, compressor: Mapping[str, Artifact]) -> dict[str, TrainingJob]:
    """`compressor` holds the image control's PCA, if the study has one."""
    protocol = rows.fitted.protocol
    tasks, recipe = protocol.task_set, protocol.router

    def job(kind: str, pair: int, seed: int) -> TrainingJob:
        def prepare() -> Callable[..., Arrays]:
            data = tasks, rows.load(), pair, rows.fitted.image_pca()
            return partial(fit_router, kind, *data, recipe, seed, rows.general)

        return TrainingJob((rows.identity, compressor, tasks.identity, recipe, seed), prepare)

    networks = product(protocol.networks, enumerate(protocol.pairs))
    return {f"{kind}-{seed}": job(kind, pair, seed) for kind, (pair, seed) in networks}
