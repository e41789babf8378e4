"""How soon and how cheaply an encoder is fed. A stand-in takes the place of the GPU."""

import secrets
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import psutil

from tools.benchmarks.banks import simulator_rate
from tools.benchmarks.harness import CORES, show, total_rate

ROUNDS = 5
# The fastest that one H100 with 16 cores has encoded, without its copies.
H100_FRAMES_PER_S, H100_CORES = 9200, 16
# Ray as it comes, but on loopback and without the process that asks cloud metadata addresses.
BARE_START = """
import contextlib, time
from raycascade.engine import session
session.lean_start = contextlib.nullcontext
with session.ray_session(None, None):
    import torch
    print(time.time())
"""


@dataclass(frozen=True)
class Build:
    first_shard_s: float
    cpu_s_per_state: float
    """Of the whole machine, between the first and the last tenth of the shards."""
    busy_share: float
    """From the device's first batch to its last."""


def _machine_cpu_s() -> float:
    times = psutil.cpu_times()
    return times.user + times.nice + times.system + times.irq + times.softirq


def stand_in_build(states: int, frame_s: float) -> Build:
    with tempfile.TemporaryDirectory() as home:
        log, bank = Path(home, "log"), Path(home, "bank")
        options = [frame_s, log, "--states", states, "--out", bank]
        launched = time.time()
        process = subprocess.Popen(
            [sys.executable, "-m", "tools.benchmarks.stand_in", *map(str, options)],
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
        )
        samples = []
        while process.poll() is None:
            samples.append((time.time(), _machine_cpu_s()))
            time.sleep(0.1)
        if process.returncode:
            raise RuntimeError(process.stderr.read().decode())
        stored = sorted(path.stat().st_mtime for path in bank.glob("shards/*.parquet"))
        batches = np.loadtxt(log)
    first, last = len(stored) // 10, 9 * len(stored) // 10
    cpu_s = np.ptp(np.interp([stored[first], stored[last]], *zip(*samples, strict=True)))
    return Build(
        first_shard_s=stored[0] - launched,
        cpu_s_per_state=cpu_s / (states * (last - first) / len(stored)),
        busy_share=np.diff(batches).sum() / np.ptp(batches),
    )


def _bare_start_s() -> float:
    launched = time.time()
    return float(subprocess.check_output([sys.executable, "-c", BARE_START])) - launched


def first_shard() -> None:
    """Median seconds from launch to the first stored shard."""
    rounds = [(_bare_start_s(), stand_in_build(10_000, 0).first_shard_s) for _ in range(ROUNDS)]
    bare, ours = map(statistics.median, zip(*rounds, strict=True))
    show("ray.init and an import of torch", f"{bare:.2f}")
    show("bank build", f"{ours:.2f}  ({ours / bare:.2f}×)")


def feeding() -> None:
    """Median CPU milliseconds for a state, and the share of its time that a device is busy."""

    def physics_s() -> float:
        return CORES / total_rate(simulator_rate, CORES, secrets.randbits(60), 15_000)

    rounds = [(physics_s(), stand_in_build(40_000, 0).cpu_s_per_state) for _ in range(ROUNDS)]
    physics, ours = map(statistics.median, zip(*rounds, strict=True))
    show("the physics alone, on every core", f"{1000 * physics:.3f}")
    show("bank build, all processes", f"{1000 * ours:.3f}  ({ours / physics:.2f}×)")
    rate = H100_FRAMES_PER_S * CORES / H100_CORES
    busy = stand_in_build(round(30 * rate), 1 / rate).busy_share
    show(f"a device that takes {rate:,.0f} frames/s is busy", f"{busy:.1%}")
