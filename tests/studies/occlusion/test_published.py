import numpy as np
import pytest
import torch

from raycascade.studies.occlusion.controllers.contract import play, play_all
from raycascade.studies.occlusion.controllers.references import Sticky
from raycascade.studies.occlusion.controllers.search import evolve
from raycascade.studies.occlusion.published import autoencoder, memory
from raycascade.studies.occlusion.published.agent import LatentAgent, LatentModel
from raycascade.studies.occlusion.published.autoencoder import Autoencoder, Footage
from raycascade.studies.occlusion.published.diagnostics import reconstruction
from raycascade.studies.occlusion.published.memory import Memory
from raycascade.studies.occlusion.recipes import AutoencoderRecipe, MemoryRecipe
from raycascade.training.loop import seeded
from raycascade.worlds.occlusion.geometry import BAND


def size(*modules):
    return sum(parameter.numel() for module in modules for parameter in module.parameters())


def trained(train_epoch, *arguments):
    progress = None
    while progress is None or "steps" in progress:
        progress = train_epoch(*arguments, 0, "float32", progress, device="cpu")
    return progress


@pytest.fixture(scope="module")
def model():
    with seeded(0):
        v, m = Autoencoder(16), Memory(16, 32, 5, recurrent=True)
        m.scale = torch.full((16,), 1e-3)
        return LatentModel(v.to_arrays(), m.to_arrays())


def test_the_networks_have_the_published_sizes():
    fair, ff = (Memory(16, 256, 5, recurrent=recurrent) for recurrent in (True, False))
    sizes = [size(Autoencoder(16)), *(size(m.core, m.mixture, m.events) for m in (fair, ff))]
    assert [round(each / 1000) for each in sizes] == [446, 327, 114]


def test_the_mixture_s_likelihood_and_draws():
    with seeded(0), torch.no_grad():
        m, outputs, changes = Memory(3, 8, 4, recurrent=True), torch.randn(1, 8), torch.randn(1, 3)
        logits, normals = m._mixture(3 * outputs)
        kinds = torch.distributions
        parts = kinds.Independent(
            kinds.Normal(normals[:, :, 0], normals[:, :, 1].clamp(-7, 2).exp()), 1
        )
        mixture = kinds.MixtureSameFamily(kinds.Categorical(logits=logits), parts)
        assert m.surprise(3 * outputs, changes) == pytest.approx(
            -mixture.log_prob(changes).item(), rel=1e-5
        )
        noise = kinds.Gumbel(0, 1).sample((50_000, 4)), torch.randn(50_000, 3)
        cold, warm = (m.change(3 * outputs.expand(50_000, 8), t, *noise) for t in (0, 1))
    assert torch.allclose(cold, normals[0, logits.argmax(), 0], atol=1e-5)
    assert torch.allclose(warm.mean(0), mixture.mean, atol=0.1)
    assert torch.allclose(warm.std(0), mixture.stddev, rtol=0.05)


def test_an_episode_does_not_depend_on_its_batch_or_its_rivals(model):
    weights, seeds = np.random.default_rng(0).normal(size=(2, 3, 16 + 32 + 1)), np.arange(20)
    weights -= weights.mean(axis=1, keepdims=True)
    # Centred, so that the actions vary.
    model.m.centre = torch.tensor(
        model.v.posteriors(Footage.of([(play_all(Sticky, BAND, range(2)), BAND)])[np.arange(400)])[
            :, 0
        ].mean(0)
    )
    both = play(LatentAgent(model, weights), BAND, np.tile(seeds, 2), 30)["actions"]
    alone = play(LatentAgent(model, weights[1:]), BAND, seeds[:-4:-1], 30)["actions"]
    assert np.array_equal(both[:-4:-1], alone)
    assert len(np.unique(both, axis=0)) > 10


@pytest.mark.slow
def test_the_autoencoder_learns_and_a_missing_ball_is_noticed():
    episodes = play_all(Sticky, BAND, range(2))
    footage, recipe = Footage.of([(episodes, BAND)]), AutoencoderRecipe(epochs=3, batch_size=16)
    first = memory.latest_weights(
        autoencoder.train_epoch(footage, footage, recipe, 0, "float32", None, device="cpu")
    )
    early, late = (
        reconstruction(w, episodes, BAND)
        for w in (first, trained(autoencoder.train_epoch, footage, footage, recipe))
    )
    assert late["mse"] < early["mse"] / 2
    assert early["ball_found"] == 0


@pytest.mark.slow
def test_only_the_recurrent_model_learns_what_takes_memory():
    """The latent moves by the action before last."""
    actions = np.random.default_rng(0).integers(3, size=(64, 33))
    means = np.cumsum(np.pad(actions[:, :-1] - 1, [(0, 0), (2, 0)]), axis=1)[..., None] * 0.3
    data = {"posteriors": np.stack([means, 0 * means - 12], axis=2).astype(np.float32)}
    data |= {"actions": actions} | dict.fromkeys(
        ("contact", "reward"), np.zeros((64, 33), np.float32)
    )
    recipe = MemoryRecipe(units=16, components=1, epochs=25, batch_size=8, learning_rate=0.01)
    latents, surprises = torch.tensor(data["posteriors"][:, :, 0]), {}
    for variant in ("fair", "ff"):
        m = Memory.from_arrays(trained(memory.train_epoch, data, data, recipe, variant))
        outputs = m(latents[:, :-1], torch.tensor(actions))[0]
        surprises[variant] = m.surprise(outputs, latents.diff(dim=1)).item()
    assert surprises["fair"] < surprises["ff"] - 1


def test_the_search_climbs():
    *_, (mean, _) = evolve(lambda each, _: -np.square(each - 2).sum(axis=1), 5, 16, 0.5, 60, 0)
    assert mean == pytest.approx([2] * 5, abs=0.01)
