import numpy as np
import pytest

from raycascade.errors import RaycascadeError
from raycascade.studies.occlusion import dreams
from raycascade.studies.occlusion.controllers.contract import play_all, states_of
from raycascade.studies.occlusion.controllers.references import Sticky
from raycascade.studies.occlusion.recipes import TrackerRecipe
from raycascade.studies.occlusion.tracker import motion
from raycascade.studies.occlusion.tracker.agent import Tracker, TrackerAgent
from raycascade.studies.occlusion.tracker.training import fit_tracker, train_controller
from raycascade.studies.occlusion.visits import contact_share
from raycascade.worlds.occlusion.geometry import BAND
from raycascade.worlds.occlusion.render import render


def footage(band=BAND, episodes=80):
    played = play_all(Sticky, band, range(episodes))
    return render(states_of(played), band), played["actions"]


@pytest.fixture(scope="module")
def model():
    return fit_tracker(*footage(), 0)


def test_it_learns_the_world_s_constants(model):
    laws = model["laws"]
    assert laws[: motion.HEIGHT + 1] == pytest.approx([0.022, *[0.08, 0.92] * 3, 0.125], abs=0.003)
    assert laws[motion.SPIN] == pytest.approx(0.35, abs=0.03)
    assert laws[motion.MOVES :] == pytest.approx([-0.03, 0, 0.03], abs=0.0005)


@pytest.mark.slow
def test_it_knows_no_palette_size_or_meaning_of_an_action():
    frames, actions = footage()
    # Other colours, and a border that shrinks the world to 0.8 of the frame.
    frames = np.pad(255 - frames[..., ::-1], [(0, 0), (0, 0), (8, 8), (8, 8), (0, 0)])
    laws = fit_tracker(frames, (actions + 1) % 3, 0)["laws"]
    assert laws[:3] == pytest.approx([0.8 * 0.022, 0.1 + 0.8 * 0.08, 0.1 + 0.8 * 0.92], abs=0.002)
    assert laws[motion.MOVES :] == pytest.approx([0.024, -0.024, 0], abs=0.0005)


def test_a_sliver_gives_the_centre(model):
    states = states_of(play_all(Sticky, BAND, range(500, 520))).reshape(-1, 7)
    seen = Tracker(model).detector.locate(render(states, BAND))
    slivers = (seen[:, 0] > 0) & (seen[:, 0] < 0.05)
    assert slivers.sum() > 50
    assert abs(seen[slivers, 1:] - states[slivers][:, [0, 1, 4]]).max() < 0.008


@pytest.mark.slow
def test_a_controller_from_its_dream_plays_well_and_is_reproducible(model):
    recipe, before = TrackerRecipe(generations=40, starts=64), np.random.get_state()[1]  # noqa: NPY002
    first, again = (train_controller(model, recipe, 3)["best"] for _ in range(2))
    assert np.array_equal(first, again)
    assert np.array_equal(before, np.random.get_state()[1])  # noqa: NPY002
    played = play_all(lambda *_: TrackerAgent(Tracker(model), first), BAND, range(1000, 1300))
    assert contact_share(played, BAND) > 0.95


@pytest.mark.slow
def test_the_dream_check_tells_a_live_dream_from_a_frozen_or_hazy_one(model):
    class Frozen(Tracker):
        def pictures(self, codes):
            return super().pictures(codes[[0] * len(codes)])

    class Hazy(Tracker):
        def pictures(self, codes):
            return self.detector.background + np.full((len(codes), 64, 64, 3), (20, 0, 0), np.uint8)

    runs = dreams.real_runs(BAND, np.arange(2000, 2200))
    hidden = dreams.hidden_starts(runs, BAND)
    real = dreams.liveliness(dreams.watch_reality(runs, BAND), hidden)
    live, frozen, hazy = (
        dreams.liveliness(dreams.watch_dreams(lambda k=kind: k(model), runs, BAND, 0, 0), hidden)
        for kind in (Tracker, Frozen, Hazy)
    )
    assert (real["alive"], live["alive"], frozen["alive"], hazy["present"]) == (
        True,
        True,
        False,
        0,
    )
    assert live["arrivals"] == pytest.approx(real["arrivals"], abs=0.15)
    beneath = states_of(runs)[:, dreams.WARM_FRAMES - 1 :, 1] < BAND[0]
    true_arrivals = (beneath[:, 1:] & ~beneath[:, :-1]).sum(axis=1).mean()
    assert real["arrivals"] == pytest.approx(true_arrivals, abs=0.25)  # Whole pixels.


@pytest.mark.parametrize("band", [(0, 1), (0, 0.63), (0.01, 0.63), (0.13, 1.0), (0.5, 1.0)])
@pytest.mark.slow
def test_a_band_that_hides_too_much_is_refused(band):
    with pytest.raises(RaycascadeError, match="band"):
        fit_tracker(*footage(band, 50), 0)
