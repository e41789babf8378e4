"""Hiding GPUs from work that reserved none. Ray would leave it all those of its node.

Ray's own switch for this must be set before a node or a job starts, which may not be ours to do.
"""

import os
from collections.abc import Iterator
from contextlib import contextmanager

from raycascade.engine.lazy_ray import ray

VISIBLE_GPUS = "CUDA_VISIBLE_DEVICES"


def hide_unreserved_gpus() -> None:
    """For the life of an actor."""
    if not ray.get_gpu_ids():
        os.environ[VISIBLE_GPUS] = ""


@contextmanager
def only_reserved_gpus() -> Iterator[None]:
    """For one task, whose process may go on to run the caller's own."""
    before = os.environ.get(VISIBLE_GPUS)
    hide_unreserved_gpus()
    try:
        yield
    finally:
        if before is None:
            os.environ.pop(VISIBLE_GPUS, None)
        else:
            os.environ[VISIBLE_GPUS] = before
