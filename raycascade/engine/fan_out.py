"""Numbered random draws, spread over the cluster by Ray Data."""

import logging
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from contextlib import contextmanager
from threading import Thread
from typing import Any

import numpy as np

from raycascade.arrays import FloatArray
from raycascade.engine.cluster import Cluster
from raycascade.engine.failures import POLL_S, Shortage, plain_errors
from raycascade.engine.gpus import only_reserved_gpus
from raycascade.engine.shared import Shared
from raycascade.stats.bootstrap import Kernel


@contextmanager
def _quiet_ray_data() -> Iterator[None]:
    import ray.data

    logger = logging.getLogger("ray.data")
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"):
            context = ray.data.DataContext.get_current().copy()
            context.enable_progress_bars = context.print_on_execution_start = False
            with ray.data.DataContext.current(context):
                yield
    finally:
        logger.setLevel(level)


def _run_watching_cpus(cluster: Cluster, work: Callable[[], object]) -> None:
    """Ray Data replaces lost work by itself, but waits for ever once the last CPU is gone."""
    outcome: Future[object] = Future()

    def run() -> None:
        try:
            outcome.set_result(work())
        except BaseException as error:
            outcome.set_exception(error)

    Thread(target=run, daemon=True).start()
    shortage = Shortage(1, 0, cluster.request.patience_s)
    while wait([outcome], POLL_S).not_done:
        shortage.note(waiting=not cluster.can_run(1, 0))
    outcome.result()


def fan_out(
    cluster: Cluster,
    kernel: Kernel,
    draws: int,
    advance: Callable[[int], None] = lambda _: None,
    blocks: int = 0,
) -> FloatArray:
    """kernel(arange(draws)), for a kernel whose rows each depend on their own number alone."""
    import ray.data  # Slow to import, and a bank build has no use for it.

    blocks = min(draws, blocks or 4 * cluster.cpus)
    cluster.probe(tuple, cpus=1, gpus=0)  # Fails in bounded time if no CPU is free.
    shared = Shared(kernel)
    batches = []

    def draw_block(batch: dict[str, Any]) -> dict[str, Any]:
        with only_reserved_gpus():
            return {"id": batch["id"], "values": shared.get()(batch["id"])}

    def collect(results: Any) -> None:
        for batch in results.iter_batches(batch_size=None):
            batches.append(batch)
            advance(len(batch["id"]))

    with _quiet_ray_data(), plain_errors():
        numbers = ray.data.range(draws, override_num_blocks=blocks)
        pool = ray.data.TaskPoolStrategy(size=cluster.request.workers)
        results = numbers.map_batches(draw_block, batch_size=None, compute=pool)
        _run_watching_cpus(cluster, lambda: collect(results))
    # Blocks come back in any order.
    order = np.argsort(np.concatenate([batch["id"] for batch in batches]))
    return np.concatenate([batch["values"] for batch in batches])[order]
