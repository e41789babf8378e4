"""From seeds, or a file's rows, to starts, candidates, goals and outcomes.

A mid-episode start is its episode's beginning and the actions since, so it resets as exactly.
"""

from typing import Any

import numpy as np

from raycascade.arrays import Arrays, FloatArray, IntArray
from raycascade.errors import RaycascadeError
from raycascade.sims.choices import FromFile, Function, MidEpisode, Random, Recorded, Ring
from raycascade.sims.contract import EpisodeOver, Simulator, Snapshot
from raycascade.sims.global_generators import GlobalGenerators
from raycascade.sims.world import World
from raycascade.usercode.reference import Reference, user_errors

FILE_COLUMNS = ("episode_seed", "origin", "history", "goal_origin", "expert_actions", "episode")
# Each use of a seed has its own stream.
HISTORY, CANDIDATES, EXPERT, GOAL = USES = range(1, 5)
HISTORY_DRAWS = 500


def generators(seeds: IntArray, use: int) -> list[np.random.Generator]:
    return [np.random.default_rng([use, seed]) for seed in seeds.tolist()]


def given_part(world: World, rows: Arrays) -> Arrays:
    """The columns from which `draw` makes the others."""
    names = ["seed"]
    if isinstance(world.starts, FromFile):
        names += FILE_COLUMNS
    if isinstance(world.candidates, Recorded):
        names.append("actions")
    return {name: rows[name] for name in names if name in rows}


def restore(simulator: Simulator, rows: Arrays) -> Snapshot:
    if "origin" in rows:
        beginnings = simulator.place(rows["origin"])
    else:
        beginnings = simulator.checkpoint(rows.get("episode_seed", rows["seed"]))
    return simulator.advance(beginnings, rows["history"]) if "history" in rows else beginnings


def draw(world: World, simulator: Simulator, given: Arrays) -> tuple[Snapshot, Arrays]:
    """The starts, and all of their rows that a model may be asked about."""
    seeds = given["seed"]
    rows = dict(given)
    starts = restore(simulator, given)
    if isinstance(world.starts, MidEpisode):
        starts, rows["history"] = _mid_episode(world, simulator, starts, seeds)
    elif len(starts.ended_rows):
        raise EpisodeOver(
            f"The episode of seed {seeds[starts.ended_rows[0]]} is over before its start. Shorten "
            "that row's history in the file of starts, or leave the row out. If your simulator's "
            "episodes never end, give it `done = False`."
        )
    rows["state"] = starts.states
    if not isinstance(world.candidates, Recorded):
        rows["actions"] = draw_candidates(world, starts.states, seeds)
        if "expert_actions" in given:
            rows["actions"] = _with_expert(rows["actions"], given["expert_actions"], seeds)
    if "goal_origin" in given:
        rows["goal"] = given["goal_origin"][:, : world.traits.state_size]
    elif world.traits.absolute_goals:
        goals = map(world.drawn_goal, starts.states, generators(seeds, GOAL))
        rows["goal"] = rows["goal_origin"] = np.array(list(goals))
    elif world.goals:
        drawn = _random_goal_actions(world, starts.states, seeds)
        rows["goal_actions"] = given.get("expert_actions", drawn)
        rows["goal"] = simulator.rollout(starts, rows["goal_actions"][:, None])[:, 0]
    return starts, rows


def _mid_episode(
    world: World, simulator: Simulator, beginnings: Snapshot, seeds: IntArray
) -> tuple[Snapshot, FloatArray]:
    """The starts and their histories. One that ends its episode is drawn again."""
    recipe = Random(length=world.history_length)

    def random_history(rows: IntArray, attempt: int) -> FloatArray:
        use = HISTORY + attempt * len(USES)
        return _random(world, beginnings.states[rows], recipe, 1, seeds[rows], use)[:, 0]

    history = simulator.approach(beginnings, seeds, recipe.length)
    if history is None:
        history = random_history(np.arange(len(seeds)), 0)
    starts = simulator.advance(beginnings, history)
    ended = starts.ended_rows
    if not len(ended):
        return starts, history
    for attempt in range(1, HISTORY_DRAWS):
        history[ended] = random_history(ended, attempt)
        retried = simulator.advance(beginnings.part(ended), history[ended])
        ended = ended[retried.ended_rows]
        if not len(ended):
            return simulator.advance(beginnings, history), history
    raise EpisodeOver(
        f"The episode of seed {seeds[ended[0]]} is over before its start, with each of "
        f"{HISTORY_DRAWS} random histories of {recipe.length} steps. Lower `steps`."
    )


def draw_candidates(world: World, states: FloatArray, seeds: IntArray) -> FloatArray:
    chosen = world.candidates
    match chosen:
        case Ring():
            angles = 2 * np.pi * np.arange(chosen.count) / chosen.count
            # Rounded, so that neither a maths library's last bit nor cos(π/2) shows.
            ring = np.stack([np.cos(angles), np.sin(angles)], axis=1).round(12)
            held = np.tile(ring[:, None], (len(seeds), 1, chosen.length, 1))
            return _around_anchor(world, states, held, chosen.scale)
        case Random():
            return _random(world, states, chosen, chosen.count, seeds, CANDIDATES)
        case Function():
            shape = chosen.count, chosen.length, world.traits.action_size
            return from_function(world, chosen.function, states, seeds, shape)
    return world.own_candidates(states)


def _random(
    world: World, states: FloatArray, recipe: Random, count: int, seeds: IntArray, use: int
) -> FloatArray:
    space = world.traits.actions
    distinct_steps = -(-recipe.length // recipe.repeat)  # Rounded up.
    shape = (count, distinct_steps, len(space.low))
    rngs = generators(seeds, use)
    if space.discrete:
        low, high = np.array([space.low, space.high], np.int64)
        draws: FloatArray = np.array([rng.integers(low, high + 1, shape) for rng in rngs], float)
    else:
        normal = np.clip([rng.standard_normal(shape) for rng in rngs], -2, 2)
        draws = _around_anchor(world, states, normal, recipe.scale)
        draws = world.confined(states, draws, recipe.repeat)
    held = draws.repeat(recipe.repeat, axis=2)
    return np.ascontiguousarray(held[:, :, : recipe.length])


def _around_anchor(
    world: World, states: FloatArray, units: FloatArray, scale: float | None
) -> FloatArray:
    space = world.traits.actions
    offsets = units * (scale or space.typical)
    return np.clip(world.anchor(states)[:, None, None] + offsets, space.low, space.high)


def _random_goal_actions(world: World, states: FloatArray, seeds: IntArray) -> FloatArray:
    """One more sequence like the candidates, from a stream of its own."""
    recipe = world.candidates
    length = world.candidate_length
    if not isinstance(recipe, Random):
        recipe = Random(length=length, repeat=length, scale=getattr(recipe, "scale", None))
    return _random(world, states, recipe, 1, seeds, GOAL)[:, 0]


def _with_expert(actions: FloatArray, expert: FloatArray, seeds: IntArray) -> FloatArray:
    """At a random place: were it first, a model that ties every candidate would pick it."""
    joined = np.concatenate([actions, expert[:, None]], axis=1)
    for row, rng in zip(joined, generators(seeds, EXPERT), strict=True):
        place = rng.integers(len(row))
        row[[place, -1]] = row[[-1, place]]
    return joined


def from_function(
    world: World,
    function: Reference,
    states: FloatArray,
    seeds: IntArray,
    shape: tuple[int, ...] | None = None,
) -> FloatArray:
    call = function.load()
    size = world.traits.action_size
    global_generators = GlobalGenerators()

    def for_state(state: FloatArray, seed: int, rng: np.random.Generator) -> FloatArray:
        global_generators.seed(seed, CANDIDATES)
        with function.in_base_folder(), user_errors(f"{function.target}, on seed {seed},"):
            actions = np.array(call(state.copy(), rng, **function.arguments), np.float64)
            allowed = shape or (*actions.shape[:2], size)
            if actions.ndim != 3 or actions.shape != allowed:
                expected: Any = shape or f"(candidates, length, {size})"
                raise RaycascadeError(f"expected shape {expected}, got {actions.shape}.")
            require_playable(world, actions)
        return actions

    def for_every_state() -> FloatArray:
        rngs = generators(seeds, CANDIDATES)
        return np.stack(list(map(for_state, states, seeds.tolist(), rngs)))

    return global_generators.isolated(for_every_state)


def require_playable(world: World, actions: FloatArray) -> None:
    space = world.traits.actions
    fits = (actions >= space.low) & (actions <= space.high)
    if space.discrete:
        fits &= actions == actions.round()
    if not fits.all():
        kind = "whole" if space.discrete else space.convention
        unplayable = actions[~fits.all(axis=-1)]
        raise RaycascadeError(
            f"the action {unplayable[0].tolist()} is not among this world's: "
            f"{kind} actions from {list(space.low)} to {list(space.high)}."
        )
