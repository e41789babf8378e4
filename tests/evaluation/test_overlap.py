"""Near copies of training states are refused, and fresh states are not."""

from itertools import count

import numpy as np
import pytest

from raycascade import RaycascadeError
from raycascade.evaluation.exact_copies import exact_copies
from raycascade.evaluation.overlap import require_apart
from raycascade.evaluation.trajectories import connected_groups, consecutive_rows
from tests import examples as examples
from tests.examples import small_bank

ONE_STEP = {"candidates": "random,count=2,length=1", "goals": False}
STATES = 200


class Slider:
    action_low, action_high, size = [-1, -1], [1, 1], 2

    def reset(self, seed):
        self.place(np.random.default_rng(seed).uniform(-1, 1, self.size))

    def place(self, state):
        self.x = state

    def step(self, action):
        self.x = self.x + 0.1 * np.resize(action, self.size)

    def state(self):
        return self.x


class Line(Slider):
    size = 1


class Wide(Slider):
    size = 300


class Cornered(Slider):
    def reset(self, seed):
        super().reset(seed)
        self.x = np.clip(1.15 * self.x, -1, 1)

    def step(self, action):
        self.x = np.clip(self.x + action, -1, 1)


class Grid(Slider):
    discrete = True

    def reset(self, seed):
        self.place(np.random.default_rng(seed).integers(0, 30, 2).astype(float))

    def step(self, action):
        self.x = self.x + action


class Levels(Slider):
    def reset(self, seed):
        rng = np.random.default_rng(seed)
        self.place(np.array([rng.integers(20), rng.integers(2) + 0.01 * rng.normal()]))


class NarrowSeeds(Slider):
    def reset(self, seed):
        self.place(np.random.RandomState(seed).uniform(-1, 1, 2))


@pytest.fixture
def build(tmp_path):
    """Banks of one-step candidates: from a first seed, or from the arrays of a file."""
    names = count()

    def bank(env, first_seed=0, **arrays):
        folder = tmp_path / str(next(names))
        if not arrays:
            return small_bank(folder, env, STATES, first_seed, STATES, **ONE_STEP)
        np.savez(file := folder.with_suffix(".npz"), **arrays)
        return small_bank(folder, env, len(arrays["starts"]), 0, 1000, starts=file, **ONE_STEP)

    return bank


def overlaps(bank, training):
    try:
        require_apart(bank, training)
    except RaycascadeError as error:
        return "are also in the training bank" in str(error)
    return False


@pytest.mark.parametrize(
    "env", ["pusht-contact", "occlusion", examples.Puck, Slider, Wide, Cornered]
)
def test_each_kind_of_copy_is_refused_in_any_order(build, env):
    training, rng = build(env), np.random.default_rng(0)
    rows = training.read()
    chosen = rng.permutation(STATES)[:60]
    states = rows["state"][chosen]
    copies = {
        "float32": states.astype(np.float32),
        "rounded": states.round(4),
        "noisy": states + 1e-7 * rng.normal(size=states.shape),
        "next": rows["outcomes"][chosen, 1],
    }
    passed = [kind for kind in copies if not overlaps(build(env, starts=copies[kind]), training)]
    assert passed == []
    assert overlaps(training, build(env, starts=copies["rounded"]))


@pytest.mark.parametrize(
    "env", ["pusht-contact", "occlusion", examples.Puck, Slider, Line, Wide, Cornered, Grid, Levels]
)
@pytest.mark.slow
def test_fresh_states_pass(build, env):
    training, fresh = build(env), build(env, 10**6).read()
    from_file = build(env, starts=training.read()["state"])
    for states in (fresh["state"], fresh["state"].round(4), fresh["outcomes"][:, 0]):
        bank = build(env, starts=states)
        assert (overlaps(bank, training), overlaps(bank, from_file)) == (False, False)


@pytest.mark.slow
def test_a_few_fresh_states_pass_where_states_clump(build):
    training, fresh = build(Levels), build(Levels, 10**6).read()["state"]
    for few in np.split(fresh, 20):
        assert not overlaps(build(Levels, starts=few), training)


def test_one_copy_among_fresh_states_is_named(build):
    training, states = build("pusht-contact"), build("pusht-contact", 10**6).read()["state"].copy()
    states[17] = training.read()["state"][3].round(2)
    with pytest.raises(RaycascadeError, match=r"^1 of the 200 states .* first seed 17\."):
        require_apart(build("pusht-contact", starts=states), training)


def test_copies_on_a_grid_are_told_from_its_coincidences(build):
    training = build(Grid)
    shuffled = np.random.default_rng(0).permutation(training.read()["state"])
    assert overlaps(build(Grid, starts=shuffled), training)


def test_seeds_that_a_simulator_cannot_tell_apart_are_one_episode(build):
    with pytest.raises(RaycascadeError, match=r"^50 of the 200 states"):
        require_apart(build(NarrowSeeds, 2**40 + 150), build(NarrowSeeds))


def recorded(first_seed, folder):
    """(episodes, steps, state) of PushT."""
    query = small_bank(folder, "pusht-contact", 30, first_seed, 30).query(30)
    return np.stack([query.past(back).state for back in range(9, -1, -1)], axis=1)


@pytest.mark.parametrize("is_named", [True, False])
def test_other_steps_of_the_same_episodes_are_refused(build, tmp_path, is_named):
    seen, fresh = recorded(0, tmp_path / "seen"), recorded(100, tmp_path / "fresh")

    def bank(episodes, mask):
        ids = {"episode": np.nonzero(mask)[0]} if is_named else {}
        return build("pusht-contact", starts=episodes[mask], **ids)

    steps = np.tile(np.arange(10), (30, 1))
    at_random = np.random.default_rng(0).random(steps.shape) < 0.8
    for in_training in (steps % 2 == 0, steps < 5, at_random):
        training = bank(seen, in_training)
        assert overlaps(bank(seen, ~in_training), training)
        assert not overlaps(bank(fresh, ~in_training), training)


def test_ids_show_episodes_that_are_too_dense_to_show_otherwise(build):
    rng = np.random.default_rng(0)
    first, fresh = rng.uniform(-1, 1, (2, 1000, 2))
    later, order = first + rng.normal(0, 0.1, first.shape), rng.permutation(1000)
    training = build(Slider, starts=first, episode=np.arange(1000))
    assert overlaps(build(Slider, starts=later[order], episode=order), training)
    assert not overlaps(build(Slider, starts=fresh, episode=order), training)


def test_episodes_are_found_in_order_and_shuffled_but_not_among_independent_rows():
    rng = np.random.default_rng(0)
    walks = 10 * rng.normal(size=(20, 1, 4)) + np.linspace(0, 1, 10)[:, None]
    places, episodes = walks.reshape(200, 4), np.arange(20).repeat(10)
    assert np.array_equal(consecutive_rows(places), episodes)
    order = rng.permutation(200)
    found = connected_groups(places[order])
    assert np.array_equal(found[:, None] == found, episodes[order, None] == episodes[order])
    for size in (2, 3, 5):
        independent = rng.normal(size=(500, size))
        assert (consecutive_rows(independent), connected_groups(independent)) == (None, None)


@pytest.mark.parametrize(("size", "kind"), [(1, np.float64), (2, np.float64), (2, np.float32)])
def test_one_exact_copy_is_found_beside_states_that_meet_at_limits(size, kind):
    theirs, ours = np.random.default_rng(0).uniform(-1.2, 1.2, (2, 300, size)).clip(-1, 1)
    assert not len(exact_copies(ours, theirs))
    assert not len(exact_copies(ours.round(1), theirs.round(1)))
    ours[7] = theirs[(abs(theirs) < 1).all(axis=1)][0].astype(kind)
    assert exact_copies(ours, theirs).tolist() == [7]
