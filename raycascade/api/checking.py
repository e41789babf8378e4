"""Testing a simulator."""

from collections.abc import Iterator, Mapping
from itertools import islice
from typing import Any

from raycascade.sims.checker import Finding, examine, is_lively, sample
from raycascade.sims.choices import MidEpisode
from raycascade.sims.requests import make_world
from raycascade.sims.world import World
from raycascade.usercode.source import read_code_anew

STATES = 6
# The longest that leaves episodes running is taken.
HISTORIES = (20, 5, 1)


def findings(
    env: Any, settings: Mapping[str, Any], states: int, first_seed: int
) -> Iterator[tuple[str, Finding]]:
    """From resets, and from mid-episode, where there is most to forget in a restore."""
    read_code_anew()
    world, given = make_world(env, settings, "Cannot check this world")
    world.require_installed()
    first = sample(given, states, first_seed)

    def worlds() -> Iterator[tuple[str, World]]:
        yield "its own starts" if world.starts else "a reset", world
        if not world.starts and world.simulator_code:
            later = (world.model_copy(update={"starts": MidEpisode(steps=n)}) for n in HISTORIES)
            yield from islice((("mid-episode", w) for w in later if is_lively(w, first)), 1)

    for start, each in worlds():
        for finding in examine(each, first):
            yield start, finding
            if finding.difference:
                return


def check(env: Any, *, states: int = STATES, first_seed: int = 0, **settings: Any) -> list[str]:
    """The tests that a simulator passed. If it fails one, the error has the first difference."""
    passed = []
    for start, finding in findings(env, settings, states, first_seed):
        finding.require_passed(start)
        passed.append(f"from {start}, {finding.test}")
    return passed
