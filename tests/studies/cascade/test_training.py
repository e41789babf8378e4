import numpy as np
import pytest
import torch

from raycascade.errors import RaycascadeError
from raycascade.studies.cascade.predictors.compiled import ResidualPredictor
from raycascade.studies.cascade.predictors.latent_training import fit_calibrator, train_predictor
from raycascade.studies.cascade.predictors.network import TorchPredictor
from raycascade.studies.cascade.predictors.predictor import Views
from raycascade.studies.cascade.predictors.recipes import FullRecipe, MediumRecipe
from raycascade.studies.cascade.predictors.residual import ResidualNetwork


def in_torch(kind, weights, calibrator, device="cpu"):
    return TorchPredictor(Views(None), kind.from_arrays(weights), calibrator, device)


def toy_bank(seed, states):
    rng = np.random.default_rng(seed)
    latents = rng.normal(size=(states, 4)).astype(np.float32)
    actions = rng.normal(0.3, 0.1, (states, 5, 2)).astype(np.float32)
    change = np.tanh(latents[:, None] + 10 * np.tile(actions - 0.3, 2))
    return {
        "latents": latents,
        "action_inputs": actions,
        "future_latents": latents[:, None] + change,
        "consequences": change[..., :3] * 0.1 + 0.5,
    }


def train(seed=0, selection=None, **settings):
    recipe = MediumRecipe(**{"hidden": (32,), "epochs": 40, "learning_rate": 0.01} | settings)
    return train_predictor(
        toy_bank(0, 200), selection or toy_bank(1, 50), recipe, seed, device="cpu"
    )


@pytest.mark.parametrize(("recipe", "count"), [(MediumRecipe(), 99_392), (FullRecipe(), 592_448)])
def test_default_networks_have_the_paper_s_sizes(recipe, count):
    assert sum(p.numel() for p in ResidualNetwork(64, 2, recipe.hidden).parameters()) == count


def test_a_predictor_learns_and_its_calibrator_is_ridge_regression():
    weights, bank, fresh = train(), toy_bank(2, 60), toy_bank(3, 100)
    calibrator = fit_calibrator(ResidualNetwork, weights, bank, 1.0, device="cpu")
    predicted = in_torch(ResidualNetwork, weights, calibrator).forward(
        fresh["latents"], fresh["action_inputs"]
    )
    assert np.mean((predicted - fresh["consequences"]) ** 2) < 0.15 * fresh["consequences"].var()

    latents = torch.tensor(bank["latents"])
    actions = torch.tensor(bank["action_inputs"])
    inputs = (
        ResidualNetwork.from_arrays(weights)
        .calibrator_inputs(latents, actions)
        .flatten(0, 1)
        .numpy(force=True)
    )
    design = np.block([[inputs, np.ones((300, 1))], [np.eye(6), np.zeros((6, 1))]])
    solution = np.linalg.lstsq(design, np.r_[bank["consequences"].reshape(-1, 3), np.zeros((6, 3))])
    assert np.c_[calibrator["weight"], calibrator["bias"]] == pytest.approx(solution[0].T, abs=1e-5)


def test_the_compiled_predictor_equals_torch_s_whatever_the_batch():
    weights, fresh = train(hidden=(70, 33), epochs=3), toy_bank(3, 50)
    calibrator = fit_calibrator(ResidualNetwork, weights, toy_bank(2, 60), 1.0, device="cpu")
    inputs = 3 * fresh["latents"], fresh["action_inputs"]
    compiled = ResidualPredictor(Views(None), weights, calibrator)
    expected = in_torch(ResidualNetwork, weights, calibrator).forward(*inputs)
    assert compiled.forward(*inputs) == pytest.approx(expected, abs=2e-6)
    assert np.array_equal(
        compiled.forward(*(x[7:8] for x in inputs)), compiled.forward(*inputs)[7:8]
    )


def test_training_depends_on_its_seed_alone():
    first = train(epochs=2)
    torch.rand(3)
    assert all(np.array_equal(first[name], value) for name, value in train(epochs=2).items())
    assert not np.array_equal(first["layers.0.weight"], train(1, epochs=2)["layers.0.weight"])


def test_the_best_epoch_on_selection_states_is_kept():
    contrary = toy_bank(1, 50)
    contrary["future_latents"] = 2 * contrary["latents"][:, None] - contrary["future_latents"]
    kept, first_epoch = train(selection=contrary, patience=3), train(epochs=1)
    assert np.array_equal(kept["layers.0.weight"], first_epoch["layers.0.weight"])


def test_divergence_is_an_error():
    with pytest.raises(RaycascadeError, match="diverged"):
        train(learning_rate=1e30)
