import json
import shutil
import subprocess
import sys

import numpy as np
import pytest

from raycascade.artifacts import arrays_to_bytes
from raycascade.records import json_bytes
from raycascade.studies.cascade.routing import policies
from raycascade.studies.cascade.run import CascadeRun
from tests.support import read, refusal


def test_replay_needs_no_bank_simulator_encoder_or_ray(run_copy):
    for banks in [run_copy / "banks", *run_copy.glob("audits/*/banks")]:
        shutil.rmtree(banks)
    script = (
        "import sys; sys.modules.update(dict.fromkeys(['pymunk', 'pygame', 'torch', 'ray']));"
        "from raycascade.cli.main import main; main()"
    )
    command = [sys.executable, "-c", script, "replay", run_copy]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert done.stdout.count("all statistics are identical") == 2


def rewrite(folder, change):
    """Change the first audit and mend every hash, as a bug at audit time would have left it."""
    run = CascadeRun(folder)
    event, *rest = run.record.audits
    result = run.result(event)

    def edit_arrays(name, key, edit):
        arrays = {k: v.copy() for k, v in run.store.arrays(run.artifact(event, name)).items()}
        arrays[key].flat[0] = edit(arrays[key].flat[0])
        result["artifacts"][name] = run.store.put(name, "0", arrays_to_bytes(arrays)).model_dump()

    change(result, edit_arrays)
    changed = event.model_copy(update={"result": run.store.put("result", "0", json_bytes(result))})
    run.update(audits=(changed, *rest))


def one_step_up(value):
    return np.nextafter(value, type(value)(np.inf))


@pytest.mark.parametrize(
    ("artifact", "key", "edit", "message"),
    [
        ("decisions-only", "router@0.002", np.logical_not, "decisions on only: router@0.002"),
        ("decisions-only", "margin@0.05", np.logical_not, "decisions on only: margin@0.05"),
        ("scores-only", "router", one_step_up, "scores of only: router"),
        ("scores-only", "consequences", one_step_up, "scores of only: consequences"),
        ("scores-only", "outcomes", one_step_up, "the scored outcomes are not the bank's"),
        ("scores-only", "seed", lambda seed: seed - 1, "not those that the seal gives"),
    ],
)
def test_one_wrong_bit_is_found(run_copy, artifact, key, edit, message):
    rewrite(run_copy, lambda _, edit_arrays: edit_arrays(artifact, key, edit))
    assert message in refusal("replay", run_copy)


def test_a_wrong_statistic_is_found(run_copy):
    def nudge(result, _):
        result["comparisons"]["full"]["upper"] = one_step_up(result["comparisons"]["full"]["upper"])

    rewrite(run_copy, nudge)
    assert "comparisons.full.upper is stored as" in refusal("replay", run_copy)


def test_an_edited_report_is_found(run_copy):
    report = read(run_copy / "report.json")
    report["audits"]["first"]["gate"]["passed"] ^= True
    (run_copy / "report.json").write_text(json.dumps(report))
    assert "audits.first.gate.passed" in refusal("replay", run_copy)
    del report["audits"]["first"]
    (run_copy / "report.json").write_text(json.dumps(report))
    assert "should hold the audits first, second" in refusal("replay", run_copy)


def test_ties_at_a_threshold_are_replayed_too(finished, monkeypatch):
    monkeypatch.setattr(policies, "escalates", np.greater_equal)
    assert "task_only" in refusal("replay", finished.folder)
