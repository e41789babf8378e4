"""How a user's environment shows that its episode has ended, or that it has begun another."""

import inspect
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import wraps
from typing import Any

import numpy as np

_END_NAMES = ("done", "terminated", "truncated")
# Where environments that restart by themselves put the last observation of the old episode.
_FINAL_KEYS = frozenset({"final_obs", "final_observation", "terminal_observation"})


def reported_end(environment: Any, result: Any) -> bool | None:
    """After a step that gave `result`. None if the environment does not say."""
    ended = None if result is None else _end_in_result(environment, result)
    for name in _END_NAMES:
        if hasattr(environment, name) and not ended:
            flag = _value_of(getattr(environment, name))
            if _is_truth_value(flag):
                ended = bool(flag)
    return ended


def _end_in_result(environment: Any, result: Any) -> bool | None:
    """From the forms of Gymnasium, Gym and dm_env, and from (observation, reward, done)."""
    if hasattr(result, "step_type"):
        return bool(result.last())
    if not isinstance(result, tuple):
        return None
    if len(result) in (4, 5) and isinstance(result[-1], dict):
        return any(result[2:-1])
    if not any(isinstance(flag, bool | np.bool_) and flag for flag in result[2:4]):
        return None
    # A step may also return its state, such as (x, speed, is_touching).
    begins_with_observation = np.size(result[0]) == np.size(environment.state())
    return True if begins_with_observation else None


def _is_truth_value(flag: Any) -> bool:
    is_scalar = isinstance(flag, int) or getattr(flag, "ndim", None) == 0
    return is_scalar and flag in (0, 1)


def _value_of(attribute: Any) -> Any:
    is_getter = inspect.ismethod(attribute) and attribute.__code__.co_argcount == 1
    return attribute() if is_getter else attribute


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
