"""The count of cores follows CPU affinity and cgroups' quotas."""

import os
import subprocess
import sys

import pytest

from raycascade import cores

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")


def test_a_process_confined_to_one_core_counts_one():
    program = "from raycascade.cores import usable_cores; print(usable_cores())"
    one_core = {min(os.sched_getaffinity(0))}
    counted = subprocess.check_output(
        [sys.executable, "-c", program], preexec_fn=lambda: os.sched_setaffinity(0, one_core)
    )
    assert int(counted) == 1


def version_1(folder, quota):
    return {f"{folder}/cpu.cfs_quota_us": quota, f"{folder}/cpu.cfs_period_us": "100000"}


@pytest.mark.parametrize(
    ("own", "files", "expected"),
    [
        ("", {}, 16),
        ("0::/", {"cpu.max": "max 100000"}, 16),
        ("0::/", {"cpu.max": "350000 100000"}, 3),
        ("0::/", {"cpu.max": "50000 100000"}, 1),
        ("0::/", {"cpu.max": "6400000 100000"}, 16),
        ("0::/job/step", {"job/cpu.max": "200000 50000", "job/step/cpu.max": "max 100000"}, 4),
        ("0::/job", {"other/cpu.max": "100000 100000"}, 16),
        ("3:cpuset:/\n2:cpu,cpuacct:/job", version_1("cpu,cpuacct/job", "500000"), 5),
        ("1:cpu:/docker/hidden", version_1("cpu", "200000"), 2),
        ("1:cpu:/", version_1("cpu", "-1"), 16),
    ],
)
def test_quotas_limit_sixteen_cores(monkeypatch, tmp_path, own, files, expected):
    for name, text in {"own": own, **files}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(cores, "OWN_CGROUPS", tmp_path / "own")
    monkeypatch.setattr(cores, "CGROUP_MOUNT", tmp_path)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(16)))
    assert cores.usable_cores() == expected
