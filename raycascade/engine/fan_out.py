"""Numbered random draws, spread over the cluster by Ray Data."""

import logging
from typing import Any

import numpy as np

from raycascade.arrays import FloatArray
from raycascade.engine.cluster import Cluster
from raycascade.engine.pool import Parcel
from raycascade.stats.bootstrap import Kernel


def fan_out(cluster: Cluster, kernel: Kernel, draws: int, blocks: int = 0) -> FloatArray:
    """kernel(arange(draws)), for a kernel whose rows each depend on their own number alone."""
    import ray.data

    workers = cluster.capacity.workers
    shared = Parcel(kernel)

    def draw_block(batch: dict[str, Any]) -> dict[str, Any]:
        return {"id": batch["id"], "values": shared.open()(batch["id"])}

    context = ray.data.DataContext.get_current().copy()
    context.enable_progress_bars = context.print_on_execution_start = False
    logger = logging.getLogger("ray.data")
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        with ray.data.DataContext.current(context):
            numbers = ray.data.range(draws, override_num_blocks=min(draws, blocks or 2 * workers))
            results = numbers.map_batches(
                draw_block, batch_size=None, compute=ray.data.TaskPoolStrategy(size=workers)
            )
            batches = list(results.iter_batches(batch_size=None))
    finally:
        logger.setLevel(level)
    # Blocks come back in any order.
    order = np.argsort(np.concatenate([batch["id"] for batch in batches]))
    return np.concatenate([batch["values"] for batch in batches])[order]
