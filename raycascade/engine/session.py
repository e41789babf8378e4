"""Starting a private Ray, or joining a cluster."""

import logging
import os
import secrets
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from unittest.mock import patch
from urllib.parse import urlsplit

import ray
from ray._private import node, ray_constants
from ray._raylet import AuthenticationTokenLoader  # type: ignore[attr-defined]

from raycascade.errors import RaycascadeError

_QUIET: dict[str, Any] = {"logging_level": logging.ERROR, "log_to_driver": False}


@contextmanager
def ray_session(address: str | None, cpus: int | None) -> Iterator[None]:
    """Use the cluster at `address`, the caller's own Ray session, or else a private Ray."""
    if ray.is_initialized():
        yield
        return
    try:
        with _joined(address) if address else _private(cpus):
            yield
    finally:
        ray.shutdown()
        # Ray keeps a token for the life of the process, and the next cluster has another.
        AuthenticationTokenLoader.instance().reset_cache()


@contextmanager
def _private(cpus: int | None) -> Iterator[None]:
    """A single node that listens on loopback, needs a token and contacts nothing outside."""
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
        ray.init("local", num_cpus=cpus, include_dashboard=False, **_QUIET)
        yield


@contextmanager
def _joined(address: str) -> Iterator[None]:
    try:
        if address != "auto":
            # Ray itself would retry a dead address for minutes.
            target = urlsplit(f"//{address}")
            if "://" in address or not (target.hostname and target.port):
                raise ValueError("expected 'auto' or the head's HOST:PORT, such as head:6379")
            socket.create_connection((target.hostname, target.port), timeout=10).close()
        ray.init(address, **_QUIET)
    except (OSError, ValueError, RuntimeError, ray.exceptions.RayError) as error:
        raise RaycascadeError(f"Could not join the Ray cluster at {address}: {error}") from None
    yield
