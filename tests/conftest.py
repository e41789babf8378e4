import shutil
from types import SimpleNamespace

import pytest

from raycascade.engine.cluster import Cluster
from raycascade.models.encoder_spec import load_weights
from tests.support import TINY_STUDY, run_command


@pytest.fixture(scope="session", autouse=True)
def _own_settings():
    """Tests never join a developer's cluster."""
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("RAY_ADDRESS", raising=False)
        yield


@pytest.fixture(scope="session")
def weights():
    return load_weights(None)


@pytest.fixture(scope="session")
def finished(tmp_path_factory):
    """A small study, run through the command line on the real parts. Read it; never change it."""
    home = tmp_path_factory.mktemp("study")
    study, folder = home / "tiny.toml", home / "run"
    study.write_text(TINY_STUDY)
    done = run_command("run", study, "--out", folder)
    return SimpleNamespace(study=study, folder=folder, stdout=done.stdout)


@pytest.fixture
def without_ray(monkeypatch):
    monkeypatch.setattr(Cluster, "capacity", property(lambda _: pytest.fail("Ray was needed.")))


@pytest.fixture
def run_copy(finished, tmp_path):
    return shutil.copytree(finished.folder, tmp_path / "run")
