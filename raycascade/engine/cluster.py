"""The connection to Ray, and what the cluster has to offer from moment to moment."""

import platform
import time
from collections.abc import Callable, Collection
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, NamedTuple, Self

from raycascade.cores import usable_cores
from raycascade.devices.hardware import Precision, best_precision, has_gpus, prepare_device
from raycascade.engine.failures import POLL_S, Shortage, plain_errors
from raycascade.engine.gpus import only_reserved_gpus
from raycascade.engine.lazy_ray import is_running, ray
from raycascade.engine.request import Request
from raycascade.errors import RaycascadeError
from raycascade.progress import say

MAX_WORKERS_PER_CORE = 4
# Every task is a pure function of its arguments, so running one twice is harmless.
RETRIES = 4
# To start Ray and its workers, and to stop them.
START_S = 3.5
GPU_DEVICE = "cuda"
_PROBE_GPU = 0.01


@dataclass(frozen=True)
class Node:
    id: str | None
    """None stands for what was asked for and is not there yet."""
    cpus: int
    gpus: int


class _Machine(NamedTuple):
    system: str
    precision: Precision


def _machine(device: str) -> _Machine:
    return _Machine(platform.system(), best_precision(device))


def _probe[Result](function: Callable[[], Result]) -> Result:
    with only_reserved_gpus():
        return function()


def _list_alive_nodes() -> list[Node]:
    """Those with the most GPUs first, since simulators belong beside the GPUs that they feed."""
    resources = {node["NodeID"]: node["Resources"] for node in ray.nodes() if node["Alive"]}
    nodes = [
        Node(node_id, cpus=int(offered.get("CPU", 0)), gpus=int(offered.get("GPU", 0)))
        for node_id, offered in resources.items()
    ]
    return sorted(nodes, key=lambda node: (-node.gpus, node.id))


class Cluster:
    """Connects on first use, so that work which is already done costs no Ray start."""

    def __init__(self, *, is_address_inherited: bool = False, **request: Any) -> None:
        """An inherited address is the environment's, and was not given for this work."""
        self.request = Request(**request)
        self.is_address_inherited = is_address_inherited
        if self.request.address == "local":
            self.request = replace(self.request, address=None)
        self.on_connect: Callable[[], None] = lambda: None
        self._on_gpus: bool | None = None
        self._exit = ExitStack()
        self._listed_nodes: list[Node] = []
        self._listed_at: float | None = None
        self.is_private = not self.request.address and not is_running()
        workers = self.request.workers
        limit = MAX_WORKERS_PER_CORE * usable_cores()
        if self.is_private and workers and workers > limit:
            raise RaycascadeError(f"This machine takes at most {limit} workers, not {workers}.")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._exit.close()

    @property
    def is_optional(self) -> bool:
        """Whether work may stay on this machine, without Ray: no cluster or workers were named."""
        return not (self.request.address or self.request.workers)

    @property
    def may_have_gpus(self) -> bool:
        """False if the work is sure to run on CPUs. It starts no Ray."""
        if self.request.gpus is not None:
            return self.request.gpus > 0
        return not self.is_private or has_gpus()

    def is_quicker(self, one_core_s: float, load_s: float = 0) -> bool:
        """Than going on with one core, if each worker first needs `load_s`. It starts no Ray."""
        if one_core_s < START_S + load_s:
            return False  # Counting a cluster's cores would join it.
        cores = usable_cores() if self.is_private else self.cpus
        return START_S + load_s + one_core_s / cores < one_core_s

    @property
    def on_gpus(self) -> bool:
        """Connects. Chosen once: falling back to CPUs midway would change the results' bits."""
        if self._on_gpus is None:
            self._on_gpus = self._connect()
            self.on_connect()
        return self._on_gpus

    def require_device(self, begun_on: Collection[str], work: object) -> None:
        """Work stays on its kind of device, unless the user has chosen."""
        if begun_on and self.request.gpus is None and self.device not in begun_on:
            was = "CPUs" if self.on_gpus else "GPUs"
            keep, mix = (0, 1) if self.on_gpus else (1, 0)
            raise RaycascadeError(
                f"{work} was begun on {was}, and other hardware rounds differently. "
                f"Give --gpus {keep} to go on with {was}, or --gpus {mix} to accept a mixture."
            )

    def _connect(self) -> bool:
        """Returns whether the work is to run on GPUs."""
        from raycascade.engine.session import ray_session  # It imports Ray.

        request = self.request
        self._exit.enter_context(ray_session(request.address, request.workers))
        resources = ray.cluster_resources()
        workers = "workers" if request.workers else "worker"
        self._require_enough(resources, "CPU", request.workers or 1, workers)
        self._require_enough(resources, "GPU", request.gpus or 0, "GPUs")
        if request.gpus is not None:
            return request.gpus > 0
        if not resources.get("GPU"):
            return False
        # Ray also counts a Mac's graphics, which no torch offers as a CUDA device.
        return self._gpu_node.system != "Darwin"

    def _require_enough(
        self, resources: dict[str, float], unit: str, wanted: int, use: str
    ) -> None:
        """Too few are accepted only on a cluster that the user has said may grow."""
        count = int(resources.get(unit, 0))
        if wanted <= count:
            return
        lack = f"The cluster has {count} {unit}s, too few for {wanted} {use}."
        if not self.request.address:
            raise RaycascadeError(lack)
        # Ray does not say whether a cluster has an autoscaler, or how far that may go.
        if self.request.patience is None:
            raise RaycascadeError(f"{lack} If it can grow, give --patience SECONDS.")
        say(f"{lack} Asking for more, and starting with the first that is there.")

    @property
    def device(self) -> str:
        return GPU_DEVICE if self.on_gpus else "cpu"

    def require_usable_gpu(self) -> None:
        """Every GPU worker checks this too. Asking beforehand costs an import of torch."""
        if self.on_gpus:
            self.probe(partial(prepare_device, self.device), cpus=0, gpus=_PROBE_GPU)

    @cached_property
    def precision(self) -> Precision:
        """The fastest encoder precision on the workers, which may differ from this machine."""
        return (self._gpu_node if self.on_gpus else self._describe_worker("cpu")).precision

    @cached_property
    def _gpu_node(self) -> _Machine:
        return self._describe_worker(GPU_DEVICE)

    def _describe_worker(self, device: str) -> _Machine:
        """A machine that will do the work. A private Ray has only this one."""
        if self.is_private:
            return _machine(device)
        if device == "cpu":
            return self.probe(partial(_machine, device), cpus=1, gpus=0)
        return self.probe(partial(_machine, device), cpus=0, gpus=_PROBE_GPU)

    def gpu_share(self, share: float) -> float:
        return share if self.on_gpus else 0

    def nodes(self) -> list[Node]:
        """The part of the cluster to plan for. Actors that wait for more wake an autoscaler."""
        on_gpus = self.on_gpus  # Connects.
        alive = self._alive()
        cpus_left = self.request.workers or sum(node.cpus for node in alive) or 1
        gpus_left = 0
        if on_gpus:
            gpus_left = self.request.gpus or sum(node.gpus for node in alive) or 1
        awaited = Node(None, cpus_left, gpus_left)
        nodes = []
        for node in [*alive, awaited]:
            part = Node(node.id, min(node.cpus, cpus_left), min(node.gpus, gpus_left))
            cpus_left -= part.cpus
            gpus_left -= part.gpus
            if part.cpus or part.gpus:
                nodes.append(part)
        return nodes

    @property
    def cpus(self) -> int:
        return sum(node.cpus for node in self.nodes())

    @property
    def has_single_gpu_nodes(self) -> bool:
        return all(node.gpus <= 1 for node in self._alive())

    def can_run(self, cpus: float, gpus: float) -> bool:
        return any(node.cpus >= cpus and node.gpus >= gpus for node in self._alive())

    def probe[Result](self, function: Callable[[], Result], cpus: float, gpus: float) -> Result:
        """The result of a quick function on a worker, or a message if there is no room for one."""
        shortage = Shortage(cpus, gpus, self.request.patience_s)
        as_task: Any = ray.remote(num_cpus=cpus, num_gpus=gpus, max_retries=RETRIES)
        reference = as_task(_probe).remote(function)
        while not ray.wait([reference], timeout=POLL_S)[0]:
            shortage.note(waiting=True)
        with plain_errors():
            return ray.get(reference)

    def _alive(self) -> list[Node]:
        if self._listed_at is None or time.monotonic() - self._listed_at > POLL_S:
            self._listed_nodes = _list_alive_nodes()
            self._listed_at = time.monotonic()
        return self._listed_nodes
