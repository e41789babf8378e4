"""Running commands and functions under a stopwatch."""

import multiprocessing
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ProcessPoolExecutor, wait
from contextlib import suppress
from threading import Thread

import psutil

_CPUS = psutil.Process().cpu_affinity()
CORES = len(_CPUS)
COMMAND = [sys.executable, "-m", "raycascade"]


def show(label: str, value: str) -> None:
    print(f"  {label:<58}{value}", flush=True)


def seconds(function: Callable[[], object]) -> float:
    started = time.perf_counter()
    function()
    return time.perf_counter() - started


def command_seconds(*arguments: object, cores: int = CORES) -> float:
    """With fewer `cores` than all, the driver and Ray are confined to them too (Linux)."""
    confined = ["taskset", "--cpu-list", ",".join(map(str, _CPUS[:cores]))] if cores < CORES else []
    command = [*confined, *COMMAND, *map(str, arguments)]
    return seconds(lambda: subprocess.run(command, check=True, capture_output=True))


def total_rate(rate: Callable[..., float], processes: int, seed: int, *arguments: object) -> float:
    """The summed rates of several processes that run at once, on different seeds."""
    with ProcessPoolExecutor(processes, multiprocessing.get_context("spawn")) as pool:
        runs = [pool.submit(rate, seed + 10**6 * i, *arguments) for i in range(processes)]
        return sum(run.result() for run in runs)


def _build_arguments(folder: str, states: int, *options: str) -> list[str]:
    return ["bank", "build", "--env", "pusht", "--states", str(states), "--out", folder, *options]


def build_rate(states: int, *options: str, cores: int = CORES) -> float:
    """States per second through the command line, from its start to its exit."""
    with tempfile.TemporaryDirectory() as folder:
        return states / command_seconds(*_build_arguments(folder, states, *options), cores=cores)


def build_usage(states: int, *options: str) -> tuple[float, int]:
    """Seconds and peak bytes."""
    with tempfile.TemporaryDirectory() as folder:
        return usage([*COMMAND, *_build_arguments(folder, states, *options)])[:2]


def peak_bytes(*arguments: object) -> int:
    return usage([*COMMAND, *arguments])[1]


def usage(
    command: Sequence[object], beside: Sequence[psutil.Process] = (), **options: object
) -> tuple[float, int, str]:
    """Seconds, peak bytes and stdout.

    Bytes are the proportional set size of it, those `beside` it and all descendants (Linux).
    """
    with tempfile.TemporaryFile("w+") as out, tempfile.TemporaryFile("w+") as errors:
        started, peak = time.perf_counter(), 0
        root = subprocess.Popen([*map(str, command)], stdout=out, stderr=errors, **options)
        ended, roots = Future(), [psutil.Process(root.pid), *beside]
        Thread(target=lambda: (root.wait(), ended.set_result(time.perf_counter()))).start()
        while wait([ended], min(1, 0.1 + (time.perf_counter() - started) / 10)).not_done:
            with suppress(psutil.Error):
                family = [each for top in roots for each in (top, *top.children(recursive=True))]
                peak = max(peak, sum(process.memory_full_info().pss for process in family))
        out.seek(0), errors.seek(0)
        if root.returncode:
            raise RuntimeError(f"{command} failed:\n{out.read()}{errors.read()}")
        return ended.result() - started, peak, out.read()
