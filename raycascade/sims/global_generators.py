"""The generators that all code in a process shares: Python's, NumPy's and torch's."""

import random
import sys
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from raycascade.records import derive_seed

States = dict[str, Any]

_WORD = 2**32


@dataclass(frozen=True)
class _Generator:
    """All three are Mersenne Twisters, so each is seeded in its own way, or their draws agree."""

    seed: Callable[[int, int], object]
    get_state: Callable[[], Any]
    set_state: Callable[[Any], object]
    comparable: Callable[[Any], object]


def _seed_python(seed: int, use: int) -> None:
    random.seed(seed + (use << 64))


def _seed_numpy(seed: int, use: int) -> None:
    np.random.seed(_word("numpy", seed, use))  # noqa: NPY002


def _seed_torch(seed: int, use: int) -> None:
    sys.modules["torch"].default_generator.manual_seed(_word("torch", seed, use))


def _word(name: str, seed: int, use: int) -> int:
    """torch keeps 32 bits, and NumPy is slow with more. Consecutive seeds stay distinct."""
    return (seed + _offset(name, seed // _WORD, use)) % _WORD


_offset = lru_cache(maxsize=64)(derive_seed)
_GENERATORS = {
    "random": _Generator(_seed_python, random.getstate, random.setstate, tuple),
    "numpy": _Generator(
        _seed_numpy,
        np.random.get_state,
        np.random.set_state,
        lambda state: (state[1].tobytes(), *state[2:]),
    ),
    "torch": _Generator(
        _seed_torch,
        lambda: sys.modules["torch"].get_rng_state(),
        lambda state: sys.modules["torch"].set_rng_state(state),
        lambda state: state.numpy().tobytes(),
    ),
}


def _loaded() -> set[str]:
    has_torch = hasattr(sys.modules.get("torch"), "get_rng_state")
    return set(_GENERATORS) if has_torch else set(_GENERATORS) - {"torch"}


def _states(names: set[str]) -> States:
    return {name: _GENERATORS[name].get_state() for name in names}


def _changed_since(before: States) -> set[str]:
    """With any that was imported meanwhile, and so may have been drawn from."""
    now = _states(_loaded())
    same = {
        name
        for name, state in before.items()
        if _GENERATORS[name].comparable(state) == _GENERATORS[name].comparable(now[name])
    }
    return now.keys() - same


class GlobalGenerators:
    """Seeds those that some user's code draws from. Code that draws from none pays for none."""

    def __init__(self, used: Iterable[str] = ()) -> None:
        self.used = set(used)

    def seed(self, seed: int, use: int = 0) -> None:
        """Each `use` of a seed has its own stream."""
        for name in self.used:
            _GENERATORS[name].seed(seed, use)

    def save(self) -> States:
        return _states(self.used)

    def restore(self, saved: States) -> None:
        for name, state in saved.items():
            _GENERATORS[name].set_state(state)

    def isolated[Result](self, work: Callable[[], Result]) -> Result:
        """The result of `work`, which calls `seed` first. The caller's generators stay as they are.

        If it drew from a generator that `seed` has passed over so far, it is done again.
        """
        while True:
            before = _states(_loaded())
            try:
                result = work()
            finally:
                changed = _changed_since(before)
                self.restore({name: before[name] for name in changed & before.keys()})
            if changed <= self.used:
                return result
            self.used |= changed


def call_seeded[Result](function: Callable[[], Result]) -> Result:
    """For work that is better not done twice: it starts with every generator seeded."""
    generators = GlobalGenerators(_loaded())

    def work() -> Result:
        generators.seed(0)
        return function()

    return generators.isolated(work)
