"""C: searching for a linear controller, in M's dream or on real episodes."""

import numpy as np
import torch
from torch import Tensor

from raycascade.arrays import Arrays, FloatArray, IntArray
from raycascade.studies.occlusion.controllers.contract import play
from raycascade.studies.occlusion.controllers.search import evolve
from raycascade.studies.occlusion.dreams import WARM_FRAMES
from raycascade.studies.occlusion.published.agent import LatentAgent, LatentModel
from raycascade.studies.occlusion.recipes import ControllerRecipe, SearchRecipe
from raycascade.studies.occlusion.visits import visits
from raycascade.training.loop import seeded
from raycascade.worlds.occlusion.geometry import ACTIONS, Band


def train_controller(
    v: Arrays,
    m: Arrays,
    warm_ups: Arrays,
    recipe: ControllerRecipe,
    search: SearchRecipe,
    band: Band,
    episode_seeds: tuple[int, int],
    seed: int,
) -> Arrays:
    """The `best` and the `last` mean, each generation's `fitness`, and the real `checks`.

    `episode_seeds` are the first of the checks' episodes, and of those that real fitness uses.
    """
    first_check_seed, first_fitness_seed = episode_seeds
    check_seeds = first_check_seed + np.arange(search.check_episodes)
    with seeded(seed), torch.inference_mode():
        model = LatentModel(v, m)
        rng = np.random.default_rng(seed)
        features = len(m["centre"])
        if recipe.reads_memory:
            features += model.m.units
        shape = ACTIONS, features + 1

        def fitness(candidates: FloatArray, generation: int) -> FloatArray:
            weights = candidates.reshape(-1, *shape)
            if recipe.trained_in == "dream":
                return _dreamed_reward(model, weights, warm_ups, recipe, search.starts, rng)
            seeds = first_fitness_seed + generation * search.starts + np.arange(search.starts)
            interceptions, _ = _real_counts(model, weights, band, seeds)
            return interceptions / search.starts

        def real_score(weights: FloatArray) -> float:
            interceptions, count = _real_counts(model, weights[None], band, check_seeds)[:, 0]
            return interceptions / max(count, 1)

        means, checks, fitnesses = [], [], []
        size = int(np.prod(shape))
        evolution = evolve(fitness, size, search.population, search.sigma, search.generations, seed)
        for generation, (mean, value) in enumerate(evolution, 1):
            fitnesses.append(value)
            if generation % search.check_every == 0 or generation == search.generations:
                means.append(mean.reshape(shape))
                checks.append((generation, real_score(means[-1])))
    return {
        "best": means[np.argmax([score for _, score in checks])],
        "last": means[-1],
        "fitness": np.array(fitnesses),
        "checks": np.array(checks),
    }


def _dreamed_reward(
    model: LatentModel,
    weights: FloatArray,
    warm_ups: Arrays,
    recipe: ControllerRecipe,
    starts: int,
    rng: np.random.Generator,
) -> FloatArray:
    episodes, steps = warm_ups["actions"].shape
    episode = rng.integers(episodes, size=(starts, 1))
    frames = rng.integers(steps - WARM_FRAMES, size=(starts, 1)) + np.arange(WARM_FRAMES)
    warm_latents = warm_ups["means"][episode, frames]
    warm_actions = warm_ups["actions"][episode, frames[:, :-1]]
    slopes, biases = torch.tensor(weights, dtype=torch.float32).mT.split(weights.shape[2] - 1, 1)

    def actor(latents: Tensor, outputs: Tensor, _: int) -> Tensor:
        features = model.features(latents, outputs, reads_memory=recipe.reads_memory)
        by_candidate = features.unflatten(0, (-1, starts))
        return torch.baddbmm(biases, by_candidate, slopes).argmax(-1).flatten()

    dream = model.unroll(warm_latents, warm_actions, len(weights), actor, recipe.temperature, rng)
    total = torch.stack([reward for _, reward in dream]).sum(0)
    return total.view(-1, starts).mean(1).double().numpy()


def _real_counts(
    model: LatentModel, weights: FloatArray, band: Band, seeds: IntArray
) -> FloatArray:
    """(2, population): each controller's interceptions and visits on the same episodes."""
    population = len(weights)
    played = play(LatentAgent(model, weights), band, np.tile(seeds, population))
    found = visits(played, band)
    owner = found["episode"].astype(np.int64) // len(seeds)
    interceptions = np.bincount(owner, found["interceptions"], minlength=population)
    counts = np.bincount(owner, minlength=population)
    return np.array([interceptions, counts], np.float64)
