import math

import numpy as np
import pytest
import safetensors.numpy
import torch

from raycascade.records import derive_seed
from raycascade.studies.cascade.predictors.latent_training import fit_calibrator
from raycascade.studies.cascade.predictors.recipes import FullTransformerRecipe, TransformerRecipe
from raycascade.studies.cascade.predictors.transformer import TokenTransformer
from raycascade.studies.cascade.predictors.transformer_training import (
    COLUMNS,
    _untrained,
    residual_loss,
    train_epoch,
)
from raycascade.training.loop import seeded
from tests.studies.cascade.test_training import in_torch

SMALL = TransformerRecipe(width=16, heads=2, layers=1, epochs=12, learning_rate=0.01)


def toy_tokens(seed, states):
    """An action moves the tokens only if the first of them says that the way is open."""
    rng = np.random.default_rng(seed)
    features = rng.normal(size=(states, 3, 4)).astype(np.float32)
    features[:, 0, 0] = np.sign(features[:, 0, 0])
    actions = np.tile(np.float32([(0, 0), (1, 0), (-1, 0), (0, 1), (0, -1)]), (states, 1, 1))
    change = np.tile(actions, 2)[:, :, None] * (features[:, 0, 0] > 0)[:, None, None, None]
    future = features[:, None] + change
    return {
        "features": features,
        "action_inputs": actions,
        "future_features": future,
        "consequences": future[:, :, 2, :2],
    }


def train(recipe=SMALL, precision="float32", device="cpu", between=lambda progress: progress):
    progress = None
    for _ in range(recipe.epochs):
        banks = toy_tokens(0, 300), toy_tokens(1, 40)
        progress = between(train_epoch(*banks, recipe, 7, precision, progress, device=device))
    return progress


@pytest.mark.parametrize(
    ("recipe", "count"), [(TransformerRecipe(), 1_041_792), (FullTransformerRecipe(), 5_627_136)]
)
def test_default_networks_have_the_paper_s_sizes(recipe, count):
    network = TokenTransformer((16, 384), 2, recipe.width, recipe.heads, recipe.layers)
    assert sum(parameter.numel() for parameter in network.parameters()) == count


def test_the_loss_is_squared_error_plus_a_cross_entropy():
    true, recipe = torch.tensor([[[0.0, 0.0], [1.0, 1.0]]]), TransformerRecipe(temperature=0.5)
    right, swapped = math.log(1 + math.exp(-2)), math.log(1 + math.exp(2))
    assert residual_loss(true, true, recipe).item() == pytest.approx(0.1 * right)
    assert residual_loss(true.flip(1), true, recipe).item() == pytest.approx(1 + 0.1 * swapped)


@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
def test_it_learns_what_needs_attention_to_another_token(precision):
    weights, fresh = train(precision=precision), toy_tokens(3, 100)
    calibrator = fit_calibrator(TokenTransformer, weights, toy_tokens(2, 60), 0.01, device="cpu")
    predicted = in_torch(TokenTransformer, weights, calibrator).forward(
        fresh["features"], fresh["action_inputs"]
    )
    # Knowing the tokens and the actions, but not the gate, leaves 0.1.
    assert np.mean((predicted - fresh["consequences"]) ** 2) < 0.03


def test_fewer_rows_than_inputs_give_the_same_ridge_regression():
    weights, bank = train(SMALL.model_copy(update={"epochs": 1})), toy_tokens(2, 2)
    network = TokenTransformer.from_arrays(weights)
    inputs = network.calibrator_inputs(
        *(torch.tensor(bank[n]) for n in ("features", "action_inputs"))
    )
    design = np.block(
        [
            [inputs.flatten(0, 1).numpy(force=True), np.ones((10, 1))],
            [np.eye(14), np.zeros((14, 1))],
        ]
    )
    solution = np.linalg.lstsq(
        design, np.r_[bank["consequences"].reshape(-1, 2), np.zeros((14, 2))]
    )
    calibrator = fit_calibrator(TokenTransformer, weights, bank, 1.0, device="cpu")
    assert np.c_[calibrator["weight"], calibrator["bias"]] == pytest.approx(solution[0].T, abs=1e-5)


def test_epochs_resumed_from_stored_progress_equal_one_plain_loop():
    recipe = SMALL.model_copy(update={"epochs": 3, "batch_size": 300})
    bank, history = toy_tokens(0, 300), []

    def stored_and_loaded(progress):
        history.append(progress)
        return safetensors.numpy.load(safetensors.numpy.save(progress))

    resumed = train(recipe, between=stored_and_loaded)
    with seeded(derive_seed(7, 0)):
        start = _untrained(bank, recipe)
    network = TokenTransformer.from_arrays(start, recipe.dropout)
    optimiser = torch.optim.AdamW(network.parameters(), 0.01, weight_decay=1e-4, fused=True)
    for epoch in range(3):
        with seeded(derive_seed(7, epoch)):
            # An epoch draws these before its order of states.
            TokenTransformer.from_arrays(start if epoch else _untrained(bank, recipe))
            order = torch.randperm(300)
            features, actions, future = (torch.tensor(bank[name])[order] for name in COLUMNS)
            change = (future - features[:, None]) / network.change_scale
            optimiser.zero_grad()
            residual_loss(network(features, actions), change, recipe).backward()
        torch.nn.utils.clip_grad_norm_(network.parameters(), 1)
        optimiser.step()
    assert all(np.array_equal(resumed[name], plain) for name, plain in network.to_arrays().items())

    unbeatable = history[1] | {"best_error": np.zeros(1), "best.head.bias": np.ones(4, "f4")}
    kept = train_epoch(bank, toy_tokens(1, 40), recipe, 7, "float32", unbeatable, device="cpu")
    assert kept["head.bias"].tolist() == [1] * 4
