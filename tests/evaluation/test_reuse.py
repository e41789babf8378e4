"""Stored work is not reused after a change that no hash sees, even one that shows in few states."""

import shutil
from pathlib import Path

import numpy as np
import pytest

import raycascade
from raycascade import RaycascadeError
from raycascade.banks import production
from raycascade.banks.writer import open_writer
from tests.examples import glide, small_bank
from tests.support import as_new_process, invoke, read, refusal

pytestmark = pytest.mark.shared_ray

CODE = '''
import json
import numpy as np
from tests.examples import Puck, glide

def setting(name):
    with open(FOLDER + "/settings.json") as file:
        return json.load(file)[name]

class Icy(Puck):
    """On the right, the ice decides."""

    def __init__(self):
        self.ice, self.ink = setting("ice"), setting("ink")

    def place(self, state):
        self.now, self.drag = state, self.ice if state[0] > 0.8 else 0.9

    def step(self, action):
        self.now = glide(self.now, action[None], self.drag)

    def render(self):
        return super().render() // 255 * np.uint8(self.ink)

class Lazy:
    def __init__(self, usual=0.9):
        self.usual = usual

    def predict(self, query):
        drag = np.where(query.state[:, None, :1] > 0.8, setting("drag"), self.usual)
        return glide(query.state[:, None], query.actions, drag)

def far(consequences, start, goal):
    return np.where(start[:, :1] > 0.8, setting("sign"), 1) * consequences[..., 0]
'''
STUDY = """
world = { name = "mine.py:Icy", candidates = "random,count=4,length=3" }
tasks = [{ loss = "mine.py:far" }]
medium = "mine.py:Lazy,usual=0.1"
full = "mine.py:Lazy"
seed = 3
banks = { router = 40, validation = 40 }
router = { hidden = [4], epochs = 2 }
timing = { warmups = 1, rounds = 1, repeats = 5, queries = 2 }
audits.main = { banks = { audit = 10 }, draws = 1000, random_policies = 10 }
"""
BESIDE_ITS_DATA = """
from pathlib import Path
from tests.examples import glide

class Mine:
    def predict(self, query):
        drag = float(Path(__file__).with_name("drag.txt").read_text())
        return glide(query.state[:, None], query.actions, drag)
"""
FIRST_SEED = 14  # The first ten states are not on the ice.
BUILD = ["bank", "build", "--env", "mine.py:Icy", "--states", 40, "--out", "bank"]


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    folder = tmp_path_factory.mktemp("reuse")
    (folder / "mine.py").write_text(f"FOLDER = {str(folder)!r}\n{CODE}")
    return folder


@pytest.fixture
def change(home, tmp_path, monkeypatch):
    """Works in a new folder. Returns what changes the settings that the user's code reads."""

    def write(**changes):
        settings = {"ice": 0.9, "ink": 255, "drag": 0.9, "sign": 1} | changes
        (home / "settings.json").write_text(str(settings).replace("'", '"'))
        as_new_process(monkeypatch)

    monkeypatch.chdir(tmp_path)
    shutil.copy(home / "mine.py", tmp_path)
    write()
    return write


@pytest.fixture
def bank(change):
    built = small_bank(Path("bank"), "mine.py:Icy", 40, FIRST_SEED)
    on_ice = built.read()["state"][:, 0] > 0.8
    assert (on_ice[:10].sum(), on_ice.any()) == (0, True)
    return built


def test_a_model_is_scored_anew_unless_the_user_resumes(bank, change):
    def regret(**options):
        result = raycascade.evaluate(bank, ["mine.py:Lazy"], out="out", **options)
        return result["models"]["Lazy"]["regret"]

    rows = bank.read()
    drag = np.where(rows["state"][:, None, :1] > 0.8, -0.9, 0.9)
    true, predicted = (
        np.sqrt(np.square(each - rows["goal"][:, None]).mean(axis=2))
        for each in (rows["outcomes"], glide(rows["state"][:, None], rows["actions"], drag))
    )
    expected = (true[range(40), predicted.argmin(axis=1)] - true.min(axis=1)).mean()
    assert regret() == 0 < expected
    change(drag=-0.9)
    assert regret(resume=True) == 0
    assert regret() == pytest.approx(expected)
    with pytest.raises(RaycascadeError, match="nothing to resume"):
        raycascade.evaluate(bank, ["mine.py:Lazy"], resume=True)


def test_a_finished_bank_is_replayed_in_full_before_it_is_reused(bank, change):
    assert "already holds" in invoke(*BUILD).stdout
    change(ice=0.5)
    count = (bank.read()["state"][:, 0] > 0.8).sum()
    assert f"{count} of 40 states differ" in refusal(*BUILD)


def test_an_unfinished_bank_is_not_finished_by_another_simulator(bank, change):
    spec = bank.manifest.spec
    shutil.rmtree("bank")
    with open_writer(Path("bank"), spec) as writer:
        for index in range(3):
            writer.add(production.pack(production.simulate(spec.world.simulator(), spec, index)))
    change(ice=0.5)
    assert "of 30 states differ" in refusal(*BUILD)
    change()
    assert bank.manifest.outcome_digest in invoke(*BUILD).stdout


def test_features_are_not_reused_after_the_renderer_has_changed(change):
    build = [*BUILD[:5], 2, "--out", "bank", "--encode", "current"]
    assert invoke(*build).exit_code == 0
    assert "already holds" in invoke(*build).stdout
    change(ink=250)
    assert "no longer draws the frames" in refusal(*build)


def test_an_export_is_not_finished_by_another_renderer(bank, change):
    export = ["bank", "export", "bank", "--out", "export", "--size", 16]
    invoke(*export)
    first, *_, last = sorted(Path("export").glob("*.npz"))
    last.unlink()
    change(ink=99)
    assert "its 'frames' differ" in refusal(*export)
    assert (np.load(first)["frames"].max(), last.exists()) == (255, False)
    change()
    assert invoke(*export).exit_code == 0
    assert np.load(last)["frames"].max() == 255


def test_goals_and_futures_are_not_drawn_by_another_simulator(bank, change):
    starts = bank.query(40).frames()
    change(ice=0.5)
    assert np.array_equal(bank.query(40).frames(), starts)
    assert bank.query(10).goal.frames().shape == (10, 16, 16, 3)
    with pytest.raises(RaycascadeError, match="no longer gives this bank's goals"):
        bank.query(40).goal.frames()
    change()
    small_bank(Path("bare"), "mine.py:Icy", 40, FIRST_SEED, goals=False)
    change(ice=0.5)
    export = ["bank", "export", "bare", "--out", "futures.npz", "--outcomes"]
    assert "no longer gives this bank's outcomes" in refusal(*export)


def test_edited_code_draws_only_if_it_reproduces_the_bank(bank, change):
    frames, source = bank.query().frames(), Path("mine.py").read_text()
    Path("mine.py").write_text(f"{source}\n# A remark.")
    change()
    assert np.array_equal(bank.query().frames(), frames)
    Path("mine.py").write_text(source.replace("else 0.9", "else 0.8"))
    change()
    with pytest.raises(RaycascadeError, match="no longer gives this bank's goals"):
        bank.query().frames()
    assert "no longer gives" in refusal("bank", "show", "bank", "--preview", "sheet.png")


@pytest.fixture(scope="module")
def sealed(home):
    (home / "settings.json").write_text('{"ice": 0.9, "ink": 255, "drag": 0.9, "sign": 1}')
    (home / "study.toml").write_text(STUDY)
    raycascade.run_study(home / "study.toml", home / "run", through="seal", workers=1)
    return home


@pytest.mark.parametrize(
    "command", [["audit"], ["run", "study.toml", "--out"]], ids=["audit", "run"]
)
@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ({"ice": 0.5}, "The simulator no longer gives"),
        ({"sign": -1}, "The losses are not those that this run recorded"),
        (
            {"drag": 0.5},
            "medium-0 is not the one that this run recorded: it differs in its answer on",
        ),
    ],
    ids=["simulator", "loss", "model"],
)
def test_a_study_is_not_audited_with_other_data(sealed, change, command, setting, message):
    shutil.copytree(sealed / "run", "run")
    shutil.copy(sealed / "study.toml", ".")
    change(**setting)
    assert message in refusal(*command, "run")
    assert read(Path("run/run.json"))["seals"][0]["opened"] is None


def test_checkpoints_with_the_same_code_keep_their_own_data(bank):
    for name, drag in {"good": "0.9", "bad": "-0.9"}.items():
        Path(name).mkdir()
        Path(name, "drag.txt").write_text(drag)
        Path(name, "model.py").write_text(BESIDE_ITS_DATA)
    models = {name: f"model.py:Mine,code={name}" for name in ("good", "bad")}
    result = raycascade.evaluate(bank, models)["models"]
    assert result["good"]["regret"] == 0 < result["bad"]["regret"]


@pytest.mark.parametrize("spec", ["early.py:Early", "early:Early"])
def test_one_process_notices_data_that_was_read_on_import(change, spec):
    Path("early.py").write_text(
        "from tests.examples import Puck, glide\n"
        "DRAG = float(open('drag.txt').read())\n"
        "class Early(Puck):\n"
        "    def step(self, action): self.now = glide(self.now, action[None], DRAG)"
    )
    Path("drag.txt").write_text("0.9")
    raycascade.build_bank("bank", spec, 4)
    Path("drag.txt").write_text("0.5")
    with pytest.raises(RaycascadeError, match="4 of 4 states differ"):
        raycascade.build_bank("bank", spec, 4)


def test_goals_from_a_file_are_not_drawn_by_another_simulator(change):
    np.savez("starts.npz", seeds=np.arange(4), goals=np.full((4, 4), 0.5))
    bank = raycascade.build_bank("bank", "mine.py:Icy", starts="starts.npz")
    source = Path("mine.py").read_text()
    Path("mine.py").write_text(f"{source}\n# A remark.")
    change()
    assert bank.query().goal.frames().any()
    Path("mine.py").write_text(source.replace("= state,", "= np.where(state == 0.5, 0, state),"))
    change()
    with pytest.raises(RaycascadeError, match="no longer gives this bank's goals"):
        bank.query().goal.frames()
