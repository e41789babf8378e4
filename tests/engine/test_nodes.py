"""A head with no CPUs, and workers that see neither its folders nor this package."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path
from unittest.mock import patch

import pytest

import raycascade
from raycascade.banks.bank import Bank
from raycascade.storage.files import locate
from raycascade.worlds.bullet.world import Bullet
from tests import examples as examples
from tests.support import (
    COMMAND,
    build_without_ray,
    physics_spec,
    read,
    run_command,
    started,
    upload,
)
from tools.testbed.nodes import Nodes, can_mount
from tools.testbed.processes import wait_until

pytestmark = [
    pytest.mark.own_ray,
    pytest.mark.skipif(not can_mount(), reason="needs mount namespaces"),
]

PACKAGE = Path(raycascade.__file__).parent
BUILD = ("bank", "build", "--env", "bullet", "--encode", "none", "--first-seed", "7")


@pytest.fixture(scope="module")
def head_disk(tmp_path_factory):
    return tmp_path_factory.mktemp("head")


@pytest.fixture(scope="module")
def nodes(head_disk, s3_server):
    with patch.dict(os.environ, s3_server.settings), Nodes(hidden=[head_disk, PACKAGE]) as nodes:
        nodes.add()
        nodes.client = os.environ | nodes.settings
        yield nodes


def test_a_build_outlives_its_only_node(nodes, head_disk):
    out, (first,) = head_disk / "bank", nodes.workers
    options = ["--states", 1500, "--shard-size", 50, "--out", out, "--address", nodes.address]
    with started(*BUILD, *options, env=nodes.client) as process:
        wait_until(lambda: len(list(out.glob("shards/*.parquet"))) >= 3)
        for folder in (head_disk, PACKAGE):
            assert os.listdir(f"/proc/{first.pid}/root{folder}") == []  # noqa: PTH208
        nodes.kill(first)
        early = {path: path.stat().st_mtime_ns for path in out.glob("shards/*.parquet")}
        nodes.add(2)
        stdout, stderr = process.communicate(timeout=120)
    assert process.returncode == 0, stderr
    assert len(stdout.splitlines()) == 1
    assert len(early) < 30
    assert early == {path: path.stat().st_mtime_ns for path in early}
    expected = build_without_ray(
        head_disk / "calm", physics_spec(world=Bullet(), states=1500, shard_size=50)
    )
    assert Bank(out).manifest == expected.manifest


def test_users_code_reaches_workers_that_cannot_see_it(nodes, head_disk):
    (code := head_disk / "code").mkdir()
    shutil.copy(examples.__file__, code / "puck.py")
    (code / "drag.txt").write_text("0.9")
    (code / "model.py").write_text(
        "from pathlib import Path\nfrom puck import Glider\n"
        "def load(file): return Glider(float(Path(file).read_text()))"
    )
    there, bank = {"env": nodes.client, "cwd": code}, head_disk / "pucks"
    build = "bank", "build", "--env", "puck.py:Puck", "--states", 20, "--out", bank
    run_command(*build, "--address", nodes.address, **there)
    evaluate = "eval", bank, "--tasks", "puck.py:speed", "--json", "--address", nodes.address
    done = run_command(*evaluate, "--model", "model.py:load,code=.,file=drag.txt", **there)
    assert json.loads(done.stdout)["models"]["load"]["regret"] == 0


def test_an_audit_in_a_store_outlives_its_actors(nodes, finished, run_copy, uri, tmp_path):
    (audit,) = run_copy.glob("audits/first-*")
    shutil.rmtree(audit)
    upload(run_copy, uri)
    with started("audit", uri, "--address", nodes.address, env=nodes.client) as process:
        for title in ("ray::EncoderActor.shard", "ray::PredictorActor"):
            wait_until(lambda title=title: nodes.running(title))
            nodes.running(title)[0].kill()
        _, stderr = process.communicate(timeout=180)
    assert process.returncode == 0, stderr
    assert "One encoder call died" in stderr
    assert (locate(uri) / "report.json").read_bytes() == (
        finished.folder / "report.json"
    ).read_bytes()


def test_a_new_cluster_compiles_no_kernel_that_was_compiled_here(tmp_path):
    def kernels(package):
        return {file.name: file.read_bytes() for file in package.rglob("physics.*.nbc")}

    build = ["bank", "build", "--env", "pusht", "--encode", "none", "--states", 10]
    run_command(*build, "--out", tmp_path / "here")
    with Nodes(1) as new:
        joining = {"env": os.environ | new.settings}
        run_command(*build, "--out", tmp_path / "there", "--address", new.address, **joining)
        there = kernels(new.home / "ray/session_latest/runtime_resources")
    assert there
    assert there.items() <= kernels(PACKAGE).items()


def write_spec(folder, *words):
    (spec := folder / "my job's.yaml").write_text(
        f"entrypoint: python -m raycascade {' '.join(words)}"
    )
    return spec


def test_a_job_s_results_come_back_and_outlive_it(nodes, tmp_path):
    spec, out = write_spec(tmp_path, *BUILD, "--states", "25"), tmp_path / "a; b"
    # Ray would send the job to this address instead.
    environment = nodes.client | {"RAY_ADDRESS": "http://127.0.0.1:9"}
    done = run_command("submit", spec, "--address", nodes.url, "--out", out, env=environment)
    expected = build_without_ray(tmp_path / "calm", physics_spec(world=Bullet())).content_digest
    assert "holds 25 states" in done.stdout
    assert (Bank(out).content_digest, Bank(out).problems()) == (expected, [])
    assert nodes.settings["RAY_AUTH_TOKEN"] not in done.stdout + done.stderr

    submit = ["submit", spec, "--address", nodes.url, "--out", out, "--no-wait"]
    (job,) = re.findall("^Job: (.*)", run_command(*submit, env=environment).stdout)
    fetch = ["fetch", job, "--address", nodes.url, "--out", tmp_path / "again"]
    assert "already holds 25 states" in run_command(*fetch, env=environment).stdout
    assert read(tmp_path / "again/manifest.json") == read(out / "manifest.json")
    wait_until(lambda: not list(nodes.home.glob("ray/session_latest/logs/*.zip")), 20)


def test_a_job_s_status_is_the_command_s(nodes, tmp_path):
    def submit(job, **settings):
        command = [*COMMAND, "submit", job, "--address", nodes.url, "--out", tmp_path / "out"]
        return subprocess.run(command, env=nodes.client | settings, capture_output=True, text=True)

    failed = submit(write_spec(tmp_path, *BUILD, "--states", "0"))
    assert failed.returncode == 2
    assert "Invalid value for '--states'" in failed.stdout
    refused = submit("pusht-dry", RAY_AUTH_TOKEN="0" * 64)
    assert (refused.returncode, refused.stdout) == (1, "")
    assert "needs its token" in refused.stderr


def test_plain_ray_job_submit_cannot_lose_its_results(nodes, uri, tmp_path):
    shutil.copytree(PACKAGE, tmp_path / PACKAGE.name, ignore=shutil.ignore_patterns("__pycache__"))

    def submit(out):
        ray = [Path(sys.executable).with_name("ray"), "job", "submit", "--address", nodes.url]
        job = ["--working-dir", tmp_path, "--", *COMMAND, *BUILD, "--states", "25"]
        command = [*ray, *job, "--out", out]
        return subprocess.run(command, env=nodes.client, capture_output=True, text=True)

    assert "which Ray deletes after the job" in submit("runs/bank").stdout
    assert submit(uri).returncode == 0
    assert Bank(locate(uri)).manifest.states == 25
