"""Whether a simulator resets exactly: a spot check of a bank's rows, and a thorough one."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from raycascade.arrays import Arrays, FloatArray, IntArray, take
from raycascade.errors import RaycascadeError
from raycascade.progress import say
from raycascade.sims.contract import EpisodeOver, Simulator, Snapshot
from raycascade.sims.scenario import draw, given_part, restore
from raycascade.sims.world import World

CHECKED_CANDIDATES = 6
_EFFECT = "actions have an effect"

Way = Callable[[Simulator, Snapshot, FloatArray], FloatArray]
"""One way from starts and actions to outcomes."""
Procedure = Callable[[FloatArray], FloatArray]
"""One way from all states' actions to their outcomes."""


def _unequal(a: FloatArray, b: FloatArray) -> list[list[int]]:
    """For each row that differs in any bit, the first place where it does."""
    unequal = a.view(np.uint64) != b.view(np.uint64)
    places = []
    for row in np.flatnonzero(unequal.reshape(len(a), -1).any(axis=1)).tolist():
        first = np.unravel_index(unequal[row].argmax(), a.shape[1:])
        places.append([row, *map(int, first)])
    return places


def _from_beginning(simulator: Simulator, starts: Snapshot, actions: FloatArray) -> FloatArray:
    """Each candidate with its history, in one piece, so that nothing is branched from."""
    if starts.history is None:
        return simulator.rollout(starts, actions)
    return simulator.rollout(simulator.beginning(starts), starts.whole(actions))


def _at_once(simulator: Simulator, starts: Snapshot, actions: FloatArray) -> FloatArray:
    return simulator.rollout(starts, actions)


def _in_two_halves(simulator: Simulator, starts: Snapshot, actions: FloatArray) -> FloatArray:
    """One candidate, with a snapshot in its middle."""
    first, second = np.split(actions, [actions.shape[2] // 2], axis=2)
    return simulator.rollout(simulator.advance(starts, first[:, 0]), second)


def replayed(world: World, simulator: Simulator, rows: Arrays) -> Arrays:
    """A bank's rows, re-executed with states and candidates in reverse order."""
    backwards = slice(None, None, -1)
    starts, again = draw(world, simulator, take(given_part(world, rows), backwards))
    again["outcomes"] = _from_beginning(simulator, starts, again["actions"][:, ::-1])[:, ::-1]
    return take(again, backwards)


def replay_differences(world: World, rows: Arrays) -> list[str]:
    return describe_differences(rows, replayed(world, world.replaying_simulator(), rows))


def describe_differences(rows: Arrays, again: Arrays) -> list[str]:
    """One message for each seed that did not come out the same in every bit."""
    messages: dict[int, str] = {}
    for column, values in again.items():
        if column not in rows or rows[column].shape != values.shape:
            raise RaycascadeError(f"The bank's '{column}' is missing, or is not of this world.")
        stored = rows[column]
        for row, *place in _unequal(stored, values):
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
    count = min([states, *map(len, rows.values())])
    return {"seed": first_seed + np.arange(count), **rows}


def require_exact(world: World, given: Arrays, first_seed: int) -> None:
    """A short check, before a build from the user's own simulator."""
    if not world.simulator_code:
        return
    for finding in examine(world, sample(given, 3, first_seed)):
        if finding.test != _EFFECT:
            finding.require_passed("these starts")
        else:  # In so few states, that may be chance.
            say(
                "All candidates tie in the first states. If their episodes are over, start earlier."
            )


def candidates_differ(world: World, given: Arrays) -> bool:
    """Whether most states' candidates differ, as they do not once an episode is over."""
    simulator = world.replaying_simulator()
    try:
        starts, rows = draw(world, simulator, given)
        outcomes = simulator.rollout(starts, rows["actions"][:, :CHECKED_CANDIDATES])
    except EpisodeOver:
        return False
    differs = (outcomes != outcomes[:, :1]).any(axis=(1, 2))
    return bool(differs.mean() >= 0.5)


def examine(world: World, given: Arrays) -> Iterator[Finding]:
    """Each test in turn, up to the first that fails.

    The truth is each candidate alone, replayed from its seed on a simulator of its own.
    """
    _, rows = draw(world, world.replaying_simulator(), given)
    seeds = rows["seed"]
    actions = rows["actions"][:, :CHECKED_CANDIDATES]
    states = [take(rows, slice(row, row + 1)) for row in range(len(seeds))]

    def run(
        simulator: Simulator, rows: Arrays, actions: FloatArray, way: Way = _at_once
    ) -> FloatArray:
        return way(simulator, restore(simulator, rows), actions)

    def apart(make: Callable[[], Simulator], candidates: int, way: Way = _at_once) -> Procedure:
        """A new simulator for each state and so many of its candidates."""
        cuts = range(candidates, actions.shape[1], candidates)

        def outcomes(actions: FloatArray) -> FloatArray:
            by_state = []
            for state, own in zip(states, actions, strict=True):
                parts = [run(make(), state, part[None], way) for part in np.split(own, cuts)]
                by_state.append(np.hstack(parts))
            return np.concatenate(by_state)

        return outcomes

    def together(order: slice) -> Procedure:
        """One simulator for all, with the states and the candidates in this order."""

        def outcomes(actions: FloatArray) -> FloatArray:
            simulator = world.simulator()
            return run(simulator, take(rows, order), actions[order, order])[order, order]

        return outcomes

    truth = apart(world.replaying_simulator, 1, _from_beginning)
    # A user's simulator need be exact only at the starts of its bank, which `check` varies.
    branched = _at_once if world.simulator_code else _in_two_halves
    expected = truth(actions)
    tests = {
        "a seed gives the same episode twice": truth,
        "a restored start is the start": apart(world.simulator, 1, branched),
        "nothing leaks between candidates": apart(world.simulator, actions.shape[1]),
        "nothing leaks between states": together(slice(None)),
        "the order does not matter": together(slice(None, None, -1)),
    }
    for test, procedure in tests.items():
        outcomes = procedure(actions)
        if _unequal(expected, outcomes):
            steps, expected, outcomes = _shortest_differing(
                truth, procedure, actions, expected, outcomes
            )
            yield Finding(test, _describe_first_difference(seeds, steps, expected, outcomes))
            return
        yield Finding(test, None)
    if not np.isfinite(expected).all():
        row = np.argwhere(~np.isfinite(expected))[0, 0]
        yield Finding("states are finite", f"seed {seeds[row]} gives NaN or infinity")
    elif (expected == expected[:, :1]).all():
        # Every test above would pass on a simulator that ignores its actions.
        yield Finding(_EFFECT, "every candidate gives the same final state")
    elif problem := _observation_problem(world, rows):
        yield Finding("it shows what its traits promise", problem)


def _observation_problem(world: World, rows: Arrays) -> str | None:
    if world.simulator_code:  # A user's frames are checked whenever they are drawn.
        return None
    simulator, traits = world.simulator(), world.traits
    starts, actions = restore(simulator, rows), rows["actions"][:, :2]
    if traits.has_agent:
        shape = simulator.agent(starts, actions).shape
        if len(shape) != 4 or shape[:3] != (*actions.shape[:2], 2):
            return f"agent() must give (states, candidates, 2, dim), not {shape}"
    if traits.renders:
        views, again = (simulator.observe(starts, actions) for _ in range(2))
        if views.dtype != np.uint8 or views.shape[4:] != (3,):
            return f"a frame is (height, width, 3) in uint8, not {views.shape[2:]} in {views.dtype}"
        if not np.array_equal(views, again):
            return "its frames differ when they are drawn again"
    return None


def _shortest_differing(
    truth: Procedure,
    procedure: Procedure,
    actions: FloatArray,
    expected: FloatArray,
    outcomes: FloatArray,
) -> tuple[int, FloatArray, FloatArray]:
    """By bisection, the least length of candidates with which the two differ, and their results.

    `expected` and `outcomes` are their results for the whole of `actions`.
    """
    agreeing = -1
    differing = actions.shape[2]
    while differing - agreeing > 1:
        middle = (agreeing + differing) // 2
        shorter_expected = truth(actions[:, :, :middle])
        shorter_outcomes = procedure(actions[:, :, :middle])
        if _unequal(shorter_expected, shorter_outcomes):
            differing = middle
            expected, outcomes = shorter_expected, shorter_outcomes
        else:
            agreeing = middle
    return differing, expected, outcomes


def _describe_first_difference(
    seeds: IntArray, steps: int, expected: FloatArray, outcomes: FloatArray
) -> str:
    row, candidate, number = _unequal(expected, outcomes)[0]
    wanted = float(expected[row, candidate, number])
    found = float(outcomes[row, candidate, number])
    when = f"with candidates of length {steps}" if steps else "before any step"
    return (
        f"seed {seeds[row]}, candidate {candidate}, {when}: state[{number}] is "
        f"{found!r}, but {wanted!r} in a fresh replay from the seed"
    )
