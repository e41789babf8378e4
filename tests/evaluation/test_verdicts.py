"""What an evaluation may claim, and what it refuses. None of it needs Ray."""

import html

import numpy as np
import polars as pl
import pytest

import raycascade
from raycascade import RaycascadeError
from raycascade.evaluation.episodes import Episodes
from raycascade.evaluation.exchange import queries_digest
from raycascade.report.evaluation_findings import findings
from tests.examples import small_bank
from tests.support import invoke

pytestmark = pytest.mark.usefixtures("without_ray")


@pytest.fixture(scope="module")
def bank(tmp_path_factory):
    return small_bank(tmp_path_factory.mktemp("pusht"), "pusht", 600, shard_size=250)


def true_losses(bank):
    tasks = bank.tasks(query=bank.query(len(bank)))
    return tasks.losses(bank.to_numpy()["consequences"]).mean(axis=1)


def saved(bank, file, **arrays):
    digest = queries_digest(bank.manifest, bank.tasks())
    np.savez(file, digest=digest, seed=bank.manifest.seeds(), **arrays)
    return str(file)


def with_errors(bank, folder, errors, methods):
    true, rng = bank.to_numpy()["consequences"], np.random.default_rng(0)
    files = (
        saved(bank, folder / f"m{index}.npz", consequences=rng.normal(true, error))
        for index, error in enumerate(errors)
    )
    models = [f"{file},method={method}" for file, method in zip(files, methods, strict=True)]
    return raycascade.evaluate(bank, models, draws=1000, out=folder / "out")


def test_a_gap_within_the_spread_of_checkpoints_is_no_win(bank, tmp_path):
    result = with_errors(bank, tmp_path, [0.02, 0.03, 0.1, 0.03, 0.1, 0.15], "AAABBB")
    gap = result["methods"]["A"]["minus"]["methods"]["B"]
    assert gap["estimate"] < 0 < gap["high"]
    assert gap["verdict"] == "unclear"
    assert result["models"]["m0"]["minus"]["models"]["m5"]["verdict"] == "better"
    assert findings(result)[0].startswith("The method A is not clearly different from B")


def test_a_gap_beyond_that_spread_is_a_win(bank, tmp_path):
    result = with_errors(bank, tmp_path, [0.01, 0.011, 0.012, 0.2, 0.21, 0.22], "AAABBB")
    assert result["methods"]["B"]["minus"]["methods"]["A"]["verdict"] == "worse"
    assert findings(result)[0].startswith("The method A decides better than B")


def test_one_checkpoint_gives_no_verdict_on_its_method(bank, tmp_path):
    result = with_errors(bank, tmp_path, [0.01, 0.2], "AB")
    gap = result["methods"]["A"]["minus"]["methods"]["B"]
    assert (gap["low"], gap["high"], gap["verdict"]) == (None, None, "untested")
    assert "no verdict on the methods A and B" in (tmp_path / "out/report.html").read_text()


def test_among_many_equal_models_none_wins(bank, tmp_path):
    result = with_errors(bank, tmp_path, [0.05] * 16, "A" * 16)
    gaps = [gap for row in result["models"].values() for gap in row["minus"]["models"].values()]
    assert any(gap["high"] < 0 for gap in gaps)
    assert {gap["verdict"] for gap in gaps} == {"unclear"}
    assert {gap["simultaneous"]["family"] for gap in gaps} == {120}
    assert not any("decides better than m" in sentence for sentence in findings(result))


def test_a_clear_loss_is_called_a_loss(bank, tmp_path):
    model = saved(bank, tmp_path / "m.npz", costs=-true_losses(bank))
    said = invoke("eval", bank.folder, "--model", model, "--out", tmp_path / "out").stdout
    for text in said, html.unescape((tmp_path / "out/report.html").read_text()):
        assert "m decides worse than actions_only, best_constant and random." in text
        assert "not clearly better" not in text


def from_file(folder, **arrays):
    np.savez(folder / "starts.npz", **arrays)
    states = len(next(iter(arrays.values())))
    return small_bank(folder / "bank", "pusht", states, shard_size=64, starts=folder / "starts.npz")


def failing_in_odd_episodes(folder, episodes, **arrays):
    folder.mkdir()
    bank = from_file(folder, **arrays)
    costs = true_losses(bank) * np.where(episodes % 2, -1, 1)[:, None]
    return raycascade.evaluate(
        bank, [saved(bank, folder / "m.npz", costs=costs)], out=folder / "out"
    )


@pytest.mark.parametrize("told_by", ["episode", "seeds", "starts"])
@pytest.mark.slow
def test_rows_of_one_episode_count_as_one(bank, tmp_path, told_by):
    episodes = np.random.default_rng(0).permutation(np.arange(20).repeat(15))
    starts = bank.read()["state"][episodes]
    arrays = {
        "episode": {"starts": starts + 1e-9 * np.arange(300)[:, None], "episode": episodes},
        "seeds": {"seeds": episodes},
        "starts": {"starts": starts},
    }
    once = failing_in_odd_episodes(tmp_path / "once", np.arange(20), seeds=np.arange(20))
    often = failing_in_odd_episodes(tmp_path / "often", episodes, **arrays[told_by])
    assert (often["states"], often["clusters"]) == (300, 20)
    expected = once["models"]["m"]["intervals"]["regret"]
    assert often["models"]["m"]["intervals"]["regret"] == pytest.approx(expected, rel=0.02)
    assert pl.read_parquet(tmp_path / "often/out/states.parquet")["episode"].n_unique() == 20


def test_one_episode_is_refused(tmp_path):
    with pytest.raises(RaycascadeError, match="come from one episode"):
        failing_in_odd_episodes(tmp_path / "one", np.zeros(5), seeds=np.full(5, 7))


def test_the_baseline_s_folds_keep_an_episode_together():
    episodes = Episodes.of_rows(
        {"seed": np.arange(10, 16), "episode": np.array([7, 3, 7, 9, 3, 9])}
    )
    assert episodes.folds(np.arange(10, 16), 5).tolist() == [1, 0, 1, 2, 0, 2]


@pytest.mark.parametrize(
    ("factors", "message"),
    [
        ([512, 512, np.pi], r"0 is 51\d times too large, component 1 is 51\d times"),
        ([1, 1, np.pi], r"but component 2 is 3\.1\d times too large"),
        ([1, 0.01, 1], "but component 1 is .* times too small"),
    ],
)
def test_predictions_in_another_unit_are_refused(bank, tmp_path, factors, message):
    good = np.random.default_rng(0).normal(bank.to_numpy()["consequences"], 0.005)
    with pytest.raises(RaycascadeError, match=f"'m' predicts in the wrong unit.*{message}"):
        raycascade.evaluate(bank, [saved(bank, tmp_path / "m.npz", consequences=good * factors)])


def test_huge_noise_is_scored(bank, tmp_path):
    noise = np.random.default_rng(0).normal(0, 512, (600, 5, 3))
    result = raycascade.evaluate(bank, [saved(bank, tmp_path / "m.npz", consequences=noise)])
    random = result["baselines"]["random"]["regret"]
    assert result["models"]["m"]["regret"] == pytest.approx(random, rel=0.2)
