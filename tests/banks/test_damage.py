"""Every reader refuses a damaged bank or run, even if its hashes were made anew."""

import io
import os
import shutil
import zipfile
from pathlib import Path, PurePosixPath

import numpy as np
import pytest
from pyarrow import fs

from raycascade import Bank, RaycascadeError
from raycascade.banks.shards import from_parquet, to_parquet
from raycascade.evaluation.exchange import queries_digest
from raycascade.runs.retrieval import copy_from_archive, copy_from_store
from raycascade.storage.object_store import ObjectStore
from raycascade.storage.remote import RemotePath
from tests.edits import edit, inflate, replace_shard
from tests.support import build_without_ray, flip_a_bit, invoke, physics_spec, read, refusal

pytestmark = pytest.mark.usefixtures("without_ray")

SHARD, MANIFEST = "shards/000000.parquet", "manifest.json"
RUN = Path(__file__).parents[1] / "fixtures/format-1/run"


@pytest.fixture(scope="module")
def intact(tmp_path_factory):
    home = tmp_path_factory.mktemp("intact")
    build_without_ray(home / "bank", physics_spec())
    bank = Bank(home / "bank")
    rows, digest = bank.to_numpy(), queries_digest(bank.manifest, bank.tasks())
    np.savez(home / "p.npz", digest=digest, seed=rows["seed"], consequences=rows["consequences"])
    return home


@pytest.fixture
def bank(intact, tmp_path):
    return shutil.copytree(intact / "bank", tmp_path / "bank")


def manifest_with(**changes):
    return lambda bank: edit(bank / MANIFEST, **changes)


def first_entry_with(**changes):
    def change(bank):
        first, *rest = read(bank / MANIFEST)["shards"]
        edit(bank / MANIFEST, shards=[first | changes, *rest])

    return change


def shard_with(change):
    def apply(bank):
        replace_shard(bank, to_parquet(change(from_parquet((bank / SHARD).read_bytes()))))

    return apply


def linked_out(name):
    return lambda bank: (bank / name).symlink_to((bank / name).rename(bank.parent / "outside"))


def piped(bank):
    (bank / SHARD).unlink()
    os.mkfifo(bank / SHARD)


BAD_MANIFESTS = {
    "Upgrade raycascade": manifest_with(format_version=2),
    "less than or equal to 100000000": manifest_with(states=10**15),
    "should have 4 states, not 5": manifest_with(states=24),
    "should have 10 states": first_entry_with(states=10**15),
    "expected 3 shards": first_entry_with(file="../outside.parquet"),
    "digests do not go with": manifest_with(outcome_digest=None),
    "over the limit of 250 MB": lambda bank: inflate(bank / MANIFEST),
    "not valid JSON": lambda bank: (bank / MANIFEST).write_text("[" * 100_000),
}
BAD_SHARDS = [
    ("changed shard", lambda bank: os.truncate(bank / SHARD, 500)),
    ("unreadable Parquet", lambda bank: replace_shard(bank, (bank / SHARD).read_bytes()[:500])),
    ("over the limit of 2 GB", lambda bank: inflate(bank / SHARD)),
    ("links out of its bank", linked_out(SHARD)),
    ("links out of its bank", linked_out("shards")),
    ("missing shard", piped),
    ("wrong seeds", shard_with(lambda rows: rows | {"seed": rows["seed"][::-1]})),
    ("wrong number of states", shard_with(lambda rows: {k: v[:9] for k, v in rows.items()})),
    ("wrong columns", shard_with(lambda rows: rows | {"outcomes": rows["outcomes"][:, :4]})),
    ("wrong columns", shard_with(lambda rows: {"seed": rows["seed"]})),
]


@pytest.mark.parametrize(("message", "damage"), [*BAD_MANIFESTS.items(), *BAD_SHARDS])
def test_every_reader_refuses(intact, bank, tmp_path, message, damage):
    damage(bank)
    assert message in refusal("bank", "verify", bank)
    assert message in refusal("bank", "export", bank, "--size", 0, "--out", tmp_path / "q.npz")
    assert message in refusal("eval", bank, "--model", intact / "p.npz", "--out", tmp_path / "e")
    with pytest.raises(RaycascadeError, match=message):
        Bank(bank).to_numpy()
    if message in BAD_MANIFESTS:
        assert message in refusal("bank", "show", bank)


def test_rows_cannot_pass_for_other_seeds(bank):
    edit(bank / MANIFEST, first_seed=8)
    with pytest.raises(RaycascadeError, match="wrong seeds"):
        Bank(bank).to_numpy()


def test_a_link_to_a_whole_bank_is_fine(bank, tmp_path):
    (tmp_path / "link").symlink_to(bank)
    assert Bank(tmp_path / "link").problems() == []


def test_a_manifest_cannot_drive_the_terminal(bank):
    edit(bank / MANIFEST, software={"numpy": "\x1b]0;title\x07"})
    assert r"numpy=\x1b]0;title\x07" in invoke("bank", "show", bank).stdout


@pytest.mark.parametrize("command", ["replay", "report"])
@pytest.mark.parametrize("file", ["run.json", "seals/*.json"])
@pytest.mark.parametrize(
    ("message", "damage"),
    [
        ("Upgrade raycascade", lambda path: edit(path, format_version=2)),
        ("unknown key", lambda path: edit(path, extra=1)),
        ("not valid JSON", lambda path: os.truncate(path, 100)),
        ("over the limit", inflate),
    ],
)
def test_a_damaged_run_is_refused(tmp_path, command, file, message, damage):
    run = shutil.copytree(RUN, tmp_path / "run")
    damage(next(run.glob(file)))
    assert message in refusal(command, run)


def from_store(folder, out):
    store = ObjectStore(fs.LocalFileSystem(), "s3", [])
    copy_from_store(RemotePath(store, PurePosixPath(folder)), out)


def from_archive(folder, out, compression=zipfile.ZIP_STORED):
    with zipfile.ZipFile(data := io.BytesIO(), "w", compression) as archive:
        for file in folder.rglob("*"):
            archive.write(file, file.relative_to(folder))
    copy_from_archive(data, "the head", out)


@pytest.mark.parametrize("fetch", [from_store, from_archive])
@pytest.mark.parametrize(
    ("file", "damage", "message"),
    [
        ("banks/router-*/shards/*", lambda path: os.truncate(path, 500), "changed file: banks/"),
        ("audits/*/banks/*/shards/*", Path.unlink, "missing shard: audits/"),
        ("artifacts/pca.*", flip_a_bit, "changed file: artifacts/pca"),
        ("banks/*/manifest.json", flip_a_bit, "manifest.json (was changed|is not valid)"),
        ("run.json", lambda path: edit(path, format_version=2), "Upgrade raycascade"),
    ],
)
def test_fetch_names_damage(tmp_path, fetch, file, damage, message):
    fetch(RUN, run := tmp_path / "run")
    damage(next(run.glob(file)))
    with pytest.raises(RaycascadeError, match=message):
        fetch(run, tmp_path / "out")


def test_fetch_refuses_absurd_sizes(bank, tmp_path):
    inflate(bank / SHARD, 10**7)
    with pytest.raises(RaycascadeError, match="claims more than it holds"):
        from_archive(bank, tmp_path / "out", zipfile.ZIP_DEFLATED)
    inflate(bank / SHARD)
    with pytest.raises(RaycascadeError, match="over the limit of 2 GB"):
        from_store(bank, tmp_path / "out")
