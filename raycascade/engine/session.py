"""Starting a private Ray, or joining a cluster."""

import logging
import os
import secrets
import signal
import socket
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory, gettempdir
from typing import Any
from unittest.mock import patch
from urllib.parse import urlsplit

import ray
from ray._private import node, ray_constants, worker
from ray._private.runtime_env.constants import RAY_JOB_CONFIG_JSON_ENV_VAR
from ray._raylet import AuthenticationTokenLoader  # type: ignore[attr-defined]

from raycascade.cores import usable_cores
from raycascade.engine.lean_start import lean_start
from raycascade.engine.shipping import code_to_ship, is_shipped
from raycascade.errors import RaycascadeError
from raycascade.process_state import is_main_thread

# Ray puts sockets some 77 characters below it, and their paths may have 107.
_LONGEST_TMPDIR = 30
_QUIET: dict[str, Any] = {"logging_level": logging.ERROR, "log_to_driver": False}


@contextmanager
def ray_session(address: str | None, cpus: int | None) -> Iterator[None]:
    """Use the cluster at `address`, the caller's own Ray session, or else a private Ray."""
    if ray.is_initialized():
        yield
        return
    cleanup, excepthook = ExitStack(), sys.excepthook
    try:
        with (
            # This prints Ray's remarks on stdout. Failures that matter arrive as exceptions.
            patch.object(worker, "listen_error_messages"),
            # Ray's handler dumps a C stack on SIGTERM.
            patch.object(ray_constants, "RAY_DISABLE_FAILURE_SIGNAL_HANDLER", True),
            patch.dict(os.environ, RAY_DISABLE_FAILURE_SIGNAL_HANDLER="1"),
            _joined(address) if address else _private(cpus, cleanup),
        ):
            yield
    finally:
        with _interrupt_deferred(), cleanup:
            ray.shutdown(wait_for_processes=True)
        sys.excepthook = excepthook
        # Ray keeps a token for the life of the process, and the next cluster has another.
        AuthenticationTokenLoader.instance().reset_cache()


@contextmanager
def _private(cpus: int | None, cleanup: ExitStack) -> Iterator[None]:
    """A single node that listens on loopback, needs a token and contacts nothing outside.

    Closing `cleanup` removes its files, which must wait until it has shut down.
    """
    environment = {
        ray_constants.ENABLE_RAY_CLUSTERS_ENV_VAR: "0",
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_AUTH_MODE": "token",
        # Given a token, Ray writes none into the user's home.
        "RAY_AUTH_TOKEN": secrets.token_hex(32),
        "AWS_EC2_METADATA_DISABLED": "true",
    }
    with (
        patch.dict(os.environ, environment),
        patch.object(ray_constants, "ENABLE_RAY_CLUSTER", False),
        # Even with the dashboard and usage statistics off, this process would start and query
        # cloud metadata addresses. If Ray renames the method, the patch fails before Ray starts.
        patch.object(node.Node, "start_api_server"),
    ):
        AuthenticationTokenLoader.instance().reset_cache()
        try:
            with _interrupt_deferred(), lean_start():
                ray.init(
                    "local",
                    num_cpus=cpus or usable_cores(),  # Ray's own count ignores CPU affinity.
                    include_dashboard=False,
                    _temp_dir=cleanup.enter_context(_temporary_folder()),
                    **_QUIET,
                )
        except (OSError, RuntimeError) as error:
            raise RaycascadeError(f"Could not start Ray: {error}") from None
        yield


def _temporary_folder() -> TemporaryDirectory[str]:
    """For one Ray's logs, sockets and spilled objects, which it would leave behind."""
    usual = gettempdir() if len(gettempdir()) <= _LONGEST_TMPDIR else "/tmp"
    parent = Path(os.environ.get("RAY_TMPDIR") or usual).absolute()
    parent.mkdir(parents=True, exist_ok=True)
    return TemporaryDirectory(prefix="ray-", dir=parent, ignore_cleanup_errors=True)


@contextmanager
def _interrupt_deferred() -> Iterator[None]:
    """Ray leaves processes behind, or crashes, if it is interrupted while it starts or stops.

    Restoring the handlers also undoes Ray's own for SIGTERM, which skips the orderly shutdown.
    """
    if not is_main_thread():
        yield
        return
    received: list[int] = []
    previous = {
        number: signal.signal(number, lambda number, _: received.append(number))
        for number in (signal.SIGINT, signal.SIGTERM)
    }
    try:
        yield
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
        if received:
            signal.raise_signal(received[0])


@contextmanager
def _joined(address: str) -> Iterator[None]:
    if is_shipped(Path.cwd()):
        # Each node on this disk unpacks a job's folder anew, and numba fails in a deleted one.
        os.chdir("/")
    try:
        if address != "auto":
            # Ray itself would retry a dead address for minutes.
            target = urlsplit(f"//{address}")
            if "://" in address or not (target.hostname and target.port):
                raise ValueError("expected 'auto' or the head's HOST:PORT, such as head:6379")
            socket.create_connection((target.hostname, target.port), timeout=10).close()
        # Workers run this very code. A job has its own runtime environment for that.
        runtime_env = {} if RAY_JOB_CONFIG_JSON_ENV_VAR in os.environ else code_to_ship()
        with _interrupt_deferred():
            ray.init(address, runtime_env=runtime_env, **_QUIET)
    except (OSError, ValueError, RuntimeError, ray.exceptions.RayError) as error:
        address = address.rpartition("@")[2]  # What comes before may be a password.
        raise RaycascadeError(f"Could not join the Ray cluster at {address}: {error}") from None
    yield
