"""Testing a simulator."""

from collections.abc import Iterator, Mapping
from typing import Any

from raycascade.sims.checker import Finding, examine, sample
from raycascade.sims.choices import MidEpisode
from raycascade.sims.requests import make_world

STATES = 6


def findings(
    env: Any, settings: Mapping[str, Any], states: int, first_seed: int
) -> Iterator[tuple[str, Finding]]:
    """From resets, and from mid-episode, where there is most to forget in a restore."""
    world, given = make_world(env, settings, "Cannot check this world")
    world.require_installed()
    worlds = {"its own starts" if world.starts else "a reset": world}
    if not world.starts and world.simulator_code:
        worlds["mid-episode"] = world.model_copy(update={"starts": MidEpisode()})
    for start, each in worlds.items():
        for finding in examine(each, sample(given, states, first_seed)):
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
