"""Evaluations in Ray actors, through the command line and Python."""

import json
import time

import numpy as np
import polars as pl
import pytest
import scipy.stats

import raycascade
from raycascade import RaycascadeError
from raycascade.encoders.spec import load_weights
from tests import examples as examples
from tests.examples import small_bank
from tests.support import browsing, flip_a_bit, invoke, read, refusal

pytestmark = pytest.mark.shared_ray

GLIDER = "tests.examples:Glider"


@pytest.fixture(scope="module")
def bank(tmp_path_factory):
    return small_bank(tmp_path_factory.mktemp("puck"), examples.Puck, 300, shard_size=70)


@pytest.fixture(scope="module")
def evaluated(bank, tmp_path_factory):
    out = tmp_path_factory.mktemp("eval")
    specs = [
        "tests.examples:Scoring",
        f"slow={GLIDER},drag=0.5,method=off",
        f"{GLIDER},label=fast,drag=1.0,method=off",
    ]
    done = invoke("eval", bank.folder, "--out", out, "--json", *(f"--model={s}" for s in specs))
    return out, json.loads(done.stdout)


def by_hand(bank, drag):
    rows = bank.read()
    true, predicted = (
        np.sqrt(np.square(each - rows["goal"][:, None]).mean(axis=2))
        for each in (
            rows["outcomes"],
            examples.glide(rows["state"][:, None], rows["actions"], drag),
        )
    )
    excess = true - true.min(axis=1, keepdims=True)
    return excess, excess[range(len(true)), predicted.argmin(axis=1)]


def test_regret_top1_and_baselines_by_hand(bank, evaluated):
    out, result = evaluated
    models, baselines, (excess, slow) = result["models"], result["baselines"], by_hand(bank, 0.5)
    assert result == read(out / "report.json")
    assert (models["Scoring"]["regret"], models["Scoring"]["top1"]) == (0, 1)
    assert models["slow"]["regret"] == pytest.approx(slow.mean())
    assert models["slow"]["top1"] == pytest.approx(np.mean(slow == 0))
    assert baselines["random"]["regret"] == pytest.approx(excess.mean())
    assert baselines["random"]["top1"] == pytest.approx(1 / 16)
    assert baselines["best_constant"]["regret"] == pytest.approx(excess.mean(axis=0).min())
    assert all(model["latency_ms"] > 0 for model in models.values())
    assert models["slow"]["weights_sha256"] != models["fast"]["weights_sha256"]
    assert models["slow"]["code_sha256"] == models["fast"]["code_sha256"]
    assert result["tied_share"] == 0


def test_intervals_are_paired_and_methods_have_their_spread(bank, evaluated):
    out, result = evaluated
    slow, fast = by_hand(bank, 0.5)[1], by_hand(bank, 1.0)[1]
    peer = scipy.stats.bootstrap((slow - fast,), np.mean, method="percentile", rng=0)
    ours, (low, high) = (
        result["models"]["slow"]["minus"]["models"]["fast"],
        peer.confidence_interval,
    )
    assert [ours["low"], ours["high"]] == pytest.approx([low, high], abs=0.03 * (high - low))
    method = result["methods"]["off"]
    assert method["regret"] == pytest.approx((slow + fast).mean() / 2)
    assert method["deviation"] == pytest.approx(abs(slow.mean() - fast.mean()) / 2**0.5)
    table = pl.read_parquet(out / "states.parquet").filter(name="slow")
    assert table["regret"].to_numpy() == pytest.approx(slow)


def test_the_page_in_a_browser(evaluated, tmp_path):
    from raycascade.report.evaluation_page import write_evaluation

    result, hostile = json.loads(json.dumps(evaluated[1])), "<script>document.title=1</script>"
    result["models"]["slow"]["arguments"] = {"note": hostile}
    write_evaluation(tmp_path / "mine", result)
    with browsing(tmp_path / "mine/report.html") as page:
        assert page.title() == "Model evaluation: mine"
        assert "<script>" in page.inner_text("body")
        assert "Scoring decides better than slow" in page.inner_text("#findings")
        cells = page.locator("tr", has_text="slow").first.locator("td")
        assert cells.nth(1).inner_text() == f"{result['models']['slow']['regret']:.5f}"
        assert page.evaluate("document.images[0].naturalWidth") > 0
        assert page.evaluate("document.documentElement.scrollWidth") <= 400


def test_a_resume_remakes_only_missing_and_damaged_shards(bank, tmp_path):
    first = raycascade.evaluate(bank, [f"{GLIDER},drag=0.5"], out=tmp_path)
    lost, damaged, *kept = sorted(tmp_path.glob("outputs/*/*"))
    lost.unlink()
    flip_a_bit(damaged)
    times = [path.stat().st_mtime_ns for path in kept]
    again = raycascade.evaluate(bank, [f"{GLIDER},drag=0.5"], out=tmp_path, resume=True)
    assert again["models"]["Glider"]["minus"] == first["models"]["Glider"]["minus"]
    assert times == [path.stat().st_mtime_ns for path in kept]
    assert len(kept) == 4


def test_a_change_that_no_hash_sees_is_not_served_from_the_store(bank, tmp_path, monkeypatch):
    (tmp_path / "helper.py").write_text("DRAG = float(open('drag.txt').read())")
    (tmp_path / "model.py").write_text(
        "import helper\nfrom tests.examples import glide\nclass Mine:\n"
        "    def predict(self, q): print(1); return glide(q.state[:, None], q.actions, helper.DRAG)"
    )
    monkeypatch.chdir(tmp_path)
    models = []
    for drag in ("0.9", "0.5"):
        (tmp_path / "drag.txt").write_text(drag)
        models.append(raycascade.evaluate(bank, ["model.py:Mine"], out="out")["models"]["Mine"])
    assert models[0]["weights_sha256"] == models[1]["weights_sha256"]
    assert [model["regret"] for model in models] == pytest.approx([0, by_hand(bank, 0.5)[1].mean()])


def test_objects_and_losses_from_a_notebook(bank):
    class Still:
        def score(self, query, tasks):
            return np.zeros((len(query), len(tasks), 16))

    def far(consequences, start, goal):
        return -np.linalg.norm(consequences[..., :2] - start[:, None, :2], axis=-1)

    rows = bank.read()
    losses = far(rows["outcomes"], rows["state"], None)
    result = raycascade.evaluate(bank, {"still": Still()}, tasks=[far])
    assert result["models"]["still"]["regret"] == pytest.approx(
        (losses[:, 0] - losses.min(1)).mean()
    )
    # From rest, this loss follows from the actions alone.
    assert (
        result["baselines"]["actions_only"]["regret"]
        < 0.25 * result["baselines"]["random"]["regret"]
    )


def test_objects_of_one_class_and_closures_of_one_function_stay_apart(bank, tmp_path, monkeypatch):
    def along(axis):
        return lambda consequences, start, goal: consequences[..., axis]

    class Buffered(examples.Glider):
        def predict(self, query):
            self.drag *= 1
            return super().predict(query)

    result = raycascade.evaluate(bank, {"a": Buffered(0.9), "b": Buffered(0.5)}, out=tmp_path)
    regrets = [model["regret"] for model in result["models"].values()]
    assert regrets == pytest.approx([0, by_hand(bank, 0.5)[1].mean()])
    monkeypatch.setattr(examples.Glider.__init__, "__defaults__", (0.5,))
    assert raycascade.evaluate(bank, [examples.Glider])["models"]["Glider"]["regret"] == regrets[1]
    tasks = bank.tasks([{"name": f"t{axis}", "loss": along(axis)} for axis in (0, 1)])
    rows = bank.read()
    assert np.array_equal(tasks.at(rows).losses(rows["outcomes"]), rows["outcomes"][..., :2].mT)


def test_a_model_in_another_unit_is_refused(bank):
    class PerMinute(examples.Glider):
        def predict(self, query):
            return super().predict(query) * (1, 1, 60, 60)

    with pytest.raises(RaycascadeError, match="but component 2 is 60 times too large, component 3"):
        raycascade.evaluate(bank, [PerMinute])


def test_a_crash_names_the_model_and_the_seed(bank, monkeypatch):
    from raycascade.engine import scheduler

    monkeypatch.setitem(scheduler.ATTEMPTS, "died", 1)
    message = refusal("eval", bank.folder, "--model", "tests.examples:Faulty,fault=crash,seed=90")
    assert "The model 'Faulty' died" in message
    assert "on seed 90" in message
    assert message.endswith("--resume reuses them.\n")


def test_actors_that_disagree_are_refused(bank):
    class Unseeded(examples.Glider):
        batch_size = 1

        def __init__(self):
            super().__init__(np.random.default_rng().uniform())

        def predict(self, query):
            time.sleep(0.03)
            return super().predict(query)

    with pytest.raises(RaycascadeError, match="differs from one actor to the next"):
        raycascade.evaluate(bank, [Unseeded], workers=2)


def test_random_weights_are_the_same_in_every_actor_if_torch_comes_late(bank):
    class Late:
        def __init__(self):
            import torch

            self.weight = torch.randn(20, 4).double().numpy()

        def predict(self, query):
            return query.actions.reshape(-1, 16, 20) @ self.weight

    models = raycascade.evaluate(bank, {"a": Late, "b": Late})["models"]
    assert models["a"]["weights_sha256"] == models["b"]["weights_sha256"]


def test_a_bank_in_other_libraries(bank):
    import torch

    rows = bank.to_numpy()
    assert np.array_equal(bank.to_polars()["outcomes"].to_numpy(), rows["outcomes"])
    batch = next(iter(torch.utils.data.DataLoader(bank.to_torch(size=8), batch_size=5)))
    assert np.array_equal(batch["consequences"], rows["consequences"][:5])
    assert np.array_equal(batch["frames"], bank.query(5).frames(8))
    taken = bank.to_ray(["seed", "outcomes"]).take_batch(1000)
    assert np.array_equal(taken["outcomes"][taken["seed"].argsort()], rows["outcomes"])
    with pytest.raises(RaycascadeError, match="has no 'features'"):
        bank.to_polars(["features"])


def test_a_build_from_a_notebook_s_class_and_function(tmp_path):
    class Heavy(examples.Restoring):
        def step(self, action):
            super().step(action / 2)

    bank = raycascade.build_bank(tmp_path, Heavy, 9, candidates=examples.fan, shard_size=4)
    rows = bank.read()
    assert np.array_equal(
        rows["outcomes"], examples.glide(rows["state"][:, None], rows["actions"] / 2)
    )
    assert (
        raycascade.build_bank(tmp_path, Heavy, 9, candidates=examples.fan).manifest == bank.manifest
    )


def test_a_bank_is_not_taken_for_that_of_another_closure(tmp_path):
    def scaled(scale):
        return lambda state, rng: rng.uniform(-scale, scale, (2, 1, 2))

    small_bank(tmp_path, examples.Puck, 3, candidates=scaled(0.1))
    with pytest.raises(RaycascadeError, match="other settings"):
        raycascade.build_bank(tmp_path, examples.Puck, 3, candidates=scaled(0.3))


def test_a_build_from_a_file_with_another_encoder_feeds_a_model(tmp_path):
    import timm
    import torch

    class Reading:
        def predict(self, query):
            assert query.features.shape[1:] == (16, 512)
            return query.actions[:, :, 0, [0, 1, 0]] * query.state[:, None, :1]

    starts = [[100, 100 + 30 * row, 250, 250, row] for row in range(5)]
    np.savez(file := tmp_path / "starts.npz", starts=starts)
    encoder = {"encoder": "resnet18.a1_in1k", "precision": "float32"}
    bank = raycascade.build_bank(tmp_path / "b", "pusht", starts=file, shard_size=2, **encoder)
    assert bank.read()["state"] == pytest.approx(np.array(starts))
    local = {"file": load_weights(None, "resnet18.a1_in1k").path}
    model = timm.create_model("resnet18.a1_in1k", True, pretrained_cfg_overlay=local).eval()
    views = bank.query().frames(224, "bicubic-antialias", crop=True) / 255
    pixels = torch.tensor((views - (0.485, 0.456, 0.406)) / (0.229, 0.224, 0.225)).float()
    with torch.no_grad():
        grid = torch.nn.functional.adaptive_avg_pool2d(
            model.forward_features(pixels.movedim(3, 1)), 4
        )
    assert bank.read()["features"] == pytest.approx(grid.flatten(2).mT.numpy(), abs=0.05)
    reading = raycascade.evaluate(bank, [Reading])["models"]["Reading"]
    assert (reading["inputs"], reading["privileged"]) == (["features", "state"], True)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--model", GLIDER, "--model", f"{GLIDER},drag=1"], "2 models have the label 'Glider'"),
        (["--model", "tests.examples:Puck"], "neither predict(query) nor score(query, tasks)"),
        (["--model", f"{GLIDER},width=3"], "unexpected keyword argument 'width'"),
        (["--model", GLIDER, "--gpus", "999"], "too few for 999 GPUs"),
        (["--model", GLIDER, "--tasks", "none.toml"], "There is no file none.toml"),
    ],
)
def test_refusals(bank, options, message):
    assert message in refusal("eval", bank.folder, *options)


def test_a_folder_is_for_one_bank(bank, evaluated, tmp_path):
    other = small_bank(tmp_path / "other", examples.Puck, 3)
    assert "another bank" in refusal("eval", other.folder, "--model", GLIDER, "--out", evaluated[0])
    assert "other files" in refusal("eval", other.folder, "--model", GLIDER, "--out", bank.folder)
