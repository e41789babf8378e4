"""What each trained artifact is made from, and so what its cache key holds."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache, partial
from itertools import product
from typing import Any

import numpy as np

from raycascade.arrays import Arrays
from raycascade.banks.bank import Bank
from raycascade.devices.hardware import Precision
from raycascade.engine.parcel import Parcel, call_opened
from raycascade.models import direct_training, training, transformer_training
from raycascade.models.recipes import (
    DirectRecipe,
    MediumRecipe,
    PoseRecipe,
    RouterRecipe,
    TransformerRecipe,
)
from raycascade.routing.fitting import fit_actions_only, fit_image_pca, fit_router
from raycascade.routing.scoring import ACTIONS_ONLY, MODELS, UNCHANGED
from raycascade.studies.config import Protocol
from raycascade.studies.fitted import Fitted
from raycascade.studies.fitter import Fit
from raycascade.studies.store import Artifact


@dataclass(frozen=True)
class BankRows:
    """The development banks as predictors read them, by their use."""

    identity: Callable[..., object]
    load: Callable[[str], Parcel]


class RouterRows:
    """The predictions for the router's states."""

    def __init__(self, fitted: Fitted, predictions: Artifact) -> None:
        self.fitted, self.general = fitted, fitted.protocol.has_general_input
        self.identity = (predictions, "general") if self.general else predictions
        self.load = cache(partial(fitted.store.arrays, predictions))


def _fit_latents(frames: Arrays, size: int, *, device: str) -> Arrays:
    rows = frames["features"][:, None]
    if "future_features" in frames:
        rows = np.concatenate([rows, frames["future_features"]], axis=1)
    rows = rows.reshape(rows.shape[0] * rows.shape[1], -1)
    return training.fit_pca(rows, size, whiten=True, device=device).to_arrays()


def pca(bank: Bank, size: int) -> Fit:
    return Fit((bank.content_digest, size), lambda: partial(_fit_latents, bank.read(), size))


def predictors(
    protocol: Protocol, rows: BankRows, precision: Callable[[], Precision]
) -> dict[str, Fit]:
    """`precision` may need a cluster, so only Transformers ask for it."""

    def fit(train: Any, uses: tuple[str, ...], *settings: object, **more: Any) -> Fit:
        return Fit(
            (rows.identity(*uses), *settings[:2]),
            lambda: partial(call_opened, train, *map(rows.load, uses), *settings),
            **more,
        )

    def job(model: str, seed: int) -> Fit:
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
        return fit(training.train_predictor, with_selection, recipe, seed)

    longest_first = product(reversed(MODELS), protocol.pairs)
    fits = {f"{model}-{seed}": job(model, seed) for model, seed in longest_first}
    if protocol.has(DirectRecipe, PoseRecipe):
        tasks, blind = protocol.task_set, RouterRecipe(hidden=(256, 256), epochs=40)
        fits[ACTIONS_ONLY] = Fit(
            (rows.identity("training"), tasks.identity, blind),
            lambda: partial(call_opened, fit_actions_only, rows.load("training"), tasks, blind),
        )
    return fits


def calibrators(fitted: Fitted, trained: Mapping[str, Artifact], rows: BankRows) -> dict[str, Fit]:
    protocol, alpha = fitted.protocol, fitted.protocol.ridge_alpha

    def job(name: str, fit: Callable[..., Arrays] = training.fit_calibrator) -> Fit:
        return Fit(
            (trained[name], rows.identity("calibration"), alpha),
            lambda: partial(call_opened, fit, fitted.arrays(name), rows.load("calibration"), alpha),
        )

    recipes = {name: getattr(protocol, name.partition("-")[0], None) for name in trained}
    of_views = [n for n in recipes if isinstance(recipes[n], MediumRecipe | TransformerRecipe)]
    fits = {f"calibrator-{name}": job(name) for name in of_views}
    if protocol.predictor == "transformer":
        fits[UNCHANGED] = job(min(trained), transformer_training.fit_unchanged)
    return fits


def image_pca(rows: RouterRows) -> Fit:
    tasks = rows.fitted.protocol.task_set
    return Fit(rows.identity, lambda: partial(fit_image_pca, tasks, rows.load(), rows.general))


def routers(rows: RouterRows, compressor: Mapping[str, Artifact]) -> dict[str, Fit]:
    """`compressor` holds the image control's PCA, if the study has one."""
    protocol = rows.fitted.protocol
    tasks, recipe = protocol.task_set, protocol.router

    def job(kind: str, pair: int, seed: int) -> Fit:
        def prepare() -> Callable[..., Arrays]:
            data = tasks, rows.load(), pair, rows.fitted.image_pca()
            return partial(fit_router, kind, *data, recipe, seed, rows.general)

        return Fit((rows.identity, compressor, tasks.identity, recipe, seed), prepare)

    networks = product(protocol.networks, enumerate(protocol.pairs))
    return {f"{kind}-{seed}": job(kind, pair, seed) for kind, (pair, seed) in networks}
