"""Users' simulators, Gymnasium's, and the check on them."""

import re
import shutil

import gymnasium
import numpy as np
import pytest

import raycascade
from raycascade import RaycascadeError
from raycascade.sims.custom.world import Custom
from raycascade.usercode import reference
from tests import examples as examples
from tests.examples import small_bank
from tests.support import invoke, refusal


@pytest.mark.parametrize(
    ("env", "count"),
    [
        (examples.Puck, 10),
        (examples.Restoring, 10),
        ("gym:InvertedPendulum-v5", 10),
    ],
)
def test_sound_simulators_pass(env, count):
    assert len(raycascade.check(env, states=3)) == count


@pytest.mark.parametrize(
    ("flawed", "pattern"),
    [
        ("Unseeded", r"From a reset.*same episode twice:\nseed 0, candidate 0, before any step"),
        (
            "ForgetsVelocity",
            r"From mid-episode.*restored start.*\n.*before any step: state\[2\] is",
        ),
        ("WarmsUp", r"leaks between candidates:\nseed 0, candidate 2, .* length 1:"),
        ("Wears", r"leaks between states:\nseed 5, candidate 3, .* length 3:"),
        ("Numb", r"actions have an effect"),
    ],
)
def test_the_check_names_the_flaw_and_its_first_difference(flawed, pattern):
    assert re.search(pattern, refusal("check", f"tests.examples:{flawed}"))


@pytest.mark.slow
def test_the_check_catches_reset_to_state():
    assert invoke("check", "gym:gym_pusht/PushT-v0", "--states", 2).exit_code == 0
    message = refusal("check", "gym:gym_pusht/PushT-v0,restore_option=reset_to_state")
    assert "a restored start is the start:\nseed 0, candidate 0, before any step" in message


@pytest.mark.usefixtures("without_ray")
def test_a_build_checks_first_and_each_shard_is_replayed_from_its_seed(tmp_path):
    build = "bank", "build", "--states", 5, "--starts", "mid-episode", "--out", tmp_path / "a"
    assert "a restored start" in refusal(*build, "--env", "tests.examples:ForgetsVelocity")
    with pytest.raises(RaycascadeError, match="does not reset exactly"):
        small_bank(tmp_path / "b", examples.ForgetsVelocity, 5, starts="mid-episode")


def test_restoring_gives_the_same_bank_as_replaying(tmp_path):
    replayed, restored = (
        small_bank(tmp_path / kind.__name__, kind, 12, starts="mid-episode")
        for kind in (examples.Puck, examples.Restoring)
    )
    assert replayed.manifest.outcome_digest == restored.manifest.outcome_digest


@pytest.mark.parametrize("name", ["gym_pusht/PushT-v0", "Reacher-v5", "Hopper-v5", "CartPole-v1"])
def test_a_gymnasium_bank_equals_the_environment_played_by_hand(tmp_path, name):
    settings = {"starts": "mid-episode,steps=4", "candidates": "random,count=3,length=30"}
    bank = small_bank(tmp_path, f"gym:{name}", 3, 2**62, **settings)
    rows = bank.to_numpy()
    for row, candidate in np.ndindex(3, 3):
        env = gymnasium.make(name)
        env.reset(seed=2**62 + row)
        for action in [*rows["history"][row], *rows["actions"][row, candidate]]:
            native = int(action[0]) if name == "CartPole-v1" else action.astype(np.float32)
            seen, _, terminated, *_ = env.step(native)
            if terminated:
                break
        assert rows["outcomes"][row, candidate].tolist() == seen.tolist()
    assert len(np.unique(rows["outcomes"][0], axis=0)) == 3
    assert ("mujoco" in bank.manifest.software) == name.endswith("v5")


@pytest.mark.parametrize(
    ("env", "message"),
    [
        ("pong", "Unknown world 'pong'"),
        ("nowhere.py:Puck", "There is no file"),
        ("no_such.module:Puck", "There is no module 'no_such'"),
        ("tests.examples:Pluck", "There is no 'Pluck'"),
        ("tests.examples:Glider", "it has no reset()"),
        ("tests.examples:glide", "it is not a class"),
        ("tests.examples:Puck,mass=2", "raised TypeError"),
        ("gym:Nothing-v9", "NameNotFound"),
    ],
)
def test_what_is_not_a_simulator(env, message):
    assert message in refusal("check", env)


def test_an_exception_names_the_seed_and_the_line():
    class Brittle(examples.Puck):
        def reset(self, seed):
            super().reset(seed + 0 * (1 // (seed - 3)))

    with pytest.raises(
        RaycascadeError, match=r"on seed 3, raised ZeroDivisionError.*\n.*, line \d+"
    ):
        raycascade.check(Brittle)


def test_a_bank_opens_without_its_code_and_finds_it_after_a_move(tmp_path, monkeypatch):
    (tmp_path / "old").mkdir()
    shutil.copy(examples.__file__, file := tmp_path / "old" / "sim.py")
    bank = small_bank(tmp_path / "bank", f"{file}:Puck", 4)
    (tmp_path / "old").rename(tmp_path / "new")
    monkeypatch.setattr(reference, "_sources", {})
    assert invoke("bank", "verify", bank.folder).exit_code == 0
    assert bank.to_numpy()["consequences"].shape == (4, 16, 4)
    assert "put its folder on PYTHONPATH" in refusal("bank", "verify", bank.folder, "--replay", 1)
    monkeypatch.syspath_prepend(tmp_path / "new")
    assert invoke("bank", "verify", bank.folder, "--replay", "all").exit_code == 0


def test_frames_are_refused_from_a_simulator_that_has_changed(tmp_path, monkeypatch):
    shutil.copy(examples.__file__, file := tmp_path / "sim.py")
    bank = small_bank(tmp_path / "bank", f"{file}:Puck", 4)
    file.write_text(file.read_text().replace("uniform(-1, 1", "uniform(-2, 1"))
    monkeypatch.setattr(reference, "_sources", {})
    with pytest.raises(RaycascadeError, match="no longer gives this bank's start states"):
        bank.query().frames()


@pytest.mark.shared_ray
def test_a_bank_is_not_reused_after_a_change_beside_its_simulator(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "constants_of_sim.py").write_text("GAIN = 1")
    (tmp_path / "mass.txt").write_text("1")
    (tmp_path / "sim.py").write_text(
        "import constants_of_sim as c\nfrom tests.examples import Puck\nclass Mine(Puck):\n"
        "    def __init__(self): self.mass = float(open('mass.txt').read())\n"
        "    def step(self, action): super().step(c.GAIN * action / self.mass)"
    )
    small_bank(tmp_path / "bank", "sim.py:Mine", 4)
    build = "bank", "build", "--env", "sim.py:Mine", "--states", 4, "--out", "bank"
    assert "already holds" in invoke(*build).stdout
    (tmp_path / "mass.txt").write_text("2")
    assert "no longer gives what bank holds (seed 0" in refusal(*build)
    (tmp_path / "constants_of_sim.py").write_text("GAIN = 2")
    assert "other settings: its world.environment.sha256" in refusal(*build)


def test_a_manifest_cannot_have_just_anything_called(tmp_path):
    fields = small_bank(tmp_path / "bank", examples.Puck, 2).manifest.world.model_dump()
    touched = tmp_path / "touched"
    fields["environment"] |= {"target": "os:mkdir", "arguments": {"path": str(touched)}}
    world = Custom.strictly(fields)
    reference.trust(world.user_code)
    with pytest.raises(RaycascadeError, match="is not a simulator"):
        world.simulator()
    assert not touched.exists()
