"""Training the paper's latent predictors, and the read-outs of any predicted view."""

import math

import numpy as np
import torch
from torch import Tensor, nn

from raycascade.arrays import Arrays, FloatArray
from raycascade.devices.batches import use_one_thread
from raycascade.studies.cascade.predictors.network import Network
from raycascade.studies.cascade.predictors.recipes import (
    MediumRecipe,
)
from raycascade.studies.cascade.predictors.residual import ResidualNetwork
from raycascade.training.dense import standardisation
from raycascade.training.loop import adamw, as_tensor, epochs, seeded


def _rows(bank: Arrays, targets: FloatArray, device: str) -> list[Tensor]:
    """One row per state and candidate: latent, action and target."""
    actions = bank["action_inputs"]
    latents = np.repeat(bank["latents"][:, None], actions.shape[1], axis=1)
    return [as_tensor(part, device).flatten(0, 1) for part in (latents, actions, targets)]


def train_predictor(
    train: Arrays, selection: Arrays, recipe: MediumRecipe, seed: int, *, device: str
) -> Arrays:
    """The weights of the epoch with the lowest error on `selection`."""
    data, (*held_inputs, held_target) = (
        _rows(bank, bank["future_latents"] - bank["latents"][:, None], device)
        for bank in (train, selection)
    )
    with seeded(seed):
        network = ResidualNetwork(data[0].shape[1], data[1].shape[1], recipe.hidden)
        network.action_mean, network.action_deviation = (
            torch.tensor(part) for part in standardisation(data[1].cpu().numpy())
        )
        network.to(device)
        optimiser = adamw(network, recipe.learning_rate, recipe.weight_decay)
        best: Arrays = {}
        best_error, best_epoch = math.inf, 0
        for epoch in epochs(network, optimiser, data, recipe, recipe.gradient_clip):
            with torch.no_grad():
                error = nn.functional.mse_loss(network(*held_inputs), held_target).item()
            if not best or error < best_error:
                best_error, best_epoch, best = error, epoch, network.to_arrays()
            elif epoch - best_epoch >= recipe.patience:
                break
    return best


@torch.no_grad()
def fit_calibrator(
    kind: type[Network], weights: Arrays, bank: Arrays, alpha: float, *, device: str
) -> Arrays:
    """Ridge regression from the network's prediction and the action to the consequence."""
    use_one_thread()
    network = kind.from_arrays(weights).to(device).eval()
    parts = (as_tensor(bank[name], device).split(256) for name in (network.reads, "action_inputs"))
    predicted = [network.calibrator_inputs(*part).cpu() for part in zip(*parts, strict=True)]
    inputs = torch.cat(predicted).flatten(0, 1).double()
    targets = as_tensor(bank["consequences"], "cpu").flatten(0, 1).double()
    centred = inputs - inputs.mean(0)
    # The same solution, through the smaller of two matrices.
    penalty = alpha * torch.eye(min(centred.shape), dtype=torch.float64)
    if len(centred) < centred.shape[1]:
        duals = torch.linalg.solve(centred @ centred.T + penalty, targets - targets.mean(0))
        weight = centred.T @ duals
    else:
        weight = torch.linalg.solve(centred.T @ centred + penalty, centred.T @ targets)
    bias = targets.mean(0) - inputs.mean(0) @ weight
    return {"weight": weight.T.float().contiguous().numpy(), "bias": bias.float().numpy()}
