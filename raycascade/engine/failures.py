"""Turning what goes wrong on a cluster into a message, in a bounded time."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from raycascade.engine.lazy_ray import ray
from raycascade.errors import RESUMABLE, RaycascadeError
from raycascade.progress import say

POLL_S = 1.0
MENTION_WAIT_S = 30.0


def root_cause(error: BaseException) -> BaseException:
    while inner := getattr(error, "cause", None):
        error = inner
    return error


def is_gpu_fault(error: BaseException) -> bool:
    """Torch's errors of a device, as opposed to those of the program."""
    kind = type(error)
    return kind.__module__ == "torch" and kind.__name__ in ("OutOfMemoryError", "AcceleratorError")


def first_line(error: BaseException) -> str:
    lines = str(error).strip().splitlines()
    return lines[0].rstrip(".") if lines else ""


@contextmanager
def plain_errors() -> Iterator[None]:
    """A worker's own message, or its death, becomes an error without a traceback."""
    try:
        yield
    except ray.exceptions.RayError as error:
        cause = root_cause(error)
        if isinstance(cause, RaycascadeError):
            raise RaycascadeError(str(cause)) from None
        if isinstance(cause, ModuleNotFoundError):
            raise RaycascadeError(f"{cause} on a worker. Install it on every node.") from None
        if is_gpu_fault(cause):
            raise RaycascadeError(
                f"A GPU failed: {first_line(cause)}. Larger --encoder-gpu and --model-gpu shares "
                f"put less on each. {RESUMABLE}"
            ) from None
        if not isinstance(cause, ray.exceptions.RayError):
            raise  # A bug, which deserves its traceback.
        raise RaycascadeError(f"A Ray worker failed: {first_line(cause)}. {RESUMABLE}") from None


class Shortage:
    """Times a wait for resources, which Ray itself would keep up for ever."""

    def __init__(self, cpus: float, gpus: float, patience_s: float) -> None:
        amounts = [f"{n:g} {unit}" for n, unit in ((cpus, "CPU"), (gpus, "GPU")) if n]
        self._need = f"a worker with {' and '.join(amounts)} free" if amounts else "a worker"
        self._patience_s = patience_s
        self._since: float | None = None
        self._mentioned = False

    def note(self, *, waiting: bool) -> None:
        if not waiting:
            self._since = None
            self._mentioned = False
            return
        self._since = self._since or time.monotonic()
        waited = time.monotonic() - self._since
        if waited > self._patience_s:
            raise RaycascadeError(
                f"The cluster did not offer {self._need} in {self._patience_s:g} s. "
                f"Add or free nodes, ask for less, or raise --patience. {RESUMABLE}"
            )
        if waited > MENTION_WAIT_S and not self._mentioned:
            self._mentioned = True
            say(f"Waiting up to {self._patience_s:g} s for {self._need}.")
