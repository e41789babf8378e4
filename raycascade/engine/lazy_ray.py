"""Ray, imported when it is first used. That takes half a second, and small work never does."""

import sys
from importlib import import_module
from typing import TYPE_CHECKING, Any

__all__ = ["is_running", "ray"]


class _Ray:
    def __getattr__(self, name: str) -> Any:
        return getattr(import_module("ray"), name)


if TYPE_CHECKING:
    import ray
else:
    ray = _Ray()


def is_running() -> bool:
    """Whether this process is connected to a Ray."""
    return sys.modules.get("ray") is not None and ray.is_initialized()
