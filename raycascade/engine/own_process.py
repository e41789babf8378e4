"""An object in a child process, where a crash or a hang can be caught without starting Ray.

This module imports little, so that a command can start the child before its own imports.
"""

import ctypes
import os
import signal
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from importlib import import_module
from multiprocessing.connection import Connection, Pipe
from pathlib import Path
from typing import Any

import cloudpickle

from raycascade.engine.gpus import VISIBLE_GPUS
from raycascade.errors import RaycascadeError

_PR_SET_PDEATHSIG = 1
_LONGEST_POLL_S = 1_000_000  # poll() counts milliseconds in 32 bits.

# As it is before any model's folder joins it.
_IMPORT_PATH = os.pathsep.join(str(Path(folder).absolute()) for folder in sys.path)

_started_ahead: list["OwnProcess"] = []


class ProcessFailed(Exception):
    """It died or hung."""


class OwnProcess:
    def __init__(self, preload: str, *, sees_gpus: bool) -> None:
        """It imports the module `preload` at once. Its settings are those of a Ray worker."""
        self._purpose = preload, sees_gpus
        environment = {"OMP_NUM_THREADS": "1", **os.environ}
        environment["PYTHONPATH"] = _IMPORT_PATH
        if not sees_gpus:
            environment[VISIBLE_GPUS] = ""
        self._connection, theirs = Pipe()
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", __name__, str(theirs.fileno()), preload],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                pass_fds=[theirs.fileno()],
                env=environment,
                process_group=0,
            )

    @classmethod
    def get(cls, preload: str, *, sees_gpus: bool) -> "OwnProcess":
        """One that was started ahead, or else a new one."""
        if _started_ahead and _started_ahead[-1]._purpose == (preload, sees_gpus):
            return _started_ahead.pop()
        return cls(preload, sees_gpus=sees_gpus)

    def make(self, factory: Callable[[], object], timeout_s: float) -> None:
        self._ask(factory, timeout_s)

    def call(self, method: str, arguments: tuple[Any, ...], timeout_s: float) -> Any:
        """A method of the object that it has made."""
        return self._ask((method, arguments), timeout_s)

    def close(self) -> None:
        """With any processes that it has started."""
        with self._connection, self._process, suppress(ProcessLookupError, PermissionError):
            os.killpg(self._process.pid, signal.SIGKILL)

    def _ask(self, request: object, timeout_s: float) -> Any:
        message = cloudpickle.dumps(request)
        try:
            self._connection.send_bytes(message)
            if not self._connection.poll(min(timeout_s, _LONGEST_POLL_S)):
                raise ProcessFailed(f"gave no result in {timeout_s:g} s")
            answer = cloudpickle.loads(self._connection.recv_bytes())
        except (EOFError, OSError):
            raise ProcessFailed("died") from None
        if isinstance(answer, RaycascadeError):
            raise answer
        return answer


@contextmanager
def started_ahead(preload: str, *, sees_gpus: bool) -> Iterator[None]:
    """A child's imports then run beside this process's own."""
    _started_ahead.append(OwnProcess(preload, sees_gpus=sees_gpus))
    try:
        yield
    finally:
        while _started_ahead:
            _started_ahead.pop().close()


def _serve(connection: Connection) -> None:
    made = None
    while True:
        try:
            request = cloudpickle.loads(connection.recv_bytes())
            if made is None:
                made, answer = request(), None
            else:
                method, arguments = request
                answer = getattr(made, method)(*arguments)
        except RaycascadeError as error:
            answer = RaycascadeError(str(error))
        connection.send_bytes(cloudpickle.dumps(answer))


def _end_with_parent() -> None:
    """Even while it hangs in C. An idle child ends by itself, once its connection is closed."""
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)


if __name__ == "__main__":
    _end_with_parent()
    descriptor, preloaded = int(sys.argv[1]), sys.argv[2]
    del sys.argv[1:]
    os.set_inheritable(descriptor, False)
    import_module(preloaded)
    _serve(Connection(descriptor))
