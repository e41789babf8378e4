"""Names and kernels that are imported on first use, so that small commands start at once."""

from collections.abc import Callable
from functools import cache, wraps
from importlib import import_module
from typing import Any

from raycascade.process_state import python_generator_unchanged


def lazy_attributes(module: str, **homes: str) -> Callable[[str], Any]:
    def find(name: str) -> Any:
        if name not in homes:
            raise AttributeError(f"module {module!r} has no attribute {name!r}")
        with python_generator_unchanged():
            return getattr(import_module(f"raycascade.{homes[name]}"), name)

    return find


def lazy_kernel[**Arguments, Result](
    function: Callable[Arguments, Result],
) -> Callable[Arguments, Result]:
    """numba's `njit`, for modules that must load without numba. Other kernels cannot call it."""

    @cache
    def compiled() -> Any:
        from numba import njit

        return njit(cache=True, nogil=True)(function)

    @wraps(function)
    def call(*arguments: Arguments.args, **keywords: Arguments.kwargs) -> Result:
        return compiled()(*arguments, **keywords)

    return call
