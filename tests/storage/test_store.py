"""Banks and runs in a real S3-compatible server."""

import shutil
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import quote

import pytest

from raycascade.banks.bank import Bank
from raycascade.banks.writer import open_writer
from raycascade.errors import FolderInUse, RaycascadeError
from raycascade.storage import lease, object_store, remote
from raycascade.storage.files import children, is_vacant, locate, locked, write_atomically
from tests.support import build_without_ray, invoke, make_shard, physics_spec, read, refusal, upload


@pytest.fixture
def short_leases(monkeypatch):
    monkeypatch.setattr(lease, "LEASE_S", 1.0)
    monkeypatch.setattr(lease, "RENEWAL_S", 0.1)


def test_a_bank_resumes_and_equals_a_local_one(uri, tmp_path):
    spec, folder = physics_spec(), locate(uri)
    with open_writer(folder, spec) as writer:
        writer.add(make_shard(spec, 0))
        writer.add(make_shard(spec, 2))
    write_atomically(folder / "shards/000002.parquet", b"cut short")
    assert "states_done      10" in invoke("bank", "show", uri).stdout
    invoke("fetch", uri, "--out", tmp_path / "half")
    for place in (folder, tmp_path / "half"):
        with open_writer(place, spec) as writer:
            assert writer.pending == [1, 2]
    expected = build_without_ray(tmp_path / "local", spec)
    assert build_without_ray(folder, spec).manifest == expected.manifest
    assert [path.name for path in children(folder)] == ["manifest.json", "shards"]
    assert "25 states replayed" in invoke("bank", "verify", uri, "--replay", "all").stdout
    invoke("fetch", uri, "--out", tmp_path / "half")
    assert Bank(tmp_path / "half").problems() == []


def test_verify_names_each_problem(uri):
    shards = build_without_ray(locate(uri), physics_spec()).folder / "shards"
    (shards / "000000.parquet").unlink()
    write_atomically(shards / "000001.parquet", b"")
    write_atomically(shards / "000003.parquet", b"")
    assert refusal("bank", "verify", f"{uri}/").splitlines()[1:] == [
        f"  missing shard: {uri}/shards/000000.parquet",
        f"  changed shard: {uri}/shards/000001.parquet",
        f"  extra shard: {uri}/shards/000003.parquet",
    ]


@pytest.mark.usefixtures("without_ray")
def test_a_run_is_read_and_written_in_place_and_no_credential_leaks(finished, s3, uri, tmp_path):
    upload(finished.folder, uri)
    secrets = [s3.settings["AWS_ACCESS_KEY_ID"], s3.settings["AWS_SECRET_ACCESS_KEY"]]
    secrets.append(quote(secrets[1], safe=""))
    signed = uri.replace("//", f"//{secrets[0]}:{secrets[2]}@")
    said = invoke("run", finished.study, "--out", signed).output + invoke("replay", signed).output
    assert f"Report: {uri}/report.html" in said
    assert said.count("all statistics are identical") == 2
    said += invoke("fetch", signed, "--out", tmp_path).output
    said += refusal("replay", signed.replace(secrets[2], secrets[1]))
    said += refusal("replay", signed.replace(secrets[2], secrets[2][::-1].replace("%", "")))
    said += refusal("replay", signed.replace(secrets[2], f"/{secrets[2]}"))
    said += refusal("replay", signed.replace("s3://", "ftp://"))
    assert read(tmp_path / "report.json") == read(finished.folder / "report.json")
    stored = b"".join(path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())
    for part in [secrets[0], *secrets[1].split("/")]:
        assert part not in said
        assert part.encode() not in stored


def test_fetching_never_overwrites_something_else(finished, run_copy, uri, tmp_path):
    upload(finished.folder, uri)
    (study := tmp_path / "study.toml").write_text(
        finished.study.read_text().replace("= 24", "= 25")
    )
    invoke("stage", "seal", study, "--out", run_copy)
    bank = build_without_ray(tmp_path / "bank", physics_spec()).folder
    build_without_ray(locate(f"{uri}-bank"), physics_spec(first_seed=8))
    before = shutil.copyfile(run_copy / "run.json", tmp_path / "before.json")
    for source, folder in [(uri, run_copy), (uri, bank), (uri, tmp_path), (f"{uri}-bank", bank)]:
        assert "is left as it is" in refusal("fetch", source, "--out", folder)
    assert read(run_copy / "run.json") == read(before)
    assert "neither a run nor a bank" in refusal("fetch", f"{uri}/seals", "--out", tmp_path / "new")


def test_of_writers_that_start_together_one_wins(uri, monkeypatch):
    monkeypatch.setattr(lease, "RENEWAL_S", 0.1)
    gate, losers = threading.Barrier(4), threading.Semaphore(0)

    def contend(_):
        folder = locate(uri)
        gate.wait()
        try:
            with locked(folder):
                return all(losers.acquire(timeout=20) for _ in range(3))
        except FolderInUse:
            losers.release()
            return None

    with ThreadPoolExecutor(4) as threads:
        assert sorted(threads.map(contend, range(4)), key=str) == [None, None, None, True]
    assert is_vacant(locate(uri))


@pytest.mark.usefixtures("short_leases")
def test_a_writer_that_was_paused_and_replaced_writes_no_more(uri, monkeypatch):
    paused, successor = locate(uri), locate(uri)
    monkeypatch.setattr(lease, "RENEWAL_S", 1000)
    with locked(paused):
        with locked(successor):
            write_atomically(successor / "file", b"successor")
        with pytest.raises(RaycascadeError, match="may have taken over"):
            write_atomically(paused / "file", b"paused")
    assert (paused / "file").read_bytes() == b"successor"


@pytest.mark.usefixtures("short_leases")
def test_a_writer_paused_in_mid_renewal_does_not_get_its_lease_back(uri, monkeypatch):
    monkeypatch.setattr(lease, "_SLACK_S", 0.3)
    paused, successor, put = locate(uri), locate(uri), remote.RemotePath.put
    done = threading.Event()

    def late_put(path, data):
        if path.store is paused.store:
            done.wait(20)
        put(path, data)

    with locked(paused):
        monkeypatch.setattr(remote.RemotePath, "put", late_put)
        time.sleep(0.3)
        with locked(successor):
            write_atomically(successor / "file", b"successor")
        done.set()
        with pytest.raises(RaycascadeError, match="may have taken over"):
            write_atomically(paused / "file", b"paused")
    assert (paused / "file").read_bytes() == b"successor"


@pytest.mark.usefixtures("short_leases")
@pytest.mark.slow
def test_an_outage_is_waited_out_and_a_long_one_is_not_taken_for_damage(s3, uri, monkeypatch):
    bank = build_without_ray(locate(f"{uri}-bank"), physics_spec())
    with locked(folder := locate(uri)), ThreadPoolExecutor(1) as thread:
        s3.kill()
        try:
            writing = thread.submit(write_atomically, folder / "file", b"kept")
            time.sleep(1.5)
            assert not writing.done()
        finally:
            s3.start()
        writing.result()
    assert (folder / "file").read_bytes() == b"kept"

    monkeypatch.setattr(object_store, "OUTAGE_S", 0.1)
    s3.kill()
    try:
        with pytest.raises(RaycascadeError, match=r"^The object store failed.*resumes it"):
            bank.problems()
    finally:
        s3.start()


@pytest.mark.usefixtures("s3", "without_ray")
@pytest.mark.parametrize(
    ("place", "message"),
    [
        ("s3://absent/bank", "NO_SUCH_BUCKET"),
        ("s3://", "Could not open s3://BUCKET/FOLDER"),
        ("s3://results/bank?regoin=x", "regoin"),
        ("https://127.0.0.1/bank", "starts with s3:// or gs://"),
    ],
)
def test_bad_places(place, message):
    build = ["bank", "build", "--env", "pusht", "--states", 5, "--encode", "none"]
    assert message in refusal(*build, "--out", place)
