import numpy as np
import pytest

from raycascade.errors import RaycascadeError
from raycascade.studies.cascade.predictors.recipes import RouterRecipe
from raycascade.training.dense import Dense
from raycascade.training.regression import fit_pca, fit_regressor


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


def test_a_regressor_answers_in_the_target_s_units_whatever_the_batch():
    inputs = np.c_[np.random.default_rng(0).normal(100, 0.1, (2000, 3)), np.ones(2000)]
    inputs = inputs.astype(np.float32)
    targets = 5 + 0.01 * np.abs(inputs[:, :1] - inputs[:, 1:2]).astype(float)
    recipe = RouterRecipe(hidden=(32, 16), epochs=20, batch_size=64)
    network = Dense.from_arrays(fit_regressor(inputs, targets, recipe, 0, device="cpu").to_arrays())
    assert np.mean((network(inputs) - targets) ** 2) < 0.02 * targets.var()
    assert np.array_equal(network(inputs)[777], network(inputs[777]))


def test_an_input_that_was_constant_in_training_is_ignored():
    inputs = np.c_[np.linspace(0, 1, 50), np.full(50, 36)].astype(np.float32)
    network = fit_regressor(inputs, inputs[:, :1], RouterRecipe(epochs=2), 0, device="cpu")
    assert np.array_equal(network(inputs), network(inputs + np.float32([0, 60])))
