"""Closed loops, from one episode to the report."""

import base64
import io
import re

import numpy as np
import pytest
from PIL import Image

import raycascade
from raycascade.sims.requests import make_world
from raycascade.studies.cascade.run import CascadeRun
from raycascade.worlds.pusht.loop import has_arrived
from tests.support import invoke, read, refusal, succeeds

pytestmark = pytest.mark.shared_ray

WORLD, _ = make_world("pusht-loop", {}, "a test")
STUDY = """
world = "pusht-loop"
pairs = [1]
latent_size = 4
encoder = "resnet18.a1_in1k"
banks = { training = 30, physics = 60, router = 20, validation = 12 }
medium = { kind = "pose", view = "pixels", hidden = [8], epochs = 1 }
full = { kind = "pose", hidden = [16], epochs = 2 }
router = { hidden = [8], epochs = 3 }
timing = { warmups = 2, rounds = 2, repeats = 10, queries = 5 }
audits.main = { banks = { only = 5 }, episodes = 3, draws = 1000, random_policies = 10 }
"""


@pytest.fixture(scope="module")
def looped(tmp_path_factory):
    home = tmp_path_factory.mktemp("loop")
    (home / "study.toml").write_text(STUDY)
    succeeds("run", home / "study.toml", "--out", home / "run", "--workers", 1)
    return CascadeRun(home / "run")


def test_every_policy_plays_the_audit_s_starts_and_goals(looped):
    seal = looped.served_seal()
    episodes, audit = (
        looped.episodes(looped.record.audits[0]),
        read(looped.folder / "report.json")["audits"],
    )
    bank = raycascade.Bank(looped.folder / "audits" / seal.label / "banks" / "only")
    rows, loop = bank.head(3), audit["main"]["closed_loop"]
    assert np.array_equal(episodes["goal"], rows["goal"])
    for policy, result in loop["policies"].items():
        states = episodes[f"{policy}.states"]
        assert np.array_equal(states[:, 0], rows["state"])
        error = np.linalg.norm(states[:, -1, 2:4] - rows["goal"][:, 2:4], axis=1)
        assert result["error_px"]["estimate"] == pytest.approx(error.mean())
        # An episode stops at its first arrival, and only then.
        under_way = ~has_arrived(states[:, :-1], rows["goal"][:, None])
        assert np.array_equal(episodes[f"{policy}.picks"] >= 0, under_way)
    success = {policy: each["success"]["estimate"] for policy, each in loop["policies"].items()}
    assert list(success) == ["medium", "full", "router", "oracle", "random"]
    assert success["oracle"] > success["random"]
    gap = loop["comparisons"]["oracle"]["success"]["estimate"]
    assert gap == pytest.approx(success["router"] - success["oracle"])
    assert (loop["pilot"]["episodes"], loop["episodes"]) == (12, 3)
    for rate in (each["success"] for each in loop["policies"].values()):
        assert rate["high"] - rate["low"] > 0.7  # Three episodes say little.
    assert invoke("replay", looped.folder).exit_code == 0


def test_the_served_cascade_needs_no_centre_and_decides_as_audited(looped):
    (scores,) = looped.scores(looped.current_audits()["main"]).values()
    bank = raycascade.Bank(next(looped.folder.glob("audits/*/banks/only")))
    given = {"pusher": scores["state"][:, :2], "goal": scores["goal"][:, 2:]}
    cascade = raycascade.Cascade.load(looped.folder, policy="medium")
    served = cascade.decide(0, frame=bank.query().frames(), actions=scores["actions"], **given)
    losses = WORLD.tasks().at(scores).losses(scores["medium"][:, 0])
    assert np.array_equal(served.candidate, losses[:, 0].argmin(axis=1))
    with pytest.raises(raycascade.RaycascadeError, match="Give the goal as 3 finite numbers"):
        cascade.decide(
            0, frame=bank.query().frames(), actions=scores["actions"], pusher=given["pusher"]
        )


def test_the_page_has_labelled_animations(looped):
    page = (looped.folder / "report.html").read_text()
    gifs = re.findall(r'data:image/gif;base64,([^"]+)"[^>]*>\s*<figcaption><b>(\w+)', page)
    assert [label for _, label in gifs] == ["Typical", "Selected", "Selected"]
    assert Image.open(io.BytesIO(base64.b64decode(gifs[0][0]))).n_frames > 10


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("episodes = 3", "episodes = 6", "no more than the bank has states"),
        ('"pusht-loop"', '"pusht"', "need pusht-loop's own task"),
        ('"pusht-loop"', '"pusht-contact"', "a pose model needs"),
        ('kind = "pose", hidden = [16]', 'kind = "posy"', "a kind is direct or pose"),
    ],
)
def test_bad_studies(tmp_path, old, new, message):
    (tmp_path / "s.toml").write_text(STUDY.replace(old, new))
    assert message in refusal("run", tmp_path / "s.toml", "--plan")
