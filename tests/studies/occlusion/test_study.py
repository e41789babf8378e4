import json
import shutil
from types import SimpleNamespace

import pytest

import raycascade
from raycascade.artifacts import Store
from raycascade.records import json_bytes
from raycascade.studies.files import load_study
from raycascade.studies.occlusion.seal import OcclusionRun
from tests.support import browsing, flip_a_bit, invoke, read, refusal, succeeds

pytestmark = pytest.mark.shared_ray

STUDY = """
kind = "occlusion"
seeds = [0, 1]
development_episodes = 16
autoencoder = { epochs = 2, latents = 4 }
memory = { epochs = 2, units = 8 }
search = { generations = 3, population = 4, starts = 2, check_every = 3, check_episodes = 2 }
real_search = { generations = 1, population = 4, starts = 1, check_episodes = 2 }
tracker = { episodes = 60, generations = 40, starts = 64 }

[data]
train = 2
train_mix = 2
train_short = 2
train_long = 2
val = 2
val_mix = 2
short = 2
long = 2

[controllers]
pos = { model = "poshead", temperature = 0.7 }
ff = { model = "ff", trained_in = "reality" }
tracker = { model = "tracker" }

[audits.main]
dreams = 8
draws = 1000
gate = { controller = "tracker", least_contact = 0.999, long_margin = 1, return_margin = 1 }
episodes.fresh = { count = 32, last = true }
episodes.other = { count = 4, first_seed = 6000, band = "short" }
"""


@pytest.fixture(scope="module")
def done(tmp_path_factory):
    home = tmp_path_factory.mktemp("occlusion")
    (study := home / "study.toml").write_text(STUDY)
    stdout = succeeds("run", study, "--out", home / "run", "--workers", 1).stdout
    audit = read(home / "run/report.json")["audits"]["main"]
    return SimpleNamespace(study=study, folder=home / "run", stdout=stdout, audit=audit)


@pytest.fixture
def copy(done, tmp_path):
    return shutil.copytree(done.folder, tmp_path / "run")


def test_the_results_hold_together(done):
    audit, fresh = done.audit, done.audit["sets"]["fresh"]
    policies, rival = fresh["policies"], audit["strongest_memoryless"]
    assert policies["pos"]["visits"] == policies["pos/0"]["visits"] + policies["pos/1"]["visits"]
    assert policies["tracker"]["contact"]["low"] > 0.85 > policies["pos"]["contact"]["high"]
    candidates = audit["memoryless"]["contact"]
    assert {"ff/0", "ff/1", "memoryless"} < set(candidates)
    assert candidates[rival] == max(candidates.values())
    assert list(fresh["comparisons"]) == [
        "pos",
        "pos/0",
        "pos/1",
        "tracker",
        "tracker/0",
        "tracker/1",
    ]
    gain = policies["pos"]["contact"]["estimate"] - policies[rival]["contact"]["estimate"]
    assert fresh["comparisons"]["pos"]["contact"]["estimate"] == pytest.approx(gain)
    assert audit["sets"]["other"]["comparisons"] == {}
    assert "poshead at 0.7" in audit["dreams"]["models"]
    assert "position labels" in audit["controllers"]["pos"]["true_state"]
    assert audit["controllers"]["tracker"]["true_state"] == []
    assert all(mark in done.stdout for mark in ("oracle †", "pos ‡", "Gate on tracker"))


def test_the_gate_follows_its_criteria(done):
    gate, fresh = done.audit["gate"], done.audit["sets"]["fresh"]
    for seed, criteria in gate["seeds"].items():
        met = {each["criterion"]: each["passed"] for each in criteria}
        policy, compared = (fresh[part][f"tracker/{seed}"] for part in ("policies", "comparisons"))
        assert met["least_contact"] == (policy["contacts"] == policy["visits"])
        assert met["clears_memoryless"] == (compared["bound"] > 0)
    passing = sum(all(each["passed"] for each in own) for own in gate["seeds"].values())
    assert (gate["seeds_met"], gate["passed"]) == (passing, passing == 2)


@pytest.mark.usefixtures("without_ray", "without_page")
def test_a_finished_run_is_not_repeated_and_replays(done, copy):
    assert raycascade.run_study(done.study, copy) == read(done.folder / "report.json")
    assert invoke("audit", copy).exit_code == 0
    assert "all statistics are identical" in invoke("replay", copy).stdout
    assert len(read(copy / "run.json")["audits"]) == 1


def test_eval_gives_the_audit_s_numbers_with_other_batches(done):
    fresh = done.audit["sets"]["fresh"]
    options = "--run", done.folder, "--first-seed", fresh["first_seed"], "--episodes", 32
    result = json.loads(succeeds("occlusion", "eval", *options, "--json", "--workers", 1).stdout)
    for name in ("oracle", "random", "pos/0", "ff/1", "tracker/1", "tracker"):
        assert result["policies"][name]["reach"] == fresh["policies"][name]["reach"]
    used = OcclusionRun(done.folder).served_seal().protocol.used_seeds["tracker-1"]
    message = refusal("occlusion", "eval", "--run", done.folder, "--first-seed", used[-1])
    assert "used in development ('tracker-1')" in message


@pytest.mark.usefixtures("without_page")
def test_a_changed_setting_remakes_only_what_follows_it(done, copy, tmp_path):
    (study := tmp_path / "changed.toml").write_text(
        STUDY.replace("generations = 40", "generations = 2")
    )
    before = set((copy / "artifacts").iterdir())
    assert "needs a new seal" in succeeds("stage", "seal", study, "--out", copy).stderr
    made = {path.name.split(".")[0] for path in set((copy / "artifacts").iterdir()) - before}
    assert made == {"controller-tracker-0", "controller-tracker-1"}


def test_changes_are_noticed(copy):
    report = read(copy / "report.json")
    report["audits"]["main"]["sets"]["fresh"]["policies"]["pos"]["contacts"] += 1
    (copy / "report.json").write_text(json.dumps(report))
    assert "does not match the run" in refusal("replay", copy)

    run = OcclusionRun(copy)
    (event,) = run.record.audits
    forged = run.result(event)
    forged["sets"]["fresh"]["policies"]["pos"]["contacts"] += 1
    artifact = Store(copy).put("result", "0" * 64, json_bytes(forged), "json")
    run.update(audits=(event.model_copy(update={"result": artifact}),))
    assert "pos.contacts is stored as" in refusal("replay", copy)

    flip_a_bit(next(copy.glob("artifacts/memory-ff.*")))
    assert "was changed" in refusal("occlusion", "eval", "--run", copy)


def test_the_two_kinds_of_study_do_not_mix(done, finished, copy, tmp_path):
    assert "of kind 'cascade'" in refusal("occlusion", "eval", "--run", finished.folder)
    assert "of kind 'occlusion'" in refusal("run", finished.study, "--out", copy)
    assert "stages are data, " in refusal("stage", "pca", done.study, "--out", copy)
    seal = next(copy.glob("seals/*.json"))
    assert "has no banks" in refusal("bank", "build", "--seal", seal, "--out", tmp_path / "bank")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"occlusion"', '"oclusion"', "cascade or occlusion"),
        ("seeds = [0, 1]", "seeds = [0, 0]", "twice"),
        ("seeds = [0, 1]", "band = [0.7, 0.2]", "LOW < HIGH"),
        ("pos =", "oracle =", "name of a reference"),
        ('controller = "tracker"', 'controller = "ff"', "one that has memory (pos, tracker)"),
        ("count = 32,", "count = 32, first_seed = 1,", "no first_seed"),
        ("latents = 4", "latent = 4", "did you mean 'latents'"),
    ],
)
def test_mistakes_in_a_study_file(tmp_path, old, new, message):
    (study := tmp_path / "study.toml").write_text(STUDY.replace(old, new, 1))
    assert message in refusal("run", study, "--plan")


def test_the_paper_s_preset_has_the_published_sizes():
    study = load_study("occlusion-paper")
    frames = 201 * sum(len(s.seeds) for name, s in study.splits.items() if name.startswith("train"))
    assert (frames, len(study.trained)) == (130_650, 27)
    assert f"{24 * 15_360_000:,} dreamed steps" in invoke("run", "occlusion-paper", "--plan").stdout


def test_the_page_in_a_browser(done):
    with browsing(done.folder / "report.html") as page:
        text = page.inner_text("body")
        assert page.evaluate("[...document.images].every(image => image.naturalWidth)")
        assert page.locator("img.film").count() >= 3
        assert page.evaluate("document.documentElement.scrollWidth") <= 400
        cells = page.locator("tr", has_text="wait_and_see †").first.locator("td")
        policy = done.audit["sets"]["fresh"]["policies"]["wait_and_see"]
        assert cells.nth(3).inner_text() == f"{policy['score']['estimate']:.3f}"
    for part in (
        *("Score by required move", "Reach:", "while the ball is hidden", "The other bands"),
        *("V on held-out frames", "Fitness against real score", "Dream-alive", "Selected: "),
        *("Uses of the true state", "V reconstructs the ball in only"),
    ):
        assert part in text
