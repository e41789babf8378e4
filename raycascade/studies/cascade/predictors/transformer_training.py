"""Training a Transformer, one epoch at a time."""

from functools import partial

import numpy as np
import torch
from torch import Tensor, nn

from raycascade.arrays import Arrays, FloatArray, prefixed
from raycascade.devices.hardware import Precision
from raycascade.records import derive_seed
from raycascade.studies.cascade.predictors.latent_training import fit_calibrator
from raycascade.studies.cascade.predictors.recipes import TransformerRecipe
from raycascade.studies.cascade.predictors.transformer import TokenTransformer
from raycascade.training.loop import adamw, seeded
from raycascade.training.resumable import computing_in, epochs_done, latest_weights, next_epoch

COLUMNS = ("features", "action_inputs", "future_features")
_STATISTICS_STATES = 1000


def residual_loss(predicted: Tensor, true: Tensor, recipe: TransformerRecipe) -> Tensor:
    """Squared error, plus a cross-entropy that matches each action to its own future in a state.

    Both are (states, candidates, ...). A logit is minus the mean squared distance over temperature.
    """
    predicted, true = predicted.flatten(2).float(), true.flatten(2)
    norms = predicted.square().sum(-1)[:, :, None] + true.square().sum(-1)[:, None]
    distances = (norms - 2 * predicted @ true.transpose(1, 2)) / true.shape[-1]
    matches = (-distances / recipe.temperature).log_softmax(-1)
    own = distances - recipe.contrastive_weight * matches
    return own.diagonal(dim1=1, dim2=2).mean()


def _scale(values: FloatArray) -> FloatArray:
    """The root mean square, or one if that is zero, as an array of one number."""
    root_mean_square = np.mean(np.square(values), dtype=np.float64) ** 0.5
    return np.full(1, root_mean_square or 1, np.float32)


def _untrained(train: Arrays, recipe: TransformerRecipe) -> Arrays:
    features, actions, future = (train[name][:_STATISTICS_STATES] for name in COLUMNS)
    network = TokenTransformer(
        features.shape[1:], actions.shape[-1], recipe.width, recipe.heads, recipe.layers
    )
    nn.init.zeros_(network.head.weight)
    centre = features.mean(axis=0, dtype=np.float64)
    return network.to_arrays() | {
        "centre": centre.astype(np.float32),
        "scale": _scale(features - centre),
        "change_scale": _scale(future - features[:, None]),
    }


def train_epoch(
    train: Arrays,
    selection: Arrays,
    recipe: TransformerRecipe,
    seed: int,
    precision: Precision,
    progress: Arrays | None,
    *,
    device: str,
) -> Arrays:
    """See `next_epoch`."""

    def loss_on(bank: Arrays, rows: np.ndarray) -> Tensor:
        features, actions, future = (torch.tensor(bank[c][rows], device=device) for c in COLUMNS)
        with computing_in(precision, device):
            predicted = network(features, actions)
        return residual_loss(predicted, (future - features[:, None]) / network.change_scale, recipe)

    with seeded(derive_seed(seed, epochs_done(progress))):
        weights = latest_weights(progress) if progress else _untrained(train, recipe)
        network = TokenTransformer.from_arrays(weights, recipe.dropout).to(device)
        optimiser = adamw(network, recipe.learning_rate, recipe.weight_decay)
        return next_epoch(
            network,
            optimiser,
            progress,
            (partial(loss_on, train), len(train["features"])),
            (partial(loss_on, selection), len(selection["features"])),
            epochs=recipe.epochs,
            batch_size=recipe.batch_size,
            clip=recipe.gradient_clip,
        )


def fit_unchanged(weights: Arrays, bank: Arrays, alpha: float, *, device: str) -> Arrays:
    """A control: the same read-out, behind a network which predicts that no token changes.

    A read-out sees the current tokens, so it may do well without any help from the network.
    """
    action_size = bank["action_inputs"].shape[-1]
    smallest = TokenTransformer(weights["centre"].shape, action_size, width=1, heads=1, layers=0)
    zeroed = {name: np.zeros_like(array) for name, array in smallest.to_arrays().items()}
    control = zeroed | {"centre": weights["centre"], "scale": weights["scale"]}
    calibrator = fit_calibrator(TokenTransformer, control, bank, alpha, device=device)
    return prefixed("weights.", control) | prefixed("calibrator.", calibrator)
