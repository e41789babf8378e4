"""Training predictors of consequences themselves. They need no future frame."""

import math

import numpy as np
import torch
from torch import Tensor, nn

from raycascade.arrays import Arrays, FloatArray, prefixed
from raycascade.models.dense import Dense, standardisation
from raycascade.models.predictor import mlp
from raycascade.models.recipes import DirectRecipe, PoseRecipe, Recipe
from raycascade.models.training import adamw, as_dense, as_tensor, epochs, seeded
from raycascade.sims.pusht.pose import geometry_for, poses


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
    scale, unit = scale / emphasis, float(targets.std()) or 1.0
    data = [as_tensor((inputs - centre) / scale, device), as_tensor(targets / unit, device)]
    with seeded(seed):
        network = mlp([inputs.shape[1], *recipe.hidden, targets[0].size], nn.GELU).to(device)
        optimiser = adamw(network, recipe)
        steps = recipe.epochs * math.ceil(len(inputs) / recipe.batch_size)
        cycle = torch.optim.lr_scheduler.OneCycleLR(
            optimiser, recipe.learning_rate, max(steps, 20), pct_start=0.1
        )
        for _ in epochs(network, optimiser, data, recipe, loss=_distance, after_step=cycle.step):
            pass
    return as_dense(network, inputs, (centre, scale), (0, unit))


def train_direct(train: Arrays, recipe: DirectRecipe, seed: int, *, device: str) -> Arrays:
    """From the latent and all candidates to all consequences."""
    latents = train["latents"]
    inputs = np.hstack([latents, train["action_inputs"].reshape(len(latents), -1)])
    emphasis = np.where(np.arange(inputs.shape[1]) < latents.shape[1], recipe.latent_emphasis, 1)
    network = fit_by_distance(inputs, train["consequences"], recipe, seed, device, emphasis)
    return prefixed("direct.", network.to_arrays())


def train_pose(
    train: Arrays, physics: Arrays, recipe: PoseRecipe, seed: int, *, device: str
) -> Arrays:
    """A read-out of the pose from `train`'s views, and dynamics from `physics`' true poses."""
    views, true = train[recipe.reads].reshape(len(train["state"]), -1), poses(train["state"])
    if recipe.view == "pixels":
        # Pixels at the rim hardly vary, and must not be blown up to a deviation of one.
        emphasis = standardisation(views)[1] / views.std()
        readout = fit_by_distance(views, true, recipe.pixel_network, seed, device, emphasis)
    else:
        readout = _ridge(views, true, recipe.ridge_alpha, device)
    known, actions = poses(physics["state"]), physics["action_inputs"]
    geometry = geometry_for(actions.shape[2])
    inputs, targets = (
        geometry.inputs(known, actions),
        geometry.targets(known, physics["consequences"]),
    )
    inputs, targets = (array.reshape(-1, array.shape[-1]) for array in (inputs, targets))
    dynamics = fit_by_distance(inputs, targets, recipe, seed, device)
    return prefixed(f"{recipe.reads}.", readout.to_arrays()) | prefixed(
        "dynamics.", dynamics.to_arrays()
    )


def _ridge(inputs: FloatArray, targets: FloatArray, alpha: float, device: str) -> Dense:
    with seeded(0):
        centre, mean = standardisation(inputs)[0], standardisation(targets)[0]
        x, y = as_tensor(inputs - centre, device), as_tensor(targets - mean, device)
        gram = (x @ x.T if (few := len(x) < x.shape[1]) else x.T @ x).double()
        gram.diagonal().add_(alpha)
        solved = torch.cholesky_solve((y if few else x.T @ y).double(), torch.linalg.cholesky(gram))
        weight = x.T @ solved.float() if few else solved.float()
    return Dense(centre, ((weight.numpy(force=True), mean),))
