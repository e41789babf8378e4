"""Principal components, ridge regressions and small networks, each fitted into a `Dense`."""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from raycascade.arrays import FloatArray
from raycascade.devices.batches import use_one_thread
from raycascade.errors import RaycascadeError
from raycascade.stats.standardising import standardisation
from raycascade.training.dense import Dense
from raycascade.training.loop import adamw, as_tensor, epochs, seeded
from raycascade.training.network import mlp
from raycascade.training.recipes import Recipe


def as_rows(array: FloatArray) -> FloatArray:
    """(..., columns) -> (rows, columns)."""
    return array.reshape(-1, array.shape[-1])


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
        rank = int((singular > 1e-5 * singular[0]).sum())
        if rank < components:
            raise RaycascadeError(
                f"The training frames span {rank} dimensions, fewer than the {components} "
                "principal components asked for. Use more training states."
            )
        weight *= math.sqrt(len(rows)) / singular[:components]
    layer = weight.cpu().numpy(), np.zeros(weight.shape[1], np.float32)
    return Dense(centre.cpu().numpy(), (layer,))


def fit_regressor(
    inputs: FloatArray, targets: FloatArray, recipe: Recipe, seed: int, *, device: str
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
    centre, scale = of_inputs
    target_centre, target_scale = of_targets
    layers = [
        (layer.weight.numpy(force=True).T, layer.bias.numpy(force=True))
        for layer in network
        if isinstance(layer, nn.Linear)
    ]
    # An input that never varied taught nothing, and must not count when it does.
    varied = (inputs != inputs[0]).any(axis=0)
    first_weight, first_bias = layers[0]
    layers[0] = first_weight / scale[:, None] * varied[:, None], first_bias
    last_weight, last_bias = layers[-1]
    layers[-1] = last_weight * target_scale, last_bias * target_scale + target_centre
    # Products with all but vanished weights would be denormal too, and distort the timings.
    return Dense(centre, tuple((weight * (abs(weight) > 1e-20), bias) for weight, bias in layers))


def _distance(predicted: Tensor, true: Tensor) -> Tensor:
    """Unlike the squared error, this is not led by the few pushes that are chaotic."""
    return (predicted.view_as(true) - true).norm(dim=-1).mean()


def fit_by_distance(
    inputs: FloatArray,
    targets: FloatArray,
    recipe: Recipe,
    seed: int,
    device: str,
    emphasis: FloatArray | float = 1,
) -> Dense:
    """A GELU network from (rows, inputs) to (rows, ..., dim), with one cycle of its learning rate.

    Inputs are standardised, and then multiplied by their `emphasis`.
    """
    centre, scale = standardisation(inputs)
    scale = scale / emphasis
    unit = float(targets.std()) or 1.0
    data = [as_tensor((inputs - centre) / scale, device), as_tensor(targets / unit, device)]
    with seeded(seed):
        network = mlp([inputs.shape[1], *recipe.hidden, targets[0].size], nn.GELU).to(device)
        optimiser = adamw(network, recipe.learning_rate, recipe.weight_decay)
        steps = recipe.epochs * math.ceil(len(inputs) / recipe.batch_size)
        cycle = torch.optim.lr_scheduler.OneCycleLR(
            optimiser, recipe.learning_rate, max(steps, 20), pct_start=0.1
        )
        for _ in epochs(network, optimiser, data, recipe, loss=_distance, after_step=cycle.step):
            pass
    return as_dense(network, inputs, (centre, scale), (0, unit))


def _solve_penalised(gram: Tensor, right_side: Tensor, alpha: float) -> Tensor:
    """(gram + alpha I)⁻¹ right_side, worked out in float64."""
    penalised = gram.double()
    penalised.diagonal().add_(alpha)
    return torch.cholesky_solve(right_side.double(), torch.linalg.cholesky(penalised)).float()


def fit_ridge(inputs: FloatArray, targets: FloatArray, alpha: float, device: str) -> Dense:
    with seeded(0):
        centre, _ = standardisation(inputs)
        mean, _ = standardisation(targets)
        x, y = as_tensor(inputs - centre, device), as_tensor(targets - mean, device)
        # The same solution, through the smaller of two matrices.
        if len(x) < x.shape[1]:
            weight = x.T @ _solve_penalised(x @ x.T, y, alpha)
        else:
            weight = _solve_penalised(x.T @ x, x.T @ y, alpha)
    return Dense(centre, ((weight.numpy(force=True), mean),))
