"""gs:// through pyarrow's real client, against an emulator and against servers that fail."""

import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest

from raycascade.banks.bank import Bank
from raycascade.banks.writer import open_writer
from raycascade.errors import FolderInUse, RaycascadeError
from raycascade.storage import gcs, lease, object_store
from raycascade.storage.files import (
    TooLarge,
    children,
    is_vacant,
    locate,
    locked,
    read_limited,
    write_atomically,
)
from tests.support import (
    FIXTURES,
    build_without_ray,
    invoke,
    make_shard,
    physics_spec,
    read,
    refusal,
    upload,
)
from tools.testbed.gcs import GcsServer, anonymous_uri

BUILD = ("bank", "build", "--env", "pusht", "--states", 5, "--encode", "none")

pytestmark = pytest.mark.usefixtures("without_ray")


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with GcsServer(tmp_path_factory.mktemp("gcs")) as server:
        yield server


@pytest.fixture
def uri(server, tmp_path):
    return server.uri(tmp_path.name)


@contextmanager
def killed(server):
    server.kill()
    try:
        yield
    finally:
        server.start()


@contextmanager
def frozen(server):
    server.process.suspend()
    try:
        yield
    finally:
        server.process.resume()


def test_a_bank_resumes_and_equals_a_local_one(uri, tmp_path):
    spec, folder = physics_spec(), locate(uri)
    with open_writer(folder, spec) as writer:
        writer.add(make_shard(spec, 1))
    with open_writer(folder, spec) as writer:
        assert writer.pending == [0, 2]
    expected = build_without_ray(tmp_path / "local", spec)
    assert build_without_ray(folder, spec).manifest == expected.manifest
    assert [path.name for path in children(folder)] == ["manifest.json", "shards"]
    invoke("fetch", uri, "--out", tmp_path / "copy")
    assert Bank(tmp_path / "copy").problems() == []


@pytest.mark.slow
def test_a_run_replays_and_reports_in_place(uri, tmp_path):
    run = FIXTURES / "format-1/run"
    upload(run, uri)
    assert "all statistics are identical" in invoke("replay", uri).output
    assert invoke("report", uri).exit_code == 0
    assert invoke("fetch", uri, "--out", tmp_path).exit_code == 0
    assert read(tmp_path / "run.json") == read(run / "run.json")
    assert (tmp_path / "report.html").is_file()


def test_a_folder_that_holds_only_folders_is_not_taken_for_empty(server, uri, tmp_path):
    folder = locate(uri)
    for name in ("thesis/one/text", "thesis/two"):
        write_atomically(folder / name, b"mine")
    write_atomically(locate(server.uri(f"{tmp_path.name}-neighbour/file")), b"")
    assert [path.name for path in children(folder)] == ["thesis"]
    assert [path.name for path in children(folder / "thesis")] == ["one", "two"]
    assert "holds other files" in refusal(*BUILD, "--out", uri)


@pytest.mark.parametrize("size", [0, 1, 256 * 1024, 3_000_001])
def test_objects_come_back_as_they_were(uri, size):
    path, data = locate(uri) / "file.gz", np.random.default_rng(0).bytes(size)
    write_atomically(path, data)
    assert read_limited(path, size) == data
    with pytest.raises(TooLarge):
        read_limited(path, size - 1)
    path.unlink()
    with pytest.raises(FileNotFoundError):
        path.read_bytes()


def test_a_folder_has_one_writer(uri, monkeypatch):
    monkeypatch.setattr(lease, "RENEWAL_S", 0.1)
    with locked(locate(uri)), pytest.raises(FolderInUse), locked(locate(uri)):
        pass
    assert is_vacant(locate(uri))
    assert children(locate(uri)) == []


def test_an_absent_bucket_is_named(server):
    assert "NO_SUCH_BUCKET" in refusal(*BUILD, "--out", server.uri("bank", bucket="absent"))


@pytest.mark.parametrize("outage", [killed, frozen])
@pytest.mark.slow
def test_a_short_outage_is_waited_out(server, uri, outage):
    path = locate(uri) / "file"
    assert not path.is_file()
    with ThreadPoolExecutor(1) as thread:
        with outage(server):
            writing = thread.submit(write_atomically, path, b"kept")
            time.sleep(gcs.RETRY_LIMIT_S + 2)
            assert not writing.done()
        writing.result()
    assert path.read_bytes() == b"kept"


@pytest.mark.parametrize("outage", [killed, frozen])
@pytest.mark.slow
def test_a_long_outage_ends_the_process(server, uri, outage):
    """Also the lease's renewal and release, and the interpreter's exit, must not wait for it."""
    program = f"""
from raycascade.storage import files, object_store
object_store.OUTAGE_S = 1
with files.locked(folder := files.locate({uri!r})):
    print("locked", flush=True)
    input()
    files.write_atomically(folder / "file", b"")
"""
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen([sys.executable, "-c", program], text=True, **pipes) as process:
        assert process.stdout.readline() == "locked\n"
        with outage(server):
            _, stderr = process.communicate("\n", timeout=40)
    assert process.returncode == 1
    assert "The object store failed" in stderr
    assert stderr.endswith("the same command resumes it.\n")


@pytest.mark.slow
def test_a_slow_transfer_is_no_outage(uri, monkeypatch):
    monkeypatch.setattr(object_store, "OUTAGE_S", 0.5)
    monkeypatch.setattr(gcs, "SLOW_S", 0.1)
    path = locate(uri) / "file"
    upload_now = path.store._upload
    monkeypatch.setattr(path.store, "_upload", lambda *what: time.sleep(2) or upload_now(*what))
    write_atomically(path, b"large")
    assert path.read_bytes() == b"large"


@pytest.mark.parametrize("status", [400, 401, 403, 429, 503])
@pytest.mark.slow
def test_any_error_of_the_server_becomes_a_message(status):
    class Failing(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_error(status)

    with ThreadingHTTPServer(("127.0.0.1", 0), Failing) as failing:
        threading.Thread(target=failing.serve_forever, daemon=True).start()
        try:
            with pytest.raises(
                RaycascadeError, match=r"^The object store failed at gs://results/a"
            ):
                children(locate(anonymous_uri(failing.server_port, "a")))
        finally:
            failing.shutdown()
