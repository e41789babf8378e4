"""The GPU path against the CPU's. tools/gpu runs these, and the benchmark."""

import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pytest
import torch

import raycascade
from raycascade.banks.bank import Bank
from raycascade.devices.tiles import TiledFrames
from raycascade.encoders.encoder import Encoder
from raycascade.encoders.spec import EncoderSpec
from raycascade.studies.cascade.predictors.latent_training import fit_calibrator, train_predictor
from raycascade.studies.cascade.predictors.recipes import MediumRecipe
from raycascade.studies.cascade.predictors.residual import ResidualNetwork
from raycascade.studies.cascade.predictors.transformer import TokenTransformer
from raycascade.studies.cascade.run import CascadeRun
from raycascade.worlds.pusht.world import PushT
from tests.examples import Puck, small_bank
from tests.networks import Seeing
from tests.studies.cascade.test_training import in_torch, toy_bank
from tests.studies.cascade.test_transformer import toy_tokens, train
from tests.support import invoke, read, run_command

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
DEVICE = "cuda"


@pytest.fixture(scope="module")
def views():
    simulator = PushT().simulator()
    return simulator.observe(simulator.checkpoint(np.arange(70)), np.empty((70, 1, 0, 2)))[:, 0]


def encoder(weights, precision, device):
    spec = EncoderSpec(weights_sha256=weights.sha256, precision=precision)
    return Encoder(spec, weights.data, device)


@pytest.mark.parametrize(("precision", "tolerance"), [("float32", 0.03), ("bfloat16", 0.15)])
def test_features_match_the_cpu_s_in_any_batch(weights, views, precision, tolerance):
    encode, expected = encoder(weights, precision, DEVICE), encoder(weights, "float32", "cpu")
    features, expected = encode(views), expected(views[:8])
    signal = np.linalg.norm(expected - expected.mean(axis=0))
    assert np.linalg.norm(features[:8] - expected) < tolerance * signal
    assert np.array_equal(encode(TiledFrames.of(views, len(views))), features)
    with ThreadPoolExecutor(8) as threads:
        shifted = list(threads.map(lambda by: encode(np.roll(views, by, 0)), range(24)))
    assert all(np.array_equal(np.roll(features, by, 0), each) for by, each in enumerate(shifted))
    assert np.array_equal(encode(views[::-1][:9].copy())[::-1], features[-9:])


def test_any_share_and_shard_size_give_one_digest(tmp_path):
    build = ["bank", "build", "--env", "pusht", "--states", 100, "--first-seed", 0, "--gpus", 1]
    run_command(*build, "--encode", "all", "--out", tmp_path / "a")
    other = ["--encoder-gpu", 1, "--shard-size", 23]
    run_command(*build, "--encode", "all", "--out", tmp_path / "b", *other)
    first, second = Bank(tmp_path / "a"), Bank(tmp_path / "b")
    assert first.content_digest == second.content_digest
    assert first.manifest.software["encoder_device"] == DEVICE


@pytest.fixture(scope="module")
def checkpoint():
    recipe = MediumRecipe(hidden=(32,), epochs=40, learning_rate=0.01)
    first, again = (
        train_predictor(toy_bank(0, 200), toy_bank(1, 50), recipe, 0, device=DEVICE)
        for _ in range(2)
    )
    assert all(np.array_equal(first[name], again[name]) for name in first)
    return first, fit_calibrator(ResidualNetwork, first, toy_bank(2, 60), 1.0, device=DEVICE)


def test_training_learns_and_predictions_match_the_cpu_s(checkpoint):
    fresh = toy_bank(3, 100)
    ours, expected = (
        in_torch(ResidualNetwork, *checkpoint, device).forward(
            fresh["latents"], fresh["action_inputs"]
        )
        for device in (DEVICE, "cpu")
    )
    assert np.mean((ours - fresh["consequences"]) ** 2) < 0.15 * fresh["consequences"].var()
    assert ours == pytest.approx(expected, abs=1e-4)


def test_a_transformer_trains_repeatably_and_predicts_as_on_the_cpu():
    weights, again = (train(precision="bfloat16", device=DEVICE) for _ in range(2))
    assert all(np.array_equal(weights[name], again[name]) for name in weights)
    calibrator, fresh = (
        fit_calibrator(TokenTransformer, weights, toy_tokens(2, 60), 0.01, device=DEVICE),
        toy_tokens(3, 100),
    )
    ours, expected = (
        in_torch(TokenTransformer, weights, calibrator, device).forward(
            fresh["features"], fresh["action_inputs"]
        )
        for device in (DEVICE, "cpu")
    )
    assert np.mean((ours - fresh["consequences"]) ** 2) < 0.03
    assert ours == pytest.approx(expected, abs=1e-3)


def test_a_timed_call_waits_for_the_device(checkpoint):
    predictor, bank = in_torch(ResidualNetwork, *checkpoint, DEVICE), toy_bank(3, 1)
    call = predictor.forward_call(bank["latents"], bank["action_inputs"])
    with torch.inference_mode():
        call()
        torch.cuda._sleep(10**9)  # Clock cycles: about half a second, and only on the device.
        started = time.perf_counter()
        call()
    assert time.perf_counter() - started > 0.1


def test_a_study_runs_in_gpu_tasks_and_actors_and_replays(finished):
    """`finished` uses whatever GPUs Ray finds."""
    assert CascadeRun(finished.folder).record.device == DEVICE
    for manifest in finished.folder.rglob("manifest.json"):
        assert read(manifest)["software"]["encoder_device"] == DEVICE
    assert len(CascadeRun(finished.folder).record.audits) == 2
    assert invoke("replay", finished.folder).exit_code == 0


def test_a_model_in_training_is_evaluated_on_its_gpu_and_left_as_it_was(tmp_path, without_ray):
    bank, model = small_bank(tmp_path, Puck, 200), Seeing().to(DEVICE)
    generator = torch.cuda.get_rng_state()
    result = raycascade.evaluate(bank, [model])["models"]["Seeing"]
    assert result["device"] == "cuda:0"
    assert model.training
    assert torch.equal(torch.cuda.get_rng_state(), generator)
    on_cpu = raycascade.evaluate(bank, [model.cpu()])["models"]["Seeing"]
    assert result["regret"] == pytest.approx(on_cpu["regret"], rel=0.02)


def test_a_model_decides_alike_when_simulators_feed_it(tmp_path):
    bank = small_bank(tmp_path, Puck, 200, shard_size=50)
    alone, fed = (
        raycascade.evaluate(bank, ["tests.networks:Seeing"], gpus=1, **more)["models"]["Seeing"]
        for more in ({}, {"workers": 2})
    )
    assert alone["device"] == fed["device"] == DEVICE
    assert alone["regret"] == fed["regret"]


def test_a_user_s_model_is_moved_to_the_gpu_only_when_asked(tmp_path):
    class Network(torch.nn.Linear):
        def __init__(self, expected):
            super().__init__(20, 4)
            self.expected = expected

        def predict(self, query):
            assert self.weight.device.type == query.device == self.expected
            return self(torch.tensor(query.actions, device=query.device).float().flatten(2))

    bank = small_bank(tmp_path, Puck, 200, shard_size=50)
    with raycascade.session():
        on_cpu, on_gpu = (
            raycascade.evaluate(bank, {"net": partial(Network, device)}, **asked)["models"]["net"]
            for device, asked in (("cpu", {}), (DEVICE, {"gpus": 1}))
        )
    assert on_gpu["device"] == DEVICE
    assert on_gpu["weights_sha256"] == on_cpu["weights_sha256"]
    assert on_gpu["regret"] == pytest.approx(on_cpu["regret"], rel=0.02)
