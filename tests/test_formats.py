"""What a released version stored must open, whole, in every later one. Never rebuild these."""

import shutil
from pathlib import Path

import pytest

from raycascade.banks.bank import Bank
from tests.support import invoke, read

RELEASED = sorted((Path(__file__).parent / "fixtures").glob("format-*"))


def test_every_released_format_has_a_fixture():
    assert [folder.name for folder in RELEASED] == [
        "format-1",
        "format-1-bullet",
        "format-1-occlusion",
    ]


@pytest.mark.parametrize("folder", [each for each in RELEASED if "occlusion" not in each.name])
def test_released_banks_verify(folder):
    banks = [manifest.parent for manifest in folder.rglob("manifest.json")]
    assert len(banks) == 6
    for bank in banks:
        assert "2 states replayed" in invoke("bank", "verify", bank, "--replay", "all").stdout
        assert Bank(bank).read()["features"].shape == (2, 16, 384)


@pytest.mark.parametrize("folder", RELEASED)
@pytest.mark.usefixtures("without_ray")
def test_a_released_run_replays_and_is_not_resealed(folder, tmp_path):
    run = shutil.copytree(folder / "run", tmp_path / "run")
    assert invoke("replay", run).exit_code == 0
    assert invoke("run", folder / "study.toml", "--out", run).exit_code == 0
    before, after = (read(each / "report.json") for each in (folder / "run", run))
    assert after["history"] == before["history"]
    part = "sets" if "occlusion" in folder.name else "policies"
    assert after["audits"]["main"][part] == before["audits"]["main"][part]
