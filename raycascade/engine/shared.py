"""Passing a large value by reference."""

from collections.abc import Callable
from typing import Any

from raycascade.engine.lazy_ray import ray


class Shared:
    """A value stored in the cluster once, and kept while its maker and any copy of this live."""

    def __init__(self, value: object) -> None:
        self._reference = ray.put(value)

    def get(self) -> Any:
        return ray.get(self._reference)


def call_with_values(function: Callable[..., Any], *arguments: object, **keywords: object) -> Any:
    """Call a function, with each Shared among its positional arguments replaced by its value."""
    values = (each.get() if isinstance(each, Shared) else each for each in arguments)
    return function(*values, **keywords)
