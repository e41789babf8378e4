"""The settings, the Ray and the finished study that tests share. setup.cfg explains the marks."""

import os
import shutil
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory
from types import SimpleNamespace

import pytest
import ray
from filelock import FileLock

from raycascade.encoders.spec import load_weights
from raycascade.engine.cluster import Cluster
from raycascade.engine.session import ray_session
from raycascade.runs import publishing
from tests.support import TINY_STUDY, run_command
from tools.testbed.store import BUCKET, MINIO, S3Server

_shared_ray = ExitStack()


def pytest_addoption(parser):
    parser.addoption("--quick", action="store_true", help="leave out the slow tests")


def pytest_configure(config):
    """Tests use no cluster or trusted code of a developer's, and ask no metadata address."""
    patch, state = pytest.MonkeyPatch(), TemporaryDirectory(prefix="state-")
    config.add_cleanup(state.cleanup)
    config.add_cleanup(patch.undo)
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        patch.delenv(name)
    patch.delenv("RAY_ADDRESS", raising=False)
    patch.delenv("RAY_API_SERVER_ADDRESS", raising=False)
    patch.setenv("XDG_STATE_HOME", state.name)
    patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    patch.setenv("AWS_ENDPOINT_URL", "http://127.0.0.1:9")
    patch.setenv("GCE_METADATA_ROOT", "127.0.0.1:9")


def _shares_ray(item):
    return bool(item.get_closest_marker("shared_ray")) and not item.get_closest_marker("own_ray")


def _is_slow(item):
    if item.get_closest_marker("quick"):
        return False
    marks = {mark.name for mark in item.iter_markers()}
    return bool(marks & {"slow", "shared_ray", "own_ray"}) or "finished" in item.fixturenames


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(config, items):
    if config.getoption("quick"):
        config.hook.pytest_deselected(items=list(filter(_is_slow, items)))
        items[:] = [item for item in items if not _is_slow(item)]
    items.sort(key=_file_order(items))


def _file_order(items):
    """Files go to the workers in this order, and a worker keeps its Ray from one to the next.

    So those that share Ray stand together, and the short ones come last to fill the gaps.
    """
    sharing = {item.path for item in items if _shares_ray(item)}
    slow = {item.path for item in items if _is_slow(item)}
    return lambda item: (item.path not in sharing, item.path not in slow)


def pytest_runtest_setup(item):
    """Whatever ran before it, a test finds Ray running if and only if it is marked `shared_ray`."""
    if not _shares_ray(item):
        _shared_ray.close()
    elif not ray.is_initialized():
        _shared_ray.enter_context(ray_session(None, cpus=2))


def pytest_sessionfinish():
    _shared_ray.close()


@pytest.fixture(scope="session")
def weights():
    given = os.environ.get("RAYCASCADE_WEIGHTS")
    return load_weights(Path(given) if given else None)


@pytest.fixture(scope="session")
def finished(tmp_path_factory):
    """A small study, run through the command line on the real parts. Read it; never change it.

    The first worker that needs it runs it for all.
    """
    base = tmp_path_factory.getbasetemp()
    home = (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "finished"
    study, folder, stdout = home / "tiny.toml", home / "run", home / "stdout.txt"
    home.mkdir(exist_ok=True)
    with FileLock(home / "lock"):
        if not stdout.exists():
            study.write_text(TINY_STUDY)
            stdout.write_text(run_command("run", study, "--out", folder).stdout)
    return SimpleNamespace(study=study, folder=folder, stdout=stdout.read_text())


@pytest.fixture
def without_ray(monkeypatch):
    monkeypatch.setattr(Cluster, "on_gpus", property(lambda _: pytest.fail("Ray was needed.")))


@pytest.fixture
def without_page(monkeypatch):
    """For tests that never open report.html, whose figures take seconds to draw."""
    monkeypatch.setattr(publishing, "write_page", lambda *_: None)


@pytest.fixture
def run_copy(finished, tmp_path):
    return shutil.copytree(finished.folder, tmp_path / "run")


@pytest.fixture(scope="session")
def s3_server(tmp_path_factory):
    if not MINIO:
        pytest.skip("needs the minio server")
    with S3Server(tmp_path_factory.mktemp("s3")) as server:
        yield server


@pytest.fixture
def s3(s3_server, monkeypatch):
    for name, value in s3_server.settings.items():
        monkeypatch.setenv(name, value)
    return s3_server


@pytest.fixture
def uri(s3, tmp_path):
    """An empty place in the object store."""
    return f"s3://{BUCKET}/{tmp_path.name}"
