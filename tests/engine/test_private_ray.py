"""What a private Ray takes of the machine, and what it leaves behind."""

import os
import signal
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import ray

import raycascade
from raycascade.engine.cluster import Cluster
from raycascade.engine.fan_out import fan_out
from raycascade.errors import RaycascadeError
from tests.support import started
from tools.testbed.processes import family, is_running, wait_until

pytestmark = pytest.mark.own_ray


@pytest.fixture
def ray_tmpdir(monkeypatch):
    """It starts with another Ray's folder in it."""
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:  # Sockets need short paths.
        Path(folder, "ray/session_other").mkdir(parents=True)
        monkeypatch.setenv("RAY_TMPDIR", folder)
        yield Path(folder)


def left_in(folder):
    return sorted(str(path.relative_to(folder)) for path in folder.rglob("*"))


@pytest.mark.skipif(sys.platform != "linux", reason="needs CPU affinity")
def test_it_has_the_cores_of_the_affinity_and_leaves_no_files(ray_tmpdir):
    program = (
        "from raycascade.engine.cluster import Cluster\n"
        "with Cluster(gpus=0) as cluster: print(cluster.cpus)"
    )
    one_core = {min(os.sched_getaffinity(0))}
    counted = subprocess.check_output(
        [sys.executable, "-c", program], preexec_fn=lambda: os.sched_setaffinity(0, one_core)
    )
    assert int(counted) == 1
    assert left_in(ray_tmpdir) == ["ray", "ray/session_other"]


def test_an_error_leaves_no_files(ray_tmpdir):
    def fail():
        with Cluster(workers=1, gpus=0) as cluster:
            fan_out(cluster, np.sqrt, 10)
            assert list(ray_tmpdir.glob("ray-*/session_*/logs/raylet.out"))
            raise ZeroDivisionError

    with pytest.raises(ZeroDivisionError):
        fail()
    assert left_in(ray_tmpdir) == ["ray", "ray/session_other"]


def test_a_failed_start_leaves_no_files(ray_tmpdir, monkeypatch):
    too_long = ray_tmpdir / ("long" * 20)
    monkeypatch.setenv("RAY_TMPDIR", str(too_long))
    with pytest.raises(RaycascadeError, match="Could not start Ray"), Cluster() as cluster:
        cluster.nodes()
    assert not ray.is_initialized()
    assert left_in(too_long) == []


@pytest.mark.parametrize("sign", ["ray-*/session_*", "bank/shards/*.parquet"])
def test_ctrl_c_leaves_no_files(ray_tmpdir, tmp_path, sign):
    """While Ray starts, and while it works."""
    build = ["bank", "build", "--env", "pusht", "--encode", "none", "--states", 100_000]
    with started(
        *build, "--shard-size", 100, "--workers", 1, "--out", tmp_path / "bank"
    ) as command:
        wait_until(lambda: [*ray_tmpdir.glob(sign), *tmp_path.glob(sign)])
        processes = family(command)
        os.killpg(command.pid, signal.SIGINT)
        command.communicate(timeout=60)
    wait_until(lambda: not any(map(is_running, processes)), seconds=20)
    assert command.returncode != 0
    assert left_in(ray_tmpdir) == ["ray", "ray/session_other"]


def test_a_gpu_that_torch_cannot_use_is_an_error(tmp_path, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "97")
    monkeypatch.setattr(ray, "init", partial(ray.init, num_gpus=1))
    with pytest.raises(RaycascadeError, match=r"cannot use it \(torch \S+ says: \w.*--gpus 0"):
        raycascade.build_bank(tmp_path, "pusht", 2, workers=2)
    assert not (tmp_path / "manifest.json").exists()
