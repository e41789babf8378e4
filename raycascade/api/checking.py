"""Testing a simulator."""

from collections.abc import Iterator, Mapping
from typing import Any

from raycascade.sims.checker import Finding, candidates_differ, examine, sample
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
        if world.starts or not world.simulator_code:
            return
        for steps in HISTORIES:
            mid_episode = world.model_copy(update={"starts": MidEpisode(steps=steps)})
            if candidates_differ(mid_episode, first):
                yield "mid-episode", mid_episode
                return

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
