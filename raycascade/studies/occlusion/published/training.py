"""C: searching for a linear controller, in M's dream or on real episodes."""

from functools import partial

import numpy as np
import torch
from torch import Tensor

from raycascade.arrays import Arrays, FloatArray, IntArray
from raycascade.sims.occlusion.geometry import ACTIONS, Band
from raycascade.studies.occlusion.controllers.contract import play
from raycascade.studies.occlusion.controllers.search import evolve
from raycascade.studies.occlusion.dreams import WARM_FRAMES
from raycascade.studies.occlusion.published.agent import LatentAgent, LatentModel
from raycascade.studies.occlusion.recipes import ControllerRecipe, SearchRecipe
from raycascade.studies.occlusion.visits import visits
from raycascade.training.loop import seeded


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
    with seeded(seed), torch.inference_mode():
        model, rng = LatentModel(v, m), np.random.default_rng(seed)
        shape = ACTIONS, len(m["centre"]) + recipe.reads_memory * model.m.units + 1

        def fitness(candidates: FloatArray, generation: int) -> FloatArray:
            weights = candidates.reshape(-1, *shape)
            if recipe.trained_in == "dream":
                return _dreamed_reward(model, weights, warm_ups, recipe, search.starts, rng)
            seeds = episode_seeds[1] + generation * search.starts + np.arange(search.starts)
            return _real_counts(model, weights, band, seeds)[0] / search.starts

        check = partial(
            _real_counts,
            model,
            band=band,
            seeds=episode_seeds[0] + np.arange(search.check_episodes),
        )
        means, checks, fitnesses = [], [], []
        sizes = int(np.prod(shape)), search.population, search.sigma, search.generations
        for generation, (mean, value) in enumerate(evolve(fitness, *sizes, seed), 1):
            fitnesses.append(value)
            if generation % search.check_every == 0 or generation == search.generations:
                means.append(mean.reshape(shape))
                interceptions, count = check(means[-1][None])[:, 0]
                checks.append((generation, interceptions / max(count, 1)))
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
    warm = warm_ups["means"][episode, frames], warm_ups["actions"][episode, frames[:, :-1]]
    slopes, biases = torch.tensor(weights, dtype=torch.float32).mT.split(weights.shape[2] - 1, 1)

    def actor(latents: Tensor, outputs: Tensor, _: int) -> Tensor:
        features = model.features(latents, outputs, reads_memory=recipe.reads_memory)
        return (
            torch.baddbmm(biases, features.unflatten(0, (-1, starts)), slopes).argmax(-1).flatten()
        )

    dream = model.unroll(*warm, len(weights), actor, recipe.temperature, rng)
    total = torch.stack([reward for _, reward in dream]).sum(0)
    return total.view(-1, starts).mean(1).double().numpy()


def _real_counts(
    model: LatentModel, weights: FloatArray, band: Band, seeds: IntArray
) -> FloatArray:
    """(2, population): each controller's interceptions and visits on the same episodes."""
    found = visits(play(LatentAgent(model, weights), band, np.tile(seeds, len(weights))), band)
    owner = found["episode"].astype(np.int64) // len(seeds)
    each = (found["interceptions"], None)
    return np.array([np.bincount(owner, values, len(weights)) for values in each], np.float64)
