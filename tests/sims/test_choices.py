"""Starts, candidates, goals and tasks beyond the paper's."""

import cv2
import numpy as np
import pytest
from gym_pusht.envs import PushTEnv
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from raycascade import RaycascadeError
from raycascade.sims.checker import replay_differences
from raycascade.sims.frames import resized
from raycascade.sims.requests import make_world
from raycascade.sims.scenario import draw
from raycascade.sims.task_requests import load_tasks, make_tasks
from raycascade.sims.tasks import tasks_for
from tests import examples as examples
from tests.examples import small_bank
from tests.support import invoke, refusal


def world_of(env, **settings):
    return make_world(env, settings, "a test")[0]


def played(world, states):
    simulator = world.simulator()
    starts, rows = draw(world, simulator, {"seed": np.arange(states)})
    return starts, rows | {"outcomes": simulator.rollout(starts, rows["actions"])}


@pytest.fixture(scope="module")
def contact(tmp_path_factory):
    return small_bank(tmp_path_factory.mktemp("contact"), "pusht-contact", 200, shard_size=80)


def test_mid_episode_starts_and_relative_actions_equal_gym_pusht(contact):
    query, rows = contact.query(12), contact.head(12)
    frames, past, goal = query.frames(224), query.past(5), query.goal
    env = PushTEnv(obs_type="pixels", observation_width=224, observation_height=224)

    def after(seed, *sequences):
        env.obs_type = "state"  # Only the last frame is wanted.
        _, info = env.reset(seed=seed)
        for action in np.concatenate(sequences):
            *_, info = env.step(np.array(env.agent.position) + 100 * action)
        env.obs_type = "pixels"
        seen = env.get_obs()
        return [*info["pos_agent"], *info["block_pose"]], info["vel_agent"].tolist(), seen

    for seed, history in enumerate(rows["history"]):
        for moment, pictures, way in (
            (query, frames, [history]),
            (past, past.frames(224), [history[:-5]]),
            (goal, goal.frames(224), [history, rows["goal_actions"][seed]]),
        ):
            state, velocity, picture = after(seed, *way)
            assert moment.state[seed].tolist() == state
            assert moment.agent_velocity[seed].tolist() == velocity
            assert np.array_equal(pictures[seed], picture)
        for actions, outcome in zip(
            rows["actions"][seed, :3], rows["outcomes"][seed], strict=False
        ):
            assert outcome.tolist() == after(seed, history, actions)[0]


def test_the_contact_preset_is_in_contact_in_range_and_rarely_tied(contact):
    rows, query = contact.to_numpy(), contact.query(200)
    pushing = (query.state[:, 2:] != query.past(1).state[:, 2:]).any(axis=1)
    assert pushing.mean() > 0.7
    assert np.linalg.norm(query.agent_velocity, axis=1).min() > 1
    assert abs(rows["actions"]).max() <= 0.4
    assert abs(rows["history"][:, -10:]).max() < 0.5
    losses = contact.tasks().at(rows).losses(rows["consequences"])
    assert (np.ptp(losses, axis=2) < 1e-3).any(axis=1).mean() < 0.2
    assert (abs(rows["goal"][:, :2] - 256) < 256).mean() > 0.99
    assert not (rows["goal_actions"][:, None] == rows["actions"]).all(axis=(2, 3)).any()


def test_goal_losses_by_hand_and_across_the_angle_s_seam(contact):
    start, goal = np.array([[0, 0, 0, 0, 0.0]]), np.array([[51.2, 0, 0, 0, 0.9 * np.pi]])
    tasks = contact.tasks().at({"state": start, "goal": goal})
    block, both = tasks.losses(np.array([[[0.1, 0, -0.9, 0, 0]]]))[0, :, 0]
    assert block == pytest.approx(np.sqrt((0.1**2 + 0.125 * 0.2**2) / 2.125))
    assert both == pytest.approx(np.sqrt((0.1**2 + 0.125 * 0.2**2 + 0.1**2) / 4.125))


def test_a_ring_of_four_is_the_paper_s_without_its_centre():
    ring, paper = (
        played(world_of("pusht", candidates=c), 20)[1] for c in ("ring,count=4", "paper")
    )
    assert np.array_equal(ring["actions"].clip(5, 507), paper["actions"][:, [1, 3, 2, 4]])


@pytest.mark.parametrize(
    ("env", "settings", "shape"),
    [
        ("pusht", {"candidates": "random,count=256", "starts": "mid-episode,steps=2"}, (256, 1)),
        ("pusht-contact", {"candidates": "ring"}, (8, 25)),
        ("bullet", {"candidates": "random,count=3,length=2", "goals": True}, (3, 2)),
        (examples.Restoring, {"candidates": "tests.examples:fan,count=7"}, (7, 4)),
    ],
)
def test_every_choice_resets_exactly_and_a_changed_bit_shows(env, settings, shape):
    _, rows = played(world := world_of(env, **settings), 3)
    assert rows["actions"].shape == (3, *shape, 2)
    assert len(np.unique(rows["actions"][0], axis=0)) > 2
    assert replay_differences(world, rows) == []
    rows["outcomes"][1, -1, 0] = np.nextafter(rows["outcomes"][1, -1, 0], 0)
    assert replay_differences(world, rows)[0].startswith("seed 1: outcomes")


def test_bullet_s_cost_of_moving_follows_the_actions():
    world = world_of("bullet")
    _, rows = played(world, 2)
    consequences = world.consequences(rows["state"], rows["outcomes"])
    reverse = world.tasks().at({"actions": rows["actions"][:, ::-1]}).losses(consequences[:, ::-1])
    assert np.array_equal(reverse[..., ::-1], world.tasks().losses(consequences))


def test_starts_goals_and_an_expert_from_a_file(contact, tmp_path):
    source, file = contact.head(30), tmp_path / "episodes.npz"
    starts = np.hstack([source["state"], contact.query(30).agent_velocity])
    np.savez(file, starts=starts, goals=source["goal"], expert_actions=source["goal_actions"])
    bank = small_bank(tmp_path / "bank", "pusht-contact", 30, starts=file)
    file.unlink()
    rows, query = bank.to_numpy(), bank.query(30)
    assert rows["state"] == pytest.approx(source["state"], abs=1e-9)
    assert np.array_equal(query.agent_velocity, starts[:, 5:])
    assert np.array_equal(rows["goal"], source["goal"])
    assert np.mean(query.goal.frames(64) != contact.query(30).goal.frames(64)) < 1e-3
    places = (rows["actions"] == source["goal_actions"][:, None]).all(axis=(2, 3)).argmax(axis=1)
    assert rows["actions"].shape[1] == 17
    assert len(set(places)) > 8
    # Only the solver's memory of the contact is missing, so the expert all but reaches its goal.
    assert np.median(abs(rows["outcomes"][range(30), places] - rows["goal"]).max(axis=1)) < 1
    assert "30 states replayed" in invoke("bank", "verify", bank.folder, "--replay", "all").stdout


def test_a_file_of_seeds_and_histories_is_exact(contact, tmp_path):
    source, file = contact.head(12), tmp_path / "episodes.npz"
    np.savez(
        file, seeds=source["seed"], history=source["history"], expert_actions=source["goal_actions"]
    )
    rows = small_bank(tmp_path / "bank", "pusht-contact", 12, 500, starts=file).to_numpy()
    assert np.array_equal(rows["state"], source["state"])
    assert np.array_equal(rows["goal"], source["goal"])


@pytest.mark.parametrize(
    ("ids", "stored"),
    [
        (np.array([7, -1, 7, 3], np.int16), [7, -1, 7, 3]),
        (np.array([7.0, 1.0, 7.0, 3.0]), [7, 1, 7, 3]),
        (np.array(["run-b", "run-a", "run-b", "run-c"]), [1, 0, 1, 2]),
    ],
)
def test_a_bank_keeps_each_row_s_episode_and_replays(tmp_path, ids, stored):
    np.savez(file := tmp_path / "s.npz", seeds=np.arange(4), episode=ids)
    bank = small_bank(tmp_path / "bank", "pusht", 4, starts=file, shard_size=3)
    assert bank.to_numpy()["episode"].tolist() == stored
    assert "4 states replayed" in invoke("bank", "verify", bank.folder, "--replay", "all").stdout


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"seeds": np.arange(3), "episode": np.full(3, 0.5)}, "'episode' must hold whole numbers"),
        ({"states": np.ones((3, 5))}, "has 'states'. Known: seeds, starts"),
        ({"goals": np.ones((3, 5))}, "either 'starts' or 'seeds'"),
        ({"starts": np.full((3, 5), np.nan)}, "NaN"),
        ({"seeds": np.ones(3)}, "must hold whole numbers"),
        ({"starts": np.array([{}])}, "does not hold plain arrays"),
        ({"starts": np.ones((3, 5)), "goals": np.ones((2, 5))}, "3 starts, 2 goals"),
        ({"starts": np.ones((3, 5)), "goals": np.ones((3, 3))}, "a state of 5 numbers, not 3"),
        (
            {"starts": np.ones((3, 5)), "expert_actions": np.full((3, 5, 2), 300)},
            "relative actions",
        ),
        ({"starts": np.ones((3, 5)), "goals": np.ones((3, 12))}, "A PushT state is"),
        ({"starts": np.ones((2, 5))}, "2 rows, too few for 3"),
    ],
)
@pytest.mark.usefixtures("without_ray")
def test_a_bad_file_of_starts(tmp_path, arrays, message):
    np.savez(file := tmp_path / "s.npz", **arrays)
    build = "bank", "build", "--env", "pusht-contact", "--states", 3, "--out", tmp_path / "b"
    assert message in refusal(*build, "--starts", file)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--env pusht --candidates spiral", "paper, ring, random"),
        ("--env pusht --candidates ring,cuont=3", "unknown key"),
        ("--env pusht --candidates random,count=1", "greater than or equal to 2"),
        ("--env pusht --candidates random,count=9999,length=9999", "5,000,000 numbers"),
        ("--env pusht --candidates tests.examples:fan", "on seed 0: the action"),
        ("--env pusht-contact --candidates paper", "no candidates of its own"),
        ("--env pusht --starts nowhere.npz", "reset, mid-episode or an .npz file"),
        ("--env bullet --starts mid-episode", "starts from its reset"),
        ("--env gym:CartPole-v1 --candidates ring", "continuous actions of two numbers"),
    ],
)
@pytest.mark.usefixtures("without_ray")
def test_bad_choices(tmp_path, options, message):
    assert message in refusal("bank", "build", "--states", 3, "--out", tmp_path, *options.split())


def test_listed_tasks_and_a_user_s_loss():
    _, rows = played(world := world_of(examples.Puck), 4)
    wanted = [
        {"name": "left", "target": [-1, 0, 0, 0], "weights": [1, 0, 0, 0]},
        {"name": "brisk", "loss": "tests.examples:speed", "arguments": {"wanted": 2}},
        examples.speed,
    ]
    tasks = tasks_for(world, make_tasks(wanted, "a test")).at(rows)
    losses, speeds = tasks.losses(rows["outcomes"]), np.hypot(*rows["outcomes"][..., 2:].T).T
    assert tasks.names == ("left", "brisk", "speed")
    assert losses == pytest.approx(
        np.stack([abs(rows["outcomes"][..., 0] + 1), 2 - speeds, speeds], 1)
    )
    assert np.array_equal(tasks.only(1).losses(rows["outcomes"]), losses[:, 1:2])
    assert tasks.parameters[0, :, -2].tolist() == [0, 2, 0]
    with pytest.raises(RaycascadeError, match=r"2 numbers in 'target', but .* have 4"):
        tasks_for(world, make_tasks([{"name": "a", "target": [0, 0]}], "a test"))
    with pytest.raises(RaycascadeError, match=r"expected \(states, candidates\) = \(4, 16\)"):
        tasks_for(world, make_tasks([lambda x, *_: x], "a test")).at(rows).losses(rows["outcomes"])


def test_a_loss_is_known_by_its_code_and_data_wherever_they_lie(tmp_path):
    _, rows = played(world := world_of(examples.Puck), 3)

    def tasks(folder, file, offset):
        (tmp_path / folder / file).parent.mkdir(parents=True)
        (tmp_path / folder / "offset.txt").write_text(offset)
        (tmp_path / folder / file).write_text(
            "def f(c, s, g, file, radius): return c[..., 0] + float(open(file).read())"
        )
        listing = f'tasks = ["{file}:f,file=offset.txt,radius=5"]'
        (toml := tmp_path / folder / "t.toml").write_text(listing)
        chosen = tasks_for(world, load_tasks(toml))
        return chosen.identity, chosen.at(rows).losses(rows["outcomes"]).tolist()

    first, moved, other = (
        tasks("a", "a.py", "1"),
        tasks("b", "z/a.py", "1"),
        tasks("c", "a.py", "2"),
    )
    assert first == moved
    assert first[0] != other[0]
    assert np.subtract(other[1], first[1]) == pytest.approx(1)
    pooled = make_tasks([lambda c, *_: c[..., 0] - c.mean()], "a test")
    with pytest.raises(RaycascadeError, match="same when it is scored alone"):
        tasks_for(world, pooled).at(rows).losses(rows["outcomes"])


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.integers(2, 512), st.integers(2, 512), st.integers(1, 512))
def test_bilinear_is_opencv_s(height, width, size):
    frame = np.random.default_rng(size).integers(256, size=(height, width, 3), dtype=np.uint8)
    assert np.array_equal(resized(frame, size, "bilinear"), cv2.resize(frame, (size, size)))


def test_other_filters_are_pillow_s_and_unknown_ones_are_refused(contact):
    query = contact.query(1)
    expected = Image.fromarray(query.frames()[0]).resize((96, 96), Image.BICUBIC)
    assert np.array_equal(query.frames(96, "bicubic-antialias")[0], expected)
    assert query.frames(crop=True).shape == (1, 320, 320, 3)
    with pytest.raises(RaycascadeError, match="not 'bicubic'"):
        query.frames(96, "bicubic")
