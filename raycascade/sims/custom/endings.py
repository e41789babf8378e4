"""How a user's environment shows that its episode has ended, or that it has begun another."""

import inspect
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import wraps
from typing import Any

import numpy as np

_END_NAMES = ("done", "terminated", "truncated")
_TRUTH_VALUES = (bool, np.bool_)
# Where environments that restart by themselves put the last observation of the old episode.
_FINAL_KEYS = frozenset({"final_obs", "final_observation", "terminal_observation"})


def reported_end(environment: Any, result: Any) -> bool | None:
    """After a step that gave `result`. None if the environment does not say."""
    flags = [] if result is None else _flags_of_step(result)
    for name in _END_NAMES:
        flag = getattr(environment, name, None)
        if flag is not None:
            flags += _flags_of_attribute(flag)
    return any(flags) if flags else None


def _flags_of_step(result: Any) -> list[Any]:
    """From the forms of dm_env, Gymnasium and Gym, and from (observation, reward, done)."""
    if hasattr(result, "step_type"):
        return [result.last()]
    if not isinstance(result, tuple):
        return []
    if len(result) in (4, 5) and isinstance(result[-1], dict):
        return list(result[2:-1])
    return [flag for flag in result[2:4] if isinstance(flag, _TRUTH_VALUES)]


def _flags_of_attribute(flag: Any) -> list[Any]:
    if inspect.ismethod(flag) and flag.__code__.co_argcount == 1:
        flag = flag()
    return [flag] if isinstance(flag, _TRUTH_VALUES) else []


def reported_restart(result: Any) -> bool:
    if not isinstance(result, tuple) or not result:
        return False
    return isinstance(result[-1], dict) and not _FINAL_KEYS.isdisjoint(result[-1])


@contextmanager
def noticing_resets(parts: Iterable[Any], notice: Callable[[], None]) -> Iterator[None]:
    """Meanwhile, each call of these objects' `reset` is noticed, whoever makes it."""
    with ExitStack() as stack:
        # On the class, since an environment may save itself by copying its attributes.
        for kind in {type(part) for part in parts}:
            reset = inspect.getattr_static(kind, "reset", None)
            if not inspect.isfunction(reset):
                continue
            if "reset" in vars(kind):
                stack.callback(setattr, kind, "reset", reset)
            else:
                stack.callback(delattr, kind, "reset")
            kind.reset = _noticed(reset, notice)
        yield


def _noticed(reset: Callable[..., Any], notice: Callable[[], None]) -> Callable[..., Any]:
    @wraps(reset)
    def noticed(*arguments: Any, **keywords: Any) -> Any:
        notice()
        return reset(*arguments, **keywords)

    return noticed
