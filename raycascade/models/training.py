"""Fitting: principal components, latent predictors, ridge calibrators and small regressors.

Each function is a pure function of its arguments on one kind of hardware.
"""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from raycascade.arrays import Arrays, FloatArray
from raycascade.devices.batches import use_one_thread
from raycascade.errors import RaycascadeError
from raycascade.models.dense import Dense, standardisation
from raycascade.models.predictor import ResidualNetwork, load_network, mlp
from raycascade.models.recipes import MediumRecipe, Recipe, RouterRecipe, TransformerRecipe


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Seed torch, and afterwards put its CPU generator back as it was."""
    use_one_thread()
    # Weight decay drives unused weights into denormals, on which some CPUs are very slow.
    torch.set_flush_denormal(True)
    try:
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(seed)
            yield
    finally:
        torch.set_flush_denormal(False)


def require_finite(loss: float, epoch: int) -> None:
    if not math.isfinite(loss):
        raise RaycascadeError(f"Training diverged in epoch {epoch + 1}: lower learning_rate.")


def as_tensor(array: FloatArray, device: str) -> Tensor:
    return torch.tensor(array, dtype=torch.float32, device=device)


def fit_pca(rows: FloatArray, components: int, *, whiten: bool, device: str) -> Dense:
    """The leading principal components of (rows, columns), by seeded subspace iteration."""
    use_one_thread()
    centred = as_tensor(rows, device)
    centre = centred.mean(0)
    centred -= centre
    width = min(2 * components + 8, *rows.shape)
    basis = as_tensor(np.random.default_rng(0).standard_normal((rows.shape[1], width)), device)
    for _ in range(8):
        basis = torch.linalg.qr(centred.T @ torch.linalg.qr(centred @ basis).Q).Q
    _, singular, rotation = torch.linalg.svd(centred @ basis, full_matrices=False)
    weight = basis @ rotation[:components].T
    if whiten:
        if (rank := int((singular > 1e-5 * singular[0]).sum())) < components:
            raise RaycascadeError(
                f"The training frames span {rank} dimensions, fewer than the {components} "
                "principal components asked for. Use more training states."
            )
        weight *= math.sqrt(len(rows)) / singular[:components]
    layer = weight.cpu().numpy(), np.zeros(weight.shape[1], np.float32)
    return Dense(centre.cpu().numpy(), (layer,))


def adamw(network: nn.Module, recipe: Recipe | TransformerRecipe) -> torch.optim.AdamW:
    return torch.optim.AdamW(
        network.parameters(), recipe.learning_rate, weight_decay=recipe.weight_decay, fused=True
    )


def epochs(
    network: nn.Module,
    optimiser: torch.optim.Optimizer,
    data: list[Tensor],
    recipe: Recipe,
    clip: float | None = None,
    loss: Callable[[Tensor, Tensor], Tensor] = nn.functional.mse_loss,
    after_step: Callable[[], None] = lambda: None,
) -> Iterator[int]:
    """Fit network(*data[:-1]) to data[-1], yielding after each epoch."""
    for epoch in range(recipe.epochs):
        for batch in torch.randperm(len(data[0])).to(data[0].device).split(recipe.batch_size):
            *inputs, target = (part.index_select(0, batch) for part in data)
            error = loss(network(*inputs), target)
            optimiser.zero_grad()
            error.backward()
            if clip:
                nn.utils.clip_grad_norm_(network.parameters(), clip)
            optimiser.step()
            after_step()
        require_finite(error.item(), epoch)
        yield epoch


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
        optimiser = adamw(network, recipe)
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
def fit_calibrator(weights: Arrays, bank: Arrays, alpha: float, *, device: str) -> Arrays:
    """Ridge regression from the network's prediction and the action to the consequence."""
    use_one_thread()
    network = load_network(weights, device)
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


def fit_regressor(
    inputs: FloatArray, targets: FloatArray, recipe: RouterRecipe, seed: int, *, device: str
) -> Dense:
    """A ReLU network from (rows, inputs) to (rows, outputs), trained on standardised values."""
    centre, scale = standardisation(inputs)
    target_centre, target_scale = standardisation(targets)
    data = [
        as_tensor((inputs - centre) / scale, device),
        as_tensor((targets - target_centre) / target_scale, device),
    ]
    with seeded(seed):
        network = mlp([inputs.shape[1], *recipe.hidden, targets.shape[1]], nn.ReLU).to(device)
        optimiser = torch.optim.Adam(
            network.parameters(), recipe.learning_rate, weight_decay=recipe.weight_decay, fused=True
        )
        for _ in epochs(network, optimiser, data, recipe):
            pass
    return as_dense(network, inputs, (centre, scale), (target_centre, target_scale))


def as_dense(
    network: nn.Sequential,
    inputs: FloatArray,
    of_inputs: tuple[Any, Any],
    of_targets: tuple[Any, Any],
) -> Dense:
    """A trained network, with each side's (centre, scale) folded into its outer layers."""
    (centre, scale), (target_centre, target_scale) = of_inputs, of_targets
    layers = [
        (layer.weight.numpy(force=True).T, layer.bias.numpy(force=True))
        for layer in network
        if isinstance(layer, nn.Linear)
    ]
    # An input that never varied taught nothing, and must not count when it does.
    varied = (inputs != inputs[0]).any(axis=0)
    layers[0] = layers[0][0] / scale[:, None] * varied[:, None], layers[0][1]
    layers[-1] = layers[-1][0] * target_scale, layers[-1][1] * target_scale + target_centre
    # Products with all but vanished weights would be denormal too, and distort the timings.
    return Dense(centre, tuple((weight * (abs(weight) > 1e-20), bias) for weight, bias in layers))
