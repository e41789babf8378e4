"""Ray for the Python interface."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypedDict, Unpack

from raycascade.errors import RaycascadeError
from raycascade.storage.files import Location, locate
from raycascade.storage.remote import RemotePath

if TYPE_CHECKING:
    from raycascade.engine.cluster import Cluster

Place = str | os.PathLike[str] | RemotePath
"""A path, or an object store's URI."""


class Resources(TypedDict, total=False):
    """As the command line's options of these names."""

    address: str | None
    workers: int | None
    gpus: int | None
    encoder_gpu: float
    model_gpu: float
    timeout: float
    patience: float | None


_open_sessions: list[dict[str, Any]] = []
"""The options of each, from the outermost. Like Ray's connection, all threads share them."""


def location(place: Place) -> Location:
    return place if isinstance(place, Path | RemotePath) else locate(os.fspath(place))


def cluster_for(resources: Resources, *, wants_gpus: bool, **defaults: float) -> "Cluster":
    """Without `wants_gpus`, they are used only if they are asked for."""
    from raycascade.engine.cluster import Cluster

    request: dict[str, Any] = defaults | _with_session_defaults(resources)
    is_inherited = not request.get("address")
    if is_inherited:
        request["address"] = os.environ.get("RAY_ADDRESS") or None
    if not wants_gpus:
        request.setdefault("gpus", 0)
    return Cluster(is_address_inherited=is_inherited, **request)


def _with_session_defaults(resources: Resources) -> dict[str, Any]:
    if unknown := set(resources) - set(Resources.__annotations__):
        raise RaycascadeError(f"There is no option '{min(unknown)}'.")
    defaults = _open_sessions[-1] if _open_sessions else {}
    given = {name: value for name, value in resources.items() if value is not None}
    return defaults | given


@contextmanager
def session(**resources: Unpack[Resources]) -> Iterator[None]:
    """Keep one Ray for several calls, which get these options unless they give their own."""
    with cluster_for(resources, wants_gpus=False) as cluster:
        cluster.nodes()  # Connects.
        _open_sessions.append(_with_session_defaults(resources))
        try:
            yield
        finally:
            _open_sessions.pop()
