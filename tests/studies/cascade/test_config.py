import json

import pytest

from raycascade.studies.cascade.protocol import CascadeProtocol
from raycascade.studies.files import load_study
from tests.support import invoke, refusal

AUDIT = "[audits.a]\nbanks = { b = 10 }\n"


def test_the_paper_preset_is_the_default_protocol_with_both_audits():
    study = load_study("pusht-paper")
    assert study.protocol == CascadeProtocol()
    assert {name: plan.banks for name, plan in study.audits.items()} == {
        "initial": {"initial": 1600},
        "confirmation": {"confirmation": 1600},
    }


def test_a_printed_preset_saved_on_windows_is_the_same_study(tmp_path):
    text = invoke("preset", "pusht-dry").stdout
    (tmp_path / "mine.toml").write_text(text, encoding="utf-8-sig", newline="\r\n")
    assert load_study(str(tmp_path / "mine.toml")) == load_study("pusht-dry")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("prise = 1\n" + AUDIT, "unknown key 'prise' (did you mean 'price'?)"),
        (AUDIT + "[medium]\nepoch = 3", "unknown key 'medium.epoch' (did you mean 'epochs'?)"),
        (
            AUDIT + "gate.upper_bond = []",
            "'audits.a.gate.upper_bond' (did you mean 'upper_bound'?)",
        ),
        (AUDIT + "gate.upper_bound = ['rescored_medium']", "not 'rescored_medium'"),
        (AUDIT + "draws = true", "audits.a.draws: input should be a valid integer, not True"),
        ("price = nan\n" + AUDIT, "price: input should be a finite number"),
        ("pairs = [1, 1]\n" + AUDIT, "a seed is given twice"),
        ("banks.training = 5\n" + AUDIT, "30 frames, too few for a latent_size of 64"),
        ("[audits.'../up']\nbanks = { b = 10 }", "'../up'"),
        (AUDIT + "level = 0.9999", "need 40,000 draws or more"),
        ("", "'audits' is missing"),
        ("price = = 1", "not valid TOML"),
    ],
)
def test_a_bad_study_gets_one_message_and_writes_nothing(tmp_path, text, message):
    (tmp_path / "study.toml").write_text(text)
    (line,) = refusal("run", tmp_path / "study.toml", "--out", tmp_path / "run").splitlines()
    assert message in line
    assert not (tmp_path / "run").exists()


def test_an_unknown_study_lists_the_presets(tmp_path):
    assert "pusht-best, pusht-direct, " in refusal("run", "pusht", "--out", tmp_path)


def test_a_latency_file_must_fit_the_pairs(tmp_path):
    kinds = ["router", "task_only", "image_control", "margin", "rescored_medium"]
    times = {"medium_ms": [1, 2], "full_ms": 1, "decision_ms": 0}
    (path := tmp_path / "t.json").write_text(
        json.dumps(times | {"overhead_ms": dict.fromkeys(kinds, 0)})
    )
    message = refusal("run", "pusht-dry", "--out", tmp_path / "run", "--latency", path)
    assert "medium_ms has 2 values. Give one, or one for each of the 3" in message
