"""A user's model on this machine, without Ray.

An object runs where it is, in its caller's process, if that can be left as it was. Code that a SPEC
names gets a process of its own, so that no other modules can stand in for its own, and its crash is
not the caller's.
"""

from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import Any

from raycascade.devices.hardware import has_gpus, prepare_device
from raycascade.engine.cluster import GPU_DEVICE, Cluster
from raycascade.engine.own_process import OwnProcess
from raycascade.errors import RaycascadeError
from raycascade.models.caller_state import CallerState
from raycascade.models.observation_cache import ObservationCache
from raycascade.models.trial import ModelWorker, Profile
from raycascade.process_state import is_main_thread
from raycascade.usercode import inspection
from raycascade.usercode.reference import Reference

WorkerFactory = Callable[..., ModelWorker]


class InThisProcess:
    def __init__(
        self,
        reference: Reference,
        held: Sequence[Any],
        make_worker: WorkerFactory,
        device: str,
        cache: ObservationCache | None,
    ) -> None:
        self._reference = reference
        self._caller = CallerState(held)
        self._make_worker = partial(make_worker, device, self._caller, cache)

    @cached_property
    def _worker(self) -> ModelWorker:
        return self._make_worker()

    def call(self, method: str, arguments: tuple[Any, ...]) -> Any:
        return getattr(self._worker, method)(*arguments)

    def can_move(self, profile: Profile) -> bool:
        """Not off its GPU, nor if it cannot be copied."""
        return profile.device == "cpu" and self._is_portable

    @cached_property
    def _is_portable(self) -> bool:
        try:
            self._reference.require_portable()
        except RaycascadeError:
            return False
        return True

    def close(self) -> None:
        self._caller.close()


class InOwnProcess:
    def __init__(self, make_worker: WorkerFactory, device: str, timeout_s: float) -> None:
        self._unmade: Callable[[], ModelWorker] | None = partial(_on_device, make_worker, device)
        self._timeout_s = timeout_s
        self._process = OwnProcess.get(__name__, sees_gpus=device != "cpu")

    def call(self, method: str, arguments: tuple[Any, ...]) -> Any:
        if self._unmade:
            self._process.make(self._unmade, self._timeout_s)
            self._unmade = None
        return self._process.call(method, arguments, self._timeout_s)

    def can_move(self, profile: Profile) -> bool:
        """Not a copy of an object that its user has put on a particular GPU."""
        return profile.device in ("cpu", GPU_DEVICE)

    def close(self) -> None:
        self._process.close()


def _on_device(make_worker: WorkerFactory, device: str) -> ModelWorker:
    prepare_device(device)
    return make_worker(device)


def start_locally(
    cluster: Cluster,
    reference: Reference,
    make_worker: WorkerFactory,
    cache: ObservationCache | None,
) -> InThisProcess | InOwnProcess | None:
    """None, if only Ray can give what was asked for."""
    request = cluster.request
    # A training script may well run as a Ray job, and its model is here all the same.
    is_in_a_job = reference.is_object and cluster.is_address_inherited and not request.workers
    if not (cluster.is_optional or is_in_a_job):
        return None
    if reference.is_object:
        held = inspection.parts(reference.load(), in_session=True)
        gpu = inspection.gpu_of(held)
        if request.gpus and not gpu:
            return None  # Only a copy may be moved there.
        # A first call would initialise lazy parameters, and from our seed.
        if is_main_thread() and not inspection.has_lazy_parameters(held):
            return InThisProcess(reference, held, make_worker, gpu or "cpu", cache)
        reference.require_portable()
        return InOwnProcess(make_worker, gpu or "cpu", request.network_timeout_s)
    if not request.gpus:
        return InOwnProcess(make_worker, "cpu", request.network_timeout_s)
    if request.gpus == 1 and cluster.is_private and has_gpus():
        return InOwnProcess(make_worker, GPU_DEVICE, request.network_timeout_s)
    return None
