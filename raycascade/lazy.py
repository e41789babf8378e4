"""Public names that are imported on first use, so that the command line starts at once."""

from collections.abc import Callable
from importlib import import_module
from typing import Any


def lazy_attributes(module: str, **homes: str) -> Callable[[str], Any]:
    def find(name: str) -> Any:
        if name not in homes:
            raise AttributeError(f"module {module!r} has no attribute {name!r}")
        return getattr(import_module(f"raycascade.{homes[name]}"), name)

    return find
