"""The connection to Ray, and what the cluster has to offer."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import ray

from raycascade.engine.session import ray_session
from raycascade.errors import RaycascadeError
from raycascade.models.encoder_spec import Precision
from raycascade.models.hardware import best_precision, cuda_is_usable

MAX_WORKERS_PER_CORE = 4


@dataclass(frozen=True)
class Capacity:
    workers: int
    node_cpus: tuple[int, ...]
    gpus: int

    @property
    def device(self) -> str:
        return "cuda" if self.gpus else "cpu"

    def gpu_share(self, share: float) -> float:
        return share if self.gpus else 0


class Cluster:
    """Connects on first use, so that work which is already done costs no Ray start."""

    def __init__(self, address: str | None = None, workers: int | None = None) -> None:
        self._address = None if address == "local" else address
        self._workers = workers
        self._exit = ExitStack()
        limit = MAX_WORKERS_PER_CORE * (os.cpu_count() or 1)
        if not self._address and workers and workers > limit:
            raise RaycascadeError(f"This machine takes at most {limit} workers, not {workers}.")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._exit.close()

    @cached_property
    def capacity(self) -> Capacity:
        self._exit.enter_context(ray_session(self._address, self._workers))
        nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
        node_cpus = tuple(int(node["CPU"]) for node in nodes if node.get("CPU", 0) >= 1)
        workers = self._workers or max(1, sum(node_cpus))
        if workers > sum(node_cpus):
            raise RaycascadeError(
                f"The cluster has {sum(node_cpus)} CPUs, too few for {workers} workers."
            )
        gpus = int(sum(node.get("GPU", 0) for node in nodes))
        # Ray counts a GPU even if the installed torch cannot drive it.
        if gpus and not fetch(ray.remote(num_cpus=0, num_gpus=0.1)(cuda_is_usable).remote()):
            gpus = 0
        return Capacity(workers, node_cpus, gpus)

    @cached_property
    def precision(self) -> Precision:
        """The fastest encoder precision on the workers, which may differ from this machine."""
        probe = ray.remote(num_gpus=self.capacity.gpu_share(0.1))(best_precision)
        return fetch(probe.remote(self.capacity.device))


def fetch(reference: Any) -> Any:
    with plain_errors():
        return ray.get(reference)


@contextmanager
def plain_errors() -> Iterator[None]:
    """A worker's own message, or its death, becomes an error without a traceback."""
    try:
        yield
    except ray.exceptions.RayError as error:
        cause: BaseException = error
        while inner := getattr(cause, "cause", None):
            cause = inner
        if isinstance(cause, RaycascadeError):
            raise RaycascadeError(str(cause)) from None
        if isinstance(cause, ModuleNotFoundError):
            raise RaycascadeError(f"{cause} on a worker. Install it on every node.") from None
        if not isinstance(cause, ray.exceptions.RayError):
            raise  # A bug, which deserves its traceback.
        raise RaycascadeError(
            f"A Ray worker failed: {str(cause).strip().splitlines()[0]} "
            "Finished work is kept, and the same command resumes it."
        ) from None
