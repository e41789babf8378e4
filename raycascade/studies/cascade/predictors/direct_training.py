"""Training predictors of consequences themselves. They need no future frame."""

import numpy as np

from raycascade.arrays import Arrays, prefixed
from raycascade.sims.pusht.pose import geometry_for, poses
from raycascade.studies.cascade.predictors.recipes import DirectRecipe, PoseRecipe
from raycascade.training.dense import standardisation
from raycascade.training.regression import fit_by_distance, fit_ridge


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
        readout = fit_ridge(views, true, recipe.ridge_alpha, device)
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
