import numpy as np
import pytest

from raycascade.banks.bank import Bank
from raycascade.errors import RaycascadeError
from raycascade.sims.requests import make_world
from raycascade.studies.occlusion.controllers.contract import play, states_of
from raycascade.studies.occlusion.controllers.references import COLLECTORS
from raycascade.worlds.occlusion.geometry import BAND, CONTACT, Y
from raycascade.worlds.occlusion.render import BALL_PIXELS, ball_in_rows, render, visible_share
from tests.support import invoke, succeeds
from tools.benchmarks.paddle_peer import Paddle

SEEDS = np.arange(60)


@pytest.fixture(scope="module")
def episodes():
    return play(COLLECTORS["mix"](BAND, SEEDS), BAND, SEEDS)


def test_steps_match_a_plain_implementation(episodes):
    states = states_of(episodes)
    assert states[..., CONTACT].sum() > 50
    for seed, actions, expected in zip(SEEDS, episodes["actions"].tolist(), states, strict=True):
        world = Paddle(seed)
        for action, state in zip(actions, expected[1:], strict=True):
            assert world.step(action) == state[CONTACT]
        plain = world.x, world.y, world.vx, world.vy, world.paddle
        np.testing.assert_allclose(plain, expected[-1, :5], atol=1e-9)


@pytest.mark.parametrize("band", [BAND, (0.045, 0.63), (0.13, 0.78), (0, 1), (0.5, 0.501)])
def test_frames_match_a_plain_implementation(episodes, band):
    states = states_of(episodes).reshape(-1, 7)
    states = np.concatenate([states[::97], states[np.argsort(states[:, Y])[:200:2]]])
    world = Paddle(0, band)
    for state, frame in zip(states, render(states, band), strict=True):
        world.x, world.y, _, _, world.paddle = state[:5]
        assert np.array_equal(frame, world.render())


def test_the_visible_share_is_what_the_pixels_show(episodes):
    states = states_of(episodes)[:5].reshape(-1, 7)
    shares = visible_share(states[:, Y], BAND)
    for sharp, tolerance in (False, 0.03), (True, 0.1):
        areas = ball_in_rows(render(states, BAND), 0, 64, sharp)[:, 0]
        np.testing.assert_allclose(areas / BALL_PIXELS, shares, atol=tolerance)
    assert visible_share(np.array([0.13, 0.21, 0.55, 0.63, 0.71]), BAND) == pytest.approx(
        [0.5, 0, 0, 0.5, 1], abs=1e-9
    )


@pytest.mark.parametrize(
    "state", [[0.5, 0.5, 0.022, 0], [2, 0.5, 0.022, 0, 0.5], [0.5, 0.5, 1, 0, 0.5], [0.5] * 9]
)
def test_impossible_starts_are_refused(state):
    simulator = make_world("occlusion", {}, "test")[0].simulator()
    assert simulator.place(np.array([[0.5, 0.5, 0.022, 0, 0.5]])).states.shape == (1, 7)
    with pytest.raises(RaycascadeError, match="A paddle state is"):
        simulator.place(np.array([state], float))


def test_a_bank_builds_verifies_and_previews(tmp_path):
    bank, picture = tmp_path / "bank", tmp_path / "preview.png"
    succeeds("bank", "build", "--env", "occlusion,band=[0.1,0.5]", "--states", 40, "--out", bank)
    assert Bank(bank).manifest.world.band == (0.1, 0.5)
    outcomes = Bank(bank).read()["outcomes"]
    assert outcomes.shape == (40, 16, 7)
    assert (np.ptp(outcomes[..., 4], axis=1) > 0).all()
    assert "40 states replayed" in succeeds("bank", "verify", bank, "--replay", "all").stdout
    assert invoke("bank", "show", bank, "--preview", picture).exit_code == 0
    assert picture.stat().st_size > 1000
