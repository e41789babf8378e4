"""Bank building on all cores and one GPU. It runs by itself too, with few imports."""

import secrets
import statistics
import time
from concurrent.futures import ThreadPoolExecutor, wait

import pynvml

from raycascade.devices.hardware import has_gpus
from tools.benchmarks.harness import CORES, build_rate, show

SMALL, LARGE, SCRIPT = 20_000, 400_000, 20_000


def _build(states: int) -> float:
    """Its rate. Also shows how busy the GPU is, from its first work to its last."""
    gpu, percentages = pynvml.nvmlDeviceGetHandleByIndex(0), []
    with ThreadPoolExecutor(1) as thread:
        build = thread.submit(build_rate, states, "--gpus", "1")
        while wait([build], 0.1).not_done:
            percentages.append(pynvml.nvmlDeviceGetUtilizationRates(gpu).gpu)
    rate = build.result()
    working = [index for index, percentage in enumerate(percentages) if percentage > 20] or [0]
    busy = statistics.mean(percentages[working[0] : working[-1] + 1])
    figures = f"{rate:,.0f}  ({states / rate:.1f} s; the GPU is {busy:.0f}% busy)"
    show(f"bank build, {states:,} states", figures)
    return rate


def gpu() -> None:
    """Encoded states per second. An H100's targets are 15 s for 20,000, then 8,000 and 4×."""
    if not has_gpus():
        show("skipped", "no GPU")
        return
    pynvml.nvmlInit()
    show(pynvml.nvmlDeviceGetName(pynvml.nvmlDeviceGetHandleByIndex(0)), f"{CORES} cores")
    started = time.perf_counter()
    build_rate(1, "--gpus", "1")
    show(
        "a first build, which may compile and read from disk",
        f"{time.perf_counter() - started:.1f} s",
    )
    _build(SMALL)
    ours = _build(LARGE)

    from tools.benchmarks.peers import gpu_script_rate  # Only now does this process use the GPU.

    script = gpu_script_rate(secrets.randbits(60), SCRIPT, CORES)
    show(
        "the script in bfloat16, without its start", f"{script:,.0f}  (ours: {ours / script:.2f}×)"
    )


if __name__ == "__main__":
    print(f"gpu: {gpu.__doc__}", flush=True)
    gpu()
