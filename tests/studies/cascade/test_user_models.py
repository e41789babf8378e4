"""Studies with the user's own models, worlds and tasks."""

import shutil

import numpy as np
import pytest

import raycascade
from raycascade.api.jobs import prepare_job
from raycascade.studies.cascade.routing.features import general_features
from raycascade.studies.cascade.run import CascadeRun
from raycascade.usercode import reference
from raycascade.worlds.pusht.world import PushT
from tests import examples
from tests.sims.test_ordinary_simulators import SeedsNumPy
from tests.studies.cascade.test_served import audited
from tests.support import TINY_STUDY, as_new_user, invoke, read, refusal, succeeds

pytestmark = pytest.mark.shared_ray

MODELS = '''
import numpy as np
from examples import Glider, Scoring

class Patchy(Scoring):
    """Wrong wherever the goal is to the right."""

    def score(self, query, tasks):
        return super().score(query, tasks) * np.where(tasks.goal[:, :1, None] > 0, -1, 1)

def load(file):
    return Glider(np.load(file))
'''
STUDY = """
world = { name = "examples.py:Restoring", candidates = "random,count=9,length=3" }
medium = "models.py:Patchy"
full = { model = "models.py:load", file = "drag.npy" }
price = 0
banks = { router = 300, validation = 100 }
router = { hidden = [16], epochs = 40, batch_size = 64, learning_rate = 0.01 }
timing = { warmups = 5, rounds = 2, repeats = 20, queries = 10 }
tasks = [{ name = "there", target = "goal" }, { loss = "examples.py:speed,wanted=0.1" }]

[audits.main]
banks = { only = 150 }
draws = 1000
random_policies = 100
gate = { upper_bound = ["medium", "random"] }
"""
IN_LOOPS = """
import numpy as np

class Leftmost:
    def __init__(self, side=1):
        self.side = side

    def score(self, query, tasks):
        assert query.frames(8).shape == (len(query), 8, 8, 3)
        return self.side * query.actions[:, None, :, -1, 0]
"""
LOOP_STUDY = """
world = "pusht-loop"
medium = "models.py:Leftmost"
full = "models.py:Leftmost,side=-1"
banks = { router = 20, validation = 12 }
router = { hidden = [8], epochs = 3 }
timing = { warmups = 2, rounds = 2, repeats = 10, queries = 5 }
audits.main = { banks = { only = 5 }, episodes = 2, draws = 1000, random_policies = 10 }
"""


def project(folder):
    shutil.copy(examples.__file__, folder)
    (folder / "models.py").write_text(MODELS)
    (folder / "study.toml").write_text(STUDY)
    np.save(folder / "drag.npy", 0.9)
    return folder


@pytest.fixture(scope="module", autouse=True)
def _one_worker():
    """Each further one would import torch too."""
    with raycascade.session(workers=1):
        yield


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    folder = project(tmp_path_factory.mktemp("project"))
    done = invoke("run", folder / "study.toml", "--out", folder / "run")
    assert done.exit_code == 0, done.output
    return folder


def test_the_router_learns_where_medium_is_wrong_and_the_run_replays(home):
    audit = read(home / "run" / "report.json")["audits"]["main"]
    policies = audit["policies"]
    assert audit["gate"]["passed"]
    assert set(policies) == {
        "medium",
        "full",
        "router",
        "task_only",
        "margin",
        "random",
        "clairvoyant",
    }
    assert policies["full"]["regret"] == 0
    assert policies["router"]["regret"] < 0.1 * policies["medium"]["regret"]
    assert 0.3 < policies["router"]["escalation"] < 0.9
    assert set(audit["comparisons"]["medium"]["groups"]) == {"there", "speed"}
    assert invoke("replay", home / "run").exit_code == 0
    assert "Fixed Medium" in (home / "run" / "report.html").read_text()


def test_it_is_served_as_audited_from_a_query_or_from_given_states(home):
    bank, expected = audited(home / "run")
    cascade, rows = raycascade.Cascade.load(home / "run"), bank.read()
    given = {name: rows[name] for name in ("state", "goal", "actions")}
    for policy, (picks, escalated) in expected.items():
        for task in range(2):
            for inputs in (given, {"query": bank.query(len(bank))}):
                served = cascade.decide(task, policy=policy, **inputs)
                assert np.array_equal(served.candidate, picks[:, task])
                assert np.array_equal(served.escalated, escalated[:, task])
    one = {name: column[7] for name, column in given.items()}
    assert cascade.decide("there", **one).candidate == expected["router"][0][7, 0]
    del one["state"]
    with pytest.raises(raycascade.RaycascadeError, match="add state="):
        cascade.decide("there", frame=np.zeros((16, 16, 3), np.uint8), **one)


def test_it_is_evaluated_as_a_model(home):
    bank, _ = audited(home / "run")
    policies = read(home / "run" / "report.json")["audits"]["main"]["policies"]
    specs = [f"{name}={home / 'run'},policy={name}" for name in ("medium", "router")]
    models = raycascade.evaluate(bank, specs, tasks=home / "study.toml", draws=200)["models"]
    for name, model in models.items():
        assert model["regret"] == pytest.approx(policies[name]["regret"])
        assert model["inputs"] == ["state"]


def test_serving_needs_trust_and_the_sealed_weights(home, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(home, tmp_path / "copy"))
    as_new_user(monkeypatch, tmp_path)
    with pytest.raises(raycascade.RaycascadeError, match="trust_code=True"):
        raycascade.Cascade.load("run")
    before = np.random.get_state()[1].copy()  # noqa: NPY002
    raycascade.Cascade.load("run", trust_code=True)
    assert np.array_equal(np.random.get_state()[1], before)  # noqa: NPY002
    np.save("drag.npy", 0.5)
    with pytest.raises(raycascade.RaycascadeError, match=r"full-0 is not the one.*weights"):
        raycascade.Cascade.load("run")


def test_they_play_episodes(tmp_path):
    (tmp_path / "models.py").write_text(IN_LOOPS)
    (tmp_path / "study.toml").write_text(LOOP_STUDY)
    report = raycascade.run_study(tmp_path / "study.toml", tmp_path / "run")
    run = CascadeRun(tmp_path / "run")
    episodes = run.episodes(run.record.audits[0])
    for policy, side in {"medium": -1, "full": 1}.items():
        pusher_x = episodes[f"{policy}.states"][:, [0, -1], 0]
        assert (side * np.diff(pusher_x) > 0).all()
    assert report["audits"]["main"]["closed_loop"]["episodes"] == 2


def test_goals_that_the_oracle_cannot_reach_are_not_sealed(tmp_path):
    timid = '{ name = "pusht-loop", candidates = "random,count=2,scale=2" }'
    (tmp_path / "models.py").write_text(IN_LOOPS)
    (study := tmp_path / "study.toml").write_text(LOOP_STUDY.replace('"pusht-loop"', timid))
    assert "the oracle succeeds 0%" in refusal("run", study, "--out", tmp_path / "run")
    assert CascadeRun(tmp_path / "run").record.seals == ()


def test_a_model_in_another_unit_is_refused_before_the_seal(tmp_path):
    in_centimetres = """
class Centimetres(Glider):
    def predict(self, query):
        return 100 * super().predict(query)
"""
    (project(tmp_path) / "models.py").write_text(MODELS + in_centimetres)
    (tmp_path / "study.toml").write_text(STUDY.replace("Patchy", "Centimetres"))
    message = refusal("run", tmp_path / "study.toml", "--out", tmp_path / "run")
    assert "'medium-0' predicts in the wrong unit" in message
    assert not CascadeRun(tmp_path / "run").record.seals


@pytest.mark.usefixtures("without_page")
def test_an_audit_refuses_other_weights_and_a_run_reseals_for_them(home, tmp_path, monkeypatch):
    moved = shutil.copytree(home, tmp_path / "moved")
    monkeypatch.setattr(reference, "_sources", {})
    monkeypatch.chdir(moved)
    assert invoke("stage", "seal", "study.toml", "--out", "run").exit_code == 0
    assert len(CascadeRun(moved / "run").record.seals) == 1
    shutil.rmtree(moved / "run" / "audits")
    np.save("drag.npy", 0.8)
    assert "full-0 is not the one that this run recorded: it differs in its weights" in refusal(
        "audit", "run"
    )
    assert invoke("stage", "seal", "study.toml", "--out", "run").exit_code == 0
    assert len(CascadeRun(moved / "run").record.seals) == 2


def test_the_paper_s_predictors_on_other_candidates_and_goals(tmp_path):
    world = 'world = { name = "pusht-contact", candidates = "random,count=2,length=5" }\n'
    settings = TINY_STUDY.partition("[audits.second]")[0].replace("[1, 2]", "[1]")
    (tmp_path / "s.toml").write_text(f'encoder = "resnet18.a1_in1k"\n{world}{settings}')
    assert "2 tasks" in invoke("run", tmp_path / "s.toml", "--plan").stdout
    assert invoke("run", tmp_path / "s.toml", "--out", tmp_path / "run").exit_code == 0
    audit = read(tmp_path / "run" / "report.json")["audits"]["first"]
    assert {"image_control", "rescored_medium"} & set(audit["policies"]) == {"image_control"}
    assert invoke("replay", tmp_path / "run").exit_code == 0


def test_the_general_input_ignores_the_order_and_count_of_candidates():
    tasks, medium = PushT().tasks(), np.random.default_rng(0).normal(size=(3, 256, 3))

    def features(consequences):
        return general_features(tasks.losses(consequences), consequences.copy())

    assert features(medium[:, ::-1]) == pytest.approx(features(medium))
    assert features(medium[:, :2]).shape == features(medium).shape
    assert np.isfinite(features(0 * medium)).all()


def test_a_job_carries_the_study_s_code_and_files(tmp_path):
    (staging := tmp_path / "staging").mkdir()
    prepare_job(str(project(tmp_path) / "study.toml"), {}, staging)
    names = {"study.toml", "examples.py", "models.py", "drag.npy"}
    assert {path.name for path in staging.iterdir()} == names


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('medium = "models.py:Patchy"', "", "both be recipes"),
        ("price = 0", "pairs = [1, 2]", "one model for each of the pairs"),
        ("price = 0", 'router_input = "paper"', "need the general one"),
        ('"random"]', '"image_control"]', "your own models have no image_control"),
        ("length=3", 'length=3", starts = "s.npz', "an audit needs fresh starts"),
        ('target = "goal"', "target = [1]", "has 1 numbers in 'target'"),
        ('name = "there"', 'name = "speed"', "Two tasks are named 'speed'"),
        ("models.py:Patchy", "nowhere.py:Patchy", "There is no file"),
    ],
)
def test_bad_study_files(tmp_path, old, new, message):
    np.savez(project(tmp_path) / "s.npz", seeds=[1, 2])
    (tmp_path / "study.toml").write_text(STUDY.replace(old, new))
    assert message in refusal("run", tmp_path / "study.toml", "--plan")


@pytest.mark.usefixtures("without_page")
def test_a_sealed_study_of_a_simulator_with_narrow_seeds(tmp_path):
    (tmp_path / "study.toml").write_text(f"""
        world.name = "{SeedsNumPy.__module__}:SeedsNumPy"
        world.candidates = "random,count=3,length=2"
        medium = "tests.examples:Glider,drag=0.2"
        full = "tests.examples:Glider"
        router = {{ epochs = 2 }}
        banks = {{ router = 30, validation = 20 }}
        timing = {{ warmups = 2, rounds = 1, repeats = 10, queries = 10 }}
        audits.main = {{ banks = {{ audit = 20 }}, draws = 1000, random_policies = 10 }}
    """)
    succeeds("run", tmp_path / "study.toml", "--out", tmp_path / "run", "--workers", 1)
    audit = read(tmp_path / "run" / "report.json")["audits"]["main"]
    assert audit["banks"]["audit"]["first_seed"] > 2**32
    assert invoke("replay", tmp_path / "run").exit_code == 0
