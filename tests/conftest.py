import os
import shutil
from pathlib import Path
from types import SimpleNamespace

import pytest

from raycascade.encoders.spec import load_weights
from raycascade.engine.cluster import Cluster
from tests.support import TINY_STUDY, run_command
from tools.testbed.store import BUCKET, MINIO, S3Server


@pytest.fixture(scope="session", autouse=True)
def _own_settings(tmp_path_factory):
    """Tests use no cluster or trusted code of a developer's, and ask no metadata address."""
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("AWS_")]:
            patch.delenv(name)
        patch.delenv("RAY_ADDRESS", raising=False)
        patch.delenv("RAY_API_SERVER_ADDRESS", raising=False)
        patch.setenv("XDG_STATE_HOME", str(tmp_path_factory.mktemp("state")))
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        patch.setenv("AWS_ENDPOINT_URL", "http://127.0.0.1:9")
        patch.setenv("GCE_METADATA_ROOT", "127.0.0.1:9")
        yield


@pytest.fixture(scope="session")
def weights():
    given = os.environ.get("RAYCASCADE_WEIGHTS")
    return load_weights(Path(given) if given else None)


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
    monkeypatch.setattr(Cluster, "on_gpus", property(lambda _: pytest.fail("Ray was needed.")))


@pytest.fixture
def run_copy(finished, tmp_path):
    return shutil.copytree(finished.folder, tmp_path / "run")


@pytest.fixture(scope="session")
def s3(tmp_path_factory, _own_settings):
    if not MINIO:
        pytest.skip("needs the minio server")
    with S3Server(tmp_path_factory.mktemp("s3")) as server, pytest.MonkeyPatch.context() as patch:
        for name, value in server.settings.items():
            patch.setenv(name, value)
        yield server


@pytest.fixture
def uri(s3, tmp_path):
    """An empty place in the object store."""
    return f"s3://{BUCKET}/{tmp_path.name}"
