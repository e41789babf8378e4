"""What each trained artifact is made from, and so what its cache key holds."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache, partial
from itertools import product

import numpy as np

from raycascade.arrays import Arrays
from raycascade.artifacts import Artifact
from raycascade.banks.bank import Bank
from raycascade.devices.hardware import Precision
from raycascade.engine.shared import Shared, call_with_values
from raycascade.records import Record
from raycascade.runs.training_jobs import TrainingJob
from raycascade.sims.contract import Tasks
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
from raycascade.studies.cascade.predictors.residual import ResidualNetwork
from raycascade.studies.cascade.predictors.transformer import TokenTransformer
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

    def __init__(self, artifacts: CascadeArtifacts, predictions: Artifact) -> None:
        self.artifacts = artifacts
        self.general = artifacts.protocol.has_general_input
        self.identity = (predictions, "general") if self.general else predictions
        self.load = cache(partial(artifacts.store.arrays, predictions))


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
    longest_first = product(reversed(MODELS), protocol.pairs)
    jobs = {
        f"{model}-{seed}": _predictor(getattr(protocol, model), seed, rows, precision)
        for model, seed in longest_first
    }
    if protocol.has(DirectRecipe, PoseRecipe):
        jobs[ACTIONS_ONLY] = _actions_only(protocol.task_set, rows)
    return jobs


def _predictor(
    recipe: Record, seed: int, rows: BankRows, precision: Callable[[], Precision]
) -> TrainingJob:
    train: Callable[..., Arrays] = latent_training.train_predictor
    uses = ["training", "selection"]
    settings: list[object] = [recipe, seed]
    epochs = None
    match recipe:
        case DirectRecipe():
            train = direct_training.train_direct
            uses = ["training"]
        case PoseRecipe():
            train = direct_training.train_pose
            uses = ["training", "physics"]
        case TransformerRecipe():
            train = transformer_training.train_epoch
            epochs = recipe.epochs
            # It is no part of the key: the banks' digests tell one precision from another.
            settings.append(precision())

    def prepare() -> Callable[..., Arrays]:
        banks = [rows.load(use) for use in uses]
        return partial(call_with_values, train, *banks, *settings)

    return TrainingJob((rows.identity(*uses), recipe, seed), prepare, epochs)


def _actions_only(tasks: Tasks, rows: BankRows) -> TrainingJob:
    recipe = RouterRecipe(hidden=(256, 256), epochs=40)

    def prepare() -> Callable[..., Arrays]:
        return partial(call_with_values, fit_actions_only, rows.load("training"), tasks, recipe)

    return TrainingJob((rows.identity("training"), tasks.identity, recipe), prepare)


def calibrators(
    artifacts: CascadeArtifacts, trained: Mapping[str, Artifact], rows: BankRows
) -> dict[str, TrainingJob]:
    """For the predictors that give a view, and not yet its consequence."""
    protocol = artifacts.protocol
    alpha = protocol.ridge_alpha

    def job(name: str, fit: Callable[..., Arrays]) -> TrainingJob:
        def prepare() -> Callable[..., Arrays]:
            weights = artifacts.arrays(name)
            bank = rows.load("calibration")
            return partial(call_with_values, fit, weights, bank, alpha)

        return TrainingJob((trained[name], rows.identity("calibration"), alpha), prepare)

    network = TokenTransformer if protocol.has_transformers else ResidualNetwork
    calibrate = partial(latent_training.fit_calibrator, network)
    jobs = {
        f"calibrator-{model}-{seed}": job(f"{model}-{seed}", calibrate)
        for model, seed in product(reversed(MODELS), protocol.pairs)
        if isinstance(getattr(protocol, model), MediumRecipe | TransformerRecipe)
    }
    if protocol.has_transformers:
        jobs[UNCHANGED] = job(min(trained), transformer_training.fit_unchanged)
    return jobs


def image_pca(rows: RouterRows) -> TrainingJob:
    tasks = rows.artifacts.protocol.task_set
    return TrainingJob(
        rows.identity, lambda: partial(fit_image_pca, tasks, rows.load(), rows.general)
    )


def routers(rows: RouterRows, control_pca: Mapping[str, Artifact]) -> dict[str, TrainingJob]:
    """`control_pca` holds the image control's PCA, if the study has one."""
    protocol = rows.artifacts.protocol
    tasks, recipe = protocol.task_set, protocol.router

    def job(kind: str, pair: int, seed: int) -> TrainingJob:
        def prepare() -> Callable[..., Arrays]:
            scores = rows.load()
            pca = rows.artifacts.image_pca()
            return partial(fit_router, kind, tasks, scores, pair, pca, recipe, seed, rows.general)

        return TrainingJob((rows.identity, control_pca, tasks.identity, recipe, seed), prepare)

    networks = product(protocol.networks, enumerate(protocol.pairs))
    return {f"{kind}-{seed}": job(kind, pair, seed) for kind, (pair, seed) in networks}
