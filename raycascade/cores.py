"""How many cores this process may use, which a scheduler or a container may have limited."""

import os
import sys
from collections.abc import Iterator
from pathlib import Path

OWN_CGROUPS = Path("/proc/self/cgroup")
CGROUP_MOUNT = Path("/sys/fs/cgroup")


def usable_cores() -> int:
    """The least of the CPU affinity and of every cgroup's quota, rounded down, but at least 1."""
    if sys.platform != "linux":
        return os.cpu_count() or 1
    limits = [len(os.sched_getaffinity(0)), *_quotas()]
    return max(1, min(limits))


def _quotas() -> Iterator[int]:
    for folder in _cgroup_folders():
        version_2 = _words(folder / "cpu.max")
        version_1 = _words(folder / "cpu.cfs_quota_us") + _words(folder / "cpu.cfs_period_us")
        match version_2 or version_1:
            case [quota, period] if quota.isdigit():  # No limit is written as "max" or "-1".
                yield int(quota) // int(period)


def _cgroup_folders() -> Iterator[Path]:
    """This process's cgroups, and those above them, whose limits it shares."""
    for line in _text(OWN_CGROUPS).splitlines():
        _, controllers, path = line.split(":", 2)
        # Version 2 has one hierarchy, which names no controllers.
        if not controllers or "cpu" in controllers.split(","):
            own = Path(path.lstrip("/"))
            for group in (own, *own.parents):
                yield CGROUP_MOUNT / controllers / group


def _words(path: Path) -> list[str]:
    return _text(path).split()


def _text(path: Path) -> str:
    try:
        return path.read_text()
    except OSError:  # A container shows only part of the hierarchy.
        return ""
