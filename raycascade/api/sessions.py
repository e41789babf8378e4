"""Ray for the Python interface."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, TypedDict, Unpack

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


def location(place: Place) -> Location:
    return place if isinstance(place, Path | RemotePath) else locate(os.fspath(place))


def cluster_for(resources: Resources, *, wants_gpus: bool) -> "Cluster":
    """Without `wants_gpus`, they are used only if they are asked for."""
    from raycascade.engine.cluster import Cluster

    if unknown := set(resources) - set(Resources.__annotations__):
        raise RaycascadeError(f"There is no option '{min(unknown)}'.")
    address = resources.get("address") or os.environ.get("RAY_ADDRESS") or None
    request = resources | {"address": address}
    return Cluster(**request | ({} if wants_gpus else {"gpus": request.get("gpus") or 0}))


@contextmanager
def session(**resources: Unpack[Resources]) -> Iterator[None]:
    """Keep one Ray for several calls. Otherwise each uses the caller's, or starts its own."""
    with cluster_for(resources, wants_gpus=False) as cluster:
        cluster.nodes()
        yield
