from functools import partial, reduce
from itertools import pairwise

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from raycascade.devices import batches
from raycascade.errors import RaycascadeError
from raycascade.studies.cascade.predictors.compiled import ResidualPredictor
from raycascade.studies.cascade.predictors.latent_training import fit_calibrator, train_predictor
from raycascade.studies.cascade.predictors.network import TorchPredictor
from raycascade.studies.cascade.predictors.predictor import Views
from raycascade.studies.cascade.predictors.recipes import FullRecipe, MediumRecipe, RouterRecipe
from raycascade.studies.cascade.predictors.residual import ResidualNetwork
from raycascade.training.dense import Dense
from raycascade.training.regression import fit_pca, fit_regressor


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


def test_pca_finds_the_exact_components_and_whitens_them():
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(500, 100)) * 0.9 ** np.arange(100) @ rng.normal(size=(100, 300)) + 5
    latents = fit_pca(rows, 6, whiten=True, device="cpu")(rows)
    exact = np.linalg.svd(rows - rows.mean(axis=0), full_matrices=False).U[:, :6] * np.sqrt(500)
    assert np.abs(latents) == pytest.approx(np.abs(exact), abs=2e-3)


def test_pca_refuses_to_whiten_noise():
    rows = np.tile(np.random.default_rng(0).normal(size=(3, 50)), (10, 1))
    with pytest.raises(RaycascadeError, match="span 2 dimensions"):
        fit_pca(rows, 6, whiten=True, device="cpu")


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


@settings(max_examples=30, derandomize=True, deadline=None)
@given(st.lists(st.integers(1, 150), min_size=2, max_size=4), st.integers(1, 47))
def test_a_dense_network_adds_in_one_fixed_order(widths, rows):
    draw = partial(np.random.default_rng(rows).standard_normal, dtype=np.float32)
    layers = tuple((draw((a, b)), draw(b)) for a, b in pairwise(widths))
    inputs, centre = draw((rows, widths[0])), draw(widths[0])
    expected = inputs - centre
    for depth, (weight, bias) in enumerate(layers):
        given = np.maximum(expected, 0) if depth else expected
        expected = reduce(np.add, map(np.outer, given.T, weight), bias)
    assert np.array_equal(Dense(centre, layers)(inputs), expected)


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


def test_a_regressor_answers_in_the_target_s_units_whatever_the_batch():
    inputs = np.c_[np.random.default_rng(0).normal(100, 0.1, (2000, 3)), np.ones(2000)]
    inputs = inputs.astype(np.float32)
    targets = 5 + 0.01 * np.abs(inputs[:, :1] - inputs[:, 1:2]).astype(float)
    recipe = RouterRecipe(hidden=(32, 16), epochs=20, batch_size=64)
    network = Dense.from_arrays(fit_regressor(inputs, targets, recipe, 0, device="cpu").to_arrays())
    assert np.mean((network(inputs) - targets) ** 2) < 0.02 * targets.var()
    assert np.array_equal(network(inputs)[777], network(inputs[777]))


def test_accelerator_batches_are_padded_to_one_size():
    sizes = []

    def double(batch):
        sizes.append(len(batch))
        return 2 * batch

    rows = np.arange(140.0).reshape(70, 2)
    # Any device name but "cpu" takes the accelerator's path.
    assert np.array_equal(batches.run_in_fixed_batches(double, "cpu:0", rows), 2 * rows)
    assert sizes == [64, 64]


def test_an_input_that_was_constant_in_training_is_ignored():
    inputs = np.c_[np.linspace(0, 1, 50), np.full(50, 36)].astype(np.float32)
    network = fit_regressor(inputs, inputs[:, :1], RouterRecipe(epochs=2), 0, device="cpu")
    assert np.array_equal(network(inputs), network(inputs + np.float32([0, 60])))
