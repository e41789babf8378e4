"""The published figures are from the tables of latent-physics-wm, version 3.1."""

import json

import numpy as np
import pytest

import raycascade
from raycascade.errors import RaycascadeError
from raycascade.studies.occlusion.controllers.references import RULES
from tests.support import invoke, refusal

pytestmark = pytest.mark.usefixtures("without_ray")

CONTROLLERS = """
import numpy as np

def still(frames, action=1):
    return np.full(len(frames), action)

class Oracle:
    privileged = True
    def reset(self, episodes): pass
    def act(self, states):
        gap = states[:, 0] - states[:, 4]
        return 1 + np.sign(gap) * (abs(gap) >= 0.04)

class Forgetful:
    def act(self, frames): return [1] * len(frames)

def single(frames): return 1
def broken(frames): return 1 / 0
"""


def evaluate(*options):
    return json.loads(invoke("occlusion", "eval", "--json", *options).stdout)


@pytest.fixture
def mine(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "mine.py").write_text(CONTROLLERS)


@pytest.mark.parametrize(
    ("name", "counts", "bins", "reach", "blind"),
    [
        ("oracle", (250, 252), [72, 102, 76], [1, 1, 1, 0.97, 0.96, 1, 1], (0.509, 0.456, 0.793)),
        ("wait_and_see", (130, 255), [63, 112, 78], [1, 0.96, 0.5, 0.24, 0, 0, 0], (0, 0, 0)),
        ("stay", (102, 266), [91, 91, 82], [1, 0.67, 0.02, 0, 0, 0, 0], (0, 0, 0)),
    ],
)
def test_the_published_figures(name, counts, bins, reach, blind):
    policy = evaluate()["policies"][name]
    assert (policy["interceptions"], policy["visits"]) == counts
    assert [policy["moves"][move]["visits"] for move in ("short", "medium", "long")] == bins
    assert [round(each["interceptions"] / each["visits"], 2) for each in policy["reach"]] == reach
    assert (
        tuple(round(policy["blind"][k], 3) for k in ("moving", "toward", "displacement")) == blind
    )


def test_the_published_interval_and_other_band():
    score = evaluate()["policies"]["wait_and_see"]["score"]
    assert (score["low"], score["high"]) == pytest.approx((0.44, 0.58), abs=0.011)
    oracle = evaluate("--episodes", 60, "--first-seed", 6100, "--band", 0.13, 0.78)["policies"][
        "oracle"
    ]
    assert round(oracle["score"]["estimate"], 2) == 0.97
    assert round(oracle["blind"]["displacement"], 3) == 0.835


def test_a_rule_with_no_memory_is_strong_until_the_band_reaches_the_paddle():
    usual, deep = (evaluate("--band", low, 0.63)["policies"] for low in (0.13, 0.045))
    assert list(usual) == ["oracle", "wait_and_see", "stay", "random", "memoryless", "ideal_memory"]
    assert usual["memoryless"]["score"]["estimate"] == pytest.approx(0.90, abs=0.01)
    assert usual["ideal_memory"]["contact"]["estimate"] == pytest.approx(0.98, abs=0.01)
    assert (
        deep["memoryless"]["contact"]["high"] < 0.75 < 0.9 < deep["ideal_memory"]["contact"]["low"]
    )
    assert deep["memoryless"]["contacts"] < deep["memoryless"]["interceptions"]


@pytest.mark.usefixtures("mine")
@pytest.mark.slow
def test_users_controllers_play_the_same_starts():
    chosen = ["--controller", "mine.py:still,label=[b]=1", "--controller", "mine.py:Oracle"]
    result = evaluate("--episodes", 300, *chosen)
    policies = result["policies"]
    assert policies["[b]=1"] == policies["stay"]
    assert policies["Oracle"] == policies["oracle"]
    assert result["strongest_memoryless"].startswith("sliver")
    assert {name: each["clears"] for name, each in result["comparisons"].items()} == {
        "[b]=1": False
    }


@pytest.mark.slow
def test_no_rule_without_memory_is_said_to_have_it():
    rules = {f"my-{name}": make((0.13, 0.63), None) for name, make in RULES.items()}
    result = raycascade.evaluate_controllers(rules, episodes=200)
    assert len(result["comparisons"]) > 10
    assert not any(each["clears"] for each in result["comparisons"].values())


@pytest.mark.usefixtures("mine")
@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--controller", "mine.py:still,action=-1"], "or 2 (right), not -1"),
        (["--controller", "mine.py:still,action=0.5"], "not 0.5"),
        (["--controller", "mine.py:single"], "shape (150,), but got shape ()"),
        (["--controller", "mine.py:broken"], "raised ZeroDivisionError"),
        (["--controller", "mine.py:Forgetful"], "needs reset(episodes)"),
        (["--controller", "mine.py:still,label=oracle"], "'oracle' is taken"),
        (["--controller", "mine.py:still"] * 2, "Two controllers are named"),
        (["--band", 0.6, 0.2], "LOW < HIGH"),
        (["--band", "nan", 0.2], "band"),
        (["--episodes", 10**9], "100000"),
        (["--first-seed", -1], "first_seed"),
        (["--run", "."], "is not a run"),
    ],
)
def test_mistakes_are_named(options, message):
    assert message in refusal("occlusion", "eval", *options)


def test_a_controller_cannot_change_the_world():
    def vandal(states):
        states[:] = 0.5
        return np.ones(len(states))

    vandal.privileged = True
    policies = raycascade.evaluate_controllers(vandal, episodes=20)["policies"]
    assert policies["vandal"]["reach"] == policies["stay"]["reach"]
    with pytest.raises(RaycascadeError, match="episodes"):
        raycascade.evaluate_controllers(episodes=1)
