"""Whether a simulator resets exactly: a spot check of a bank's rows, and a thorough one."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from raycascade.arrays import Arrays, FloatArray, take
from raycascade.errors import RaycascadeError
from raycascade.progress import say
from raycascade.sims.contract import EpisodeOver, Simulator
from raycascade.sims.scenario import draw, given_part, restore
from raycascade.sims.world import World

CHECKED_CANDIDATES = 6
_EFFECT = "actions have an effect"

Procedure = Callable[[FloatArray], FloatArray]
"""One way from all states' actions to their outcomes."""


def _unequal(a: FloatArray, b: FloatArray) -> list[list[int]]:
    """For each row that differs in any bit, the first place where it does."""
    unequal = a.view(np.uint64) != b.view(np.uint64)
    rows = np.flatnonzero(unequal.reshape(len(a), -1).any(axis=1)).tolist()
    return [[row, *map(int, np.unravel_index(unequal[row].argmax(), a.shape[1:]))] for row in rows]


def replayed(world: World, simulator: Simulator, rows: Arrays) -> Arrays:
    """A bank's rows, re-executed with states and candidates in reverse order."""
    backwards = slice(None, None, -1)
    starts, again = draw(world, simulator, take(given_part(world, rows), backwards))
    again["outcomes"] = simulator.rollout(starts, again["actions"][:, ::-1])[:, ::-1]
    return take(again, backwards)


def replay_differences(world: World, rows: Arrays) -> list[str]:
    return describe_differences(rows, replayed(world, world.replaying_simulator(), rows))


def describe_differences(rows: Arrays, again: Arrays) -> list[str]:
    """One message for each seed that did not come out the same in every bit."""
    messages: dict[int, str] = {}
    for column, values in again.items():
        if column not in rows or rows[column].shape != values.shape:
            raise RaycascadeError(f"The bank's '{column}' is missing, or is not of this world.")
        for row, *place in _unequal(stored := rows[column], values):
            messages.setdefault(
                row,
                f"seed {rows['seed'][row]}: {column}{place} is {float(stored[row, *place])!r}, "
                f"but {float(values[row, *place])!r} on replay",
            )
    return [messages[row] for row in sorted(messages)]


@dataclass(frozen=True)
class Finding:
    test: str
    difference: str | None
    """The first that was found."""

    def require_passed(self, start: str) -> None:
        if self.difference:
            raise RaycascadeError(
                f"From {start}, the simulator fails the test that {self.test}:\n{self.difference}."
            )


def sample(given: Arrays, states: int, first_seed: int) -> Arrays:
    """The first seeds, with their rows of any file of starts."""
    rows = take(given, slice(states))
    return {"seed": first_seed + np.arange(min([states, *map(len, rows.values())])), **rows}


def require_exact(world: World, given: Arrays, first_seed: int) -> None:
    """A short check, before a build from the user's own simulator."""
    for finding in examine(world, sample(given, 3, first_seed)) if world.simulator_code else ():
        if finding.test != _EFFECT:
            finding.require_passed("these starts")
        else:  # In so few states, that may be chance.
            say(
                "All candidates tie in the first states. If their episodes are over, start earlier."
            )


def is_lively(world: World, given: Arrays) -> bool:
    """Whether most states' candidates differ, as they do not once an episode is over."""
    simulator = world.replaying_simulator()
    try:
        starts, rows = draw(world, simulator, given)
        outcomes = simulator.rollout(starts, rows["actions"][:, :CHECKED_CANDIDATES])
    except EpisodeOver:
        return False
    return bool((outcomes != outcomes[:, :1]).any(axis=(1, 2)).mean() >= 0.5)


def examine(world: World, given: Arrays) -> Iterator[Finding]:
    """Each test in turn, up to the first that fails.

    The truth is each candidate alone, replayed from its seed on a simulator of its own.
    """
    _, rows = draw(world, world.replaying_simulator(), given)
    seeds, actions = rows["seed"], rows["actions"][:, :CHECKED_CANDIDATES]
    states = [take(rows, slice(row, row + 1)) for row in range(len(seeds))]

    def run(simulator: Simulator, rows: Arrays, actions: FloatArray) -> FloatArray:
        return simulator.rollout(restore(simulator, rows), actions)

    def apart(make: Callable[[], Simulator], candidates: int) -> Procedure:
        """A new simulator for each state and so many of its candidates."""
        cuts = range(candidates, actions.shape[1], candidates)
        return lambda actions: np.concatenate(
            [
                np.hstack([run(make(), state, part[None]) for part in np.split(own, cuts)])
                for state, own in zip(states, actions, strict=True)
            ]
        )

    def together(order: slice) -> Procedure:
        def outcomes(actions: FloatArray) -> FloatArray:
            simulator = world.simulator()
            return run(simulator, take(rows, order), actions[order, order])[order, order]

        return outcomes

    truth = apart(world.replaying_simulator, 1)
    expected = truth(actions)
    tests = {
        "a seed gives the same episode twice": truth,
        "a restored start is the start": apart(world.simulator, 1),
        "nothing leaks between candidates": apart(world.simulator, actions.shape[1]),
        "nothing leaks between states": together(slice(None)),
        "the order does not matter": together(slice(None, None, -1)),
    }
    for test, procedure in tests.items():
        found = _unequal(expected, outcomes := procedure(actions))
        difference = None
        if found:
            steps, place, values = _earliest(
                truth, procedure, actions, found[0], expected, outcomes
            )
            row, candidate, number = place
            when = f"with candidates of length {steps}" if steps else "before any step"
            difference = (
                f"seed {seeds[row]}, candidate {candidate}, {when}: state[{number}] is "
                f"{values[1]!r}, but {values[0]!r} in a fresh replay from the seed"
            )
        yield Finding(test, difference)
        if found:
            return
    if not np.isfinite(expected).all():
        row = np.argwhere(~np.isfinite(expected))[0, 0]
        yield Finding("states are finite", f"seed {seeds[row]} gives NaN or infinity")
    elif (expected == expected[:, :1]).all():
        # Every test above would pass on a simulator that ignores its actions.
        yield Finding(_EFFECT, "every candidate gives the same final state")


def _earliest(
    truth: Procedure,
    procedure: Procedure,
    actions: FloatArray,
    place: list[int],
    *outcomes: FloatArray,
) -> tuple[int, list[int], list[float]]:
    """The shortest candidates with which the two differ, where, and their values there."""
    agreeing, steps = -1, actions.shape[2]
    while steps - agreeing > 1:
        middle = (agreeing + steps) // 2
        shorter = truth(actions[:, :, :middle]), procedure(actions[:, :, :middle])
        if found := _unequal(*shorter):
            steps, place, outcomes = middle, found[0], shorter
        else:
            agreeing = middle
    return steps, place, [float(values[*place]) for values in outcomes]
