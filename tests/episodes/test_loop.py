"""The closed loop, with planners and with policies of their own."""

from types import SimpleNamespace

import numpy as np
import pytest

from raycascade import Needs, RaycascadeError
from raycascade.episodes.loop import run_episodes
from raycascade.episodes.planner import Planner
from raycascade.episodes.references import Oracle, RandomPick
from raycascade.models.query import Start
from raycascade.planning.shooting import shooting
from raycascade.sims.requests import make_world
from raycascade.sims.scenario import draw
from raycascade.worlds.pusht import physics
from tests.examples import ForgetsVelocity, Glider, Puck, Restoring


def play(env, seeds, make_policy, decisions):
    world, _ = make_world(env, {}, "a test")
    start, rows = draw(world, world.simulator(), {"seed": np.array(seeds)})
    task = world.tasks().only(0)
    return run_episodes(world, start, rows, make_policy(task), decisions, task), rows


def oracle(task):
    return Planner(Oracle(), task)


class Counted(Restoring):
    steps = 0

    def step(self, action):
        Counted.steps += 1
        super().step(action)


class Ending(Puck):
    def reset(self, seed):
        super().reset(seed)
        self.left, self.done = 15 + 10 * seed, False

    def step(self, action):
        super().step(action)
        self.left -= 1
        self.done = not self.left


def test_episodes_stop_on_success_whoever_else_plays():
    together, _ = play("pusht-loop", range(5), oracle, 25)
    assert together.succeeded.any()
    assert len(set(together.decisions)) > 1
    for episode in range(5):
        alone, _ = play("pusht-loop", [episode], oracle, 25)
        assert np.array_equal(alone.states[0], together.states[episode])
        assert alone.decisions[0] == together.decisions[episode]
    chance, _ = play("pusht-loop", range(5), lambda task: Planner(RandomPick(), task), 25)
    assert chance.succeeded.sum() < together.succeeded.sum()


def test_an_exact_model_of_the_user_s_plays_as_the_oracle_does():
    exact, _ = play(Puck, range(3), lambda task: Planner(Glider(), task), 4)
    assert np.array_equal(exact.actions, play(Puck, range(3), oracle, 4)[0].actions)


def test_an_episode_stops_where_its_world_ends_it():
    played, _ = play(Ending, range(3), lambda task: Planner(RandomPick(), task), 5)
    assert played.decisions.tolist() == [2, 3, 4]
    assert played.succeeded is None  # The puck's task has no rule for it.


def test_a_late_decision_takes_no_more_steps_than_an_early_one():
    counts = []

    class Counting(Planner):
        def act(self, observations):
            counts.append(Counted.steps)
            return super().act(observations)

    play(Counted, [0], lambda task: Counting(Oracle(), task), 12)
    steps = np.diff(counts)
    assert 0 < steps[-1] <= steps[1]


def test_pusht_plays_each_step_of_its_history_about_once(monkeypatch):
    lengths, play_every_step = [], physics.play_every_step

    def counting(scene, actions, *control):
        lengths.append(len(actions))
        play_every_step(scene, actions, *control)

    monkeypatch.setattr(physics, "play_every_step", counting)
    played, _ = play("pusht-contact", [1], oracle, 40)
    history = played.actions[0, :, :, 0].size
    assert history / 2 < sum(lengths) < 4 * history  # Replaying would take twenty times as many.


def test_a_simulator_that_branches_wrongly_is_caught():
    with pytest.raises(RaycascadeError, match="does not branch exactly"):
        play(ForgetsVelocity, [0], oracle, 3)


@pytest.mark.parametrize(
    ("costs", "needs", "message"),
    [
        (np.full((1, 1, 16), np.nan), None, "NaN or infinity"),
        (np.zeros((1, 16, 1)), None, r"\(states, tasks, candidates\) = \(1, 1, 16\)"),
        (np.zeros((1, 1, 16)), Needs(convention="relative"), "native, not relative"),
    ],
)
def test_a_broken_model_gets_no_success_rate(costs, needs, message):
    model = SimpleNamespace(score=lambda *_: costs, needs=needs)
    with pytest.raises(RaycascadeError, match=message):
        play(Puck, [0], lambda task: Planner(model, task), 2)


@pytest.mark.parametrize(
    ("actions", "message"),
    [(np.full((1, 3, 2), np.nan), "not among this world's"), (np.zeros((1, 2)), r"got \(1, 2\)")],
)
def test_a_broken_policy_gets_none_either(actions, message):
    policy = SimpleNamespace(reset=lambda _: None, act=lambda _: actions)
    with pytest.raises(RaycascadeError, match=message):
        play(Puck, [0], lambda _: policy, 2)


def test_a_policy_sees_each_episode_s_own_goal():
    goals = []

    class Watching(Planner):
        def act(self, observations):
            goals.append((observations.rows["episode"], Start(observations).goal.frames()))
            return super().act(observations)

    play(Ending, range(3), lambda task: Watching(Oracle(), task), 4)
    (_, first), (episodes, last) = goals[0], goals[-1]
    assert episodes.tolist() == [2]
    assert np.array_equal(last, first[episodes])


def test_work_on_the_starts_is_done_once_for_all_rounds():
    calls = []

    class Encoding(Glider):
        def encode(self, starts):
            calls.append(hasattr(starts, "actions"))
            return starts.state

        def predict(self, query):
            query.once(self.encode)
            return super().predict(query)

    def three_rounds(draw, cost):
        return [shooting(lambda _, number=number: draw(number), cost) for number in range(3)][-1]

    play(Puck, range(2), lambda task: Planner(Encoding(), task, three_rounds), 2)
    assert calls == [False, False]
