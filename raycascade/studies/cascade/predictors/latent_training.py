"""Training the paper's latent predictors, and the read-outs of any predicted view."""

import math

import numpy as np
import torch
from torch import Tensor, nn

from raycascade.arrays import Arrays
from raycascade.devices.batches import use_one_thread
from raycascade.stats.standardising import standardisation
from raycascade.studies.cascade.predictors.network import Network
from raycascade.studies.cascade.predictors.recipes import MediumRecipe
from raycascade.studies.cascade.predictors.residual import ResidualNetwork
from raycascade.training.loop import adamw, as_tensor, epochs, seeded


def _rows(bank: Arrays, device: str) -> list[Tensor]:
    """One row per state and candidate: latent, action and the latent's change."""
    actions = bank["action_inputs"]
    changes = bank["future_latents"] - bank["latents"][:, None]
    latents = np.repeat(bank["latents"][:, None], actions.shape[1], axis=1)
    return [as_tensor(part, device).flatten(0, 1) for part in (latents, actions, changes)]


def train_predictor(
    train: Arrays, selection: Arrays, recipe: MediumRecipe, seed: int, *, device: str
) -> Arrays:
    """The weights of the epoch with the lowest error on `selection`."""
    data = _rows(train, device)
    latents, actions, _ = data
    held_latents, held_actions, held_changes = _rows(selection, device)
    with seeded(seed):
        network = ResidualNetwork(latents.shape[1], actions.shape[1], recipe.hidden)
        mean, deviation = standardisation(actions.cpu().numpy())
        network.action_mean = torch.tensor(mean)
        network.action_deviation = torch.tensor(deviation)
        network.to(device)
        optimiser = adamw(network, recipe.learning_rate, recipe.weight_decay)
        best: Arrays = {}
        best_error, best_epoch = math.inf, 0
        for epoch in epochs(network, optimiser, data, recipe, recipe.gradient_clip):
            with torch.no_grad():
                predicted = network(held_latents, held_actions)
                error = nn.functional.mse_loss(predicted, held_changes).item()
            if not best or error < best_error:
                best = network.to_arrays()
                best_error, best_epoch = error, epoch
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
    views = as_tensor(bank[network.reads], device).split(256)
    actions = as_tensor(bank["action_inputs"], device).split(256)
    batches = zip(views, actions, strict=True)
    predicted = [network.calibrator_inputs(*batch).cpu() for batch in batches]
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
