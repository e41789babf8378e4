"""Code that only a stored file names is not run."""

import json
import shutil
from pathlib import Path

import pytest

import raycascade
from raycascade import RaycascadeError
from raycascade.usercode.reference import GYMNASIUM, Reference
from tests import examples as examples
from tests.examples import small_bank
from tests.support import as_new_process, as_new_user, invoke, refusal

RELEASED = Path(__file__).parent.parent / "fixtures" / "format-1-own"
BANK_COMMANDS = [
    ["bank", "show", "bank", "--preview", "sheet.png"],
    ["bank", "verify", "bank", "--replay", "all"],
    ["bank", "export", "bank", "--out", "queries.npz"],
]


class Looking(examples.Glider):
    def predict(self, query):
        query.frames()
        return super().predict(query)


@pytest.fixture
def marker(tmp_path, monkeypatch):
    """A bank in the working folder, whose simulator touches this file when it is imported."""
    (home := tmp_path / "project").mkdir()
    monkeypatch.chdir(home)
    as_new_user(monkeypatch, tmp_path)
    touch = f"\nopen({str(tmp_path / 'ran')!r}, 'w').close()\n"
    Path("sim.py").write_text(Path(examples.__file__).read_text() + touch)
    small_bank(Path("bank"), "sim.py:Puck", 4)
    (tmp_path / "ran").unlink()
    as_new_process(monkeypatch)
    return tmp_path / "ran"


@pytest.mark.parametrize("command", BANK_COMMANDS, ids=lambda command: command[1])
def test_a_stranger_s_simulator_runs_only_when_trusted(marker, monkeypatch, command):
    as_new_user(monkeypatch, marker.parent / "stranger")
    assert "This would run sim.py:Puck" in refusal(*command)
    assert not marker.exists()
    assert invoke(*command, "--trust-code").exit_code == 0
    assert marker.exists()
    as_new_process(monkeypatch)
    Path("queries.npz").unlink(missing_ok=True)
    assert "--trust-code" in refusal(*command)


def test_a_stranger_s_bank_is_read_without_its_code(marker, monkeypatch):
    as_new_user(monkeypatch, marker.parent / "stranger")
    assert invoke("bank", "verify", "bank").exit_code == 0
    assert raycascade.Bank("bank").to_numpy()["outcomes"].shape == (4, 16, 4)
    with pytest.raises(RaycascadeError, match="trust_code=True"):
        raycascade.Bank("bank").to_torch(size=8)[0]
    assert not marker.exists()
    assert raycascade.Bank("bank", trust_code=True).query().frames().max() == 255


@pytest.mark.own_ray
def test_workers_are_held_to_what_the_driver_trusts(marker, monkeypatch):
    as_new_user(monkeypatch, marker.parent / "stranger")
    with raycascade.session(workers=1):
        assert raycascade.evaluate("bank", [examples.Glider])["models"]["Glider"]["regret"] == 0
        with pytest.raises(RaycascadeError, match=r"This would run sim\.py:Puck"):
            raycascade.evaluate("bank", [Looking])
        assert not marker.exists()
        result = raycascade.evaluate("bank", [Looking], trust_code=True)
    assert result["models"]["Looking"]["regret"] == 0


@pytest.mark.parametrize(
    ("moved", "edited", "runs"),
    [(False, False, True), (True, False, True), (False, True, True), (True, True, False)],
)
def test_own_code_may_be_moved_or_edited_but_a_namesake_is_not_own(
    marker, monkeypatch, moved, edited, runs
):
    if moved:
        monkeypatch.chdir(shutil.copytree(".", marker.parent / "elsewhere"))
    if edited:
        Path("sim.py").write_text(Path("sim.py").read_text() + "# A remark.\n")
    done = invoke(*BANK_COMMANDS[1])
    assert (done.exit_code == 0, marker.exists()) == (runs, runs)


def test_naming_code_does_not_trust_it_with_other_arguments_or_names(marker):
    named = raycascade.Bank("bank").manifest.world.environment
    for change in ({"arguments": {"file": "theirs.pt"}}, {"target": "sim.py:os.system"}):
        with pytest.raises(RaycascadeError, match="This would run"):
            named.model_copy(update=change).load()


@pytest.mark.parametrize(
    ("arguments", "runs"),
    [
        ({"id": "Pendulum-v1", "g": 3.7}, True),
        ({"id": "theirs:Toy-v0"}, False),
        ({"id": "theirs/Toy-v0"}, False),
        ({"id": "Reacher-v5", "xml_file": "theirs.xml"}, False),
    ],
)
def test_only_a_plain_gymnasium_id_needs_no_trust(tmp_path, monkeypatch, arguments, runs):
    stored = Reference.of(GYMNASIUM, arguments)
    as_new_user(monkeypatch, tmp_path)
    if runs:
        assert stored.load().__name__ == "Gymnasium"
    else:
        with pytest.raises(RaycascadeError, match="This would run"):
            stored.load()


def test_a_gymnasium_module_is_trusted_by_its_code_and_not_by_its_name(tmp_path, monkeypatch):
    as_new_user(monkeypatch, tmp_path)
    for owner in ("own", "received"):
        (tmp_path / owner).mkdir()
        (tmp_path / owner / "toy.py").write_text(f"# {owner}")
    monkeypatch.chdir(tmp_path / "own")
    stored = Reference.of(GYMNASIUM, {"id": "toy:Toy-v0"})
    as_new_process(monkeypatch)
    assert stored.load().__name__ == "Gymnasium"
    as_new_process(monkeypatch)
    monkeypatch.chdir(tmp_path / "received")
    with pytest.raises(RaycascadeError, match=r"id=toy:Toy-v0, from .*received\."):
        stored.load()


def test_a_copy_of_our_package_in_the_working_folder_is_not_what_a_bank_names(
    tmp_path, monkeypatch
):
    usual = Reference.of(GYMNASIUM)
    (tmp_path / "raycascade").mkdir()
    (tmp_path / "raycascade" / "__init__.py").touch()
    monkeypatch.chdir(tmp_path)
    assert Reference.of(GYMNASIUM) == usual


@pytest.mark.parametrize(
    "command",
    [
        ["replay", "run"],
        ["report", "run"],
        ["audit", "sealed"],
        ["bank", "build", "--seal", *RELEASED.glob("sealed/seals/*"), "--out", "new"],
        ["bank", "verify", "banks/function", "--replay", "all"],
    ],
    ids=lambda command: " ".join(command[:2]),
)
@pytest.mark.usefixtures("without_ray")
def test_a_stranger_s_run_is_refused_and_left_as_it_was(tmp_path, monkeypatch, command):
    monkeypatch.chdir(shutil.copytree(RELEASED, tmp_path / "received"))
    as_new_user(monkeypatch, tmp_path)
    command = [
        Path(each).relative_to(RELEASED) if isinstance(each, Path) else each for each in command
    ]
    assert "This would run puck.py:" in refusal(*command)
    for record in ("run/run.json", "sealed/run.json"):
        assert json.loads(Path(record).read_text()) == json.loads((RELEASED / record).read_text())
