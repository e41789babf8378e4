"""Training predictors of consequences themselves. They need no future frame."""

import numpy as np

from raycascade.arrays import Arrays, prefixed
from raycascade.stats.standardising import standardisation
from raycascade.studies.cascade.predictors.recipes import DirectRecipe, PoseRecipe
from raycascade.training.dense import Dense
from raycascade.training.regression import as_rows, fit_by_distance, fit_ridge
from raycascade.worlds.pusht.pose import geometry_for, poses


def train_direct(train: Arrays, recipe: DirectRecipe, seed: int, *, device: str) -> Arrays:
    """From the latent and all candidates to all consequences."""
    latents = train["latents"]
    inputs = np.hstack([latents, train["action_inputs"].reshape(len(latents), -1)])
    is_latent = np.arange(inputs.shape[1]) < latents.shape[1]
    emphasis = np.where(is_latent, recipe.latent_emphasis, 1)
    network = fit_by_distance(inputs, train["consequences"], recipe, seed, device, emphasis)
    return prefixed("direct.", network.to_arrays())


def train_pose(
    train: Arrays, physics: Arrays, recipe: PoseRecipe, seed: int, *, device: str
) -> Arrays:
    """A read-out of the pose from `train`'s views, and dynamics from `physics`' true poses."""
    readout = _fit_readout(train, recipe, seed, device).to_arrays()
    dynamics = _fit_dynamics(physics, recipe, seed, device).to_arrays()
    return prefixed(f"{recipe.reads}.", readout) | prefixed("dynamics.", dynamics)


def _fit_readout(train: Arrays, recipe: PoseRecipe, seed: int, device: str) -> Dense:
    views = train[recipe.reads].reshape(len(train["state"]), -1)
    true_poses = poses(train["state"])
    if recipe.view != "pixels":
        return fit_ridge(views, true_poses, recipe.ridge_alpha, device)
    # Pixels at the rim hardly vary, and must not be blown up to a deviation of one.
    _, deviations = standardisation(views)
    emphasis = deviations / views.std()
    return fit_by_distance(views, true_poses, recipe.pixel_network, seed, device, emphasis)


def _fit_dynamics(physics: Arrays, recipe: PoseRecipe, seed: int, device: str) -> Dense:
    true_poses = poses(physics["state"])
    actions = physics["action_inputs"]
    geometry = geometry_for(actions.shape[2])
    inputs = as_rows(geometry.inputs(true_poses, actions))
    targets = as_rows(geometry.targets(true_poses, physics["consequences"]))
    return fit_by_distance(inputs, targets, recipe, seed, device)
