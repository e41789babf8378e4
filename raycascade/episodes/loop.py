"""The closed loop: a policy observes, acts, and observes again."""

import math
from dataclasses import dataclass

import numpy as np

from raycascade.arrays import Arrays, BoolArray, FloatArray, IntArray, take
from raycascade.episodes.contract import Policy, require_one
from raycascade.errors import RaycascadeError
from raycascade.models.observations import FrameEncoder, Observations
from raycascade.sims.contract import Snapshot, Tasks
from raycascade.sims.scenario import require_playable
from raycascade.sims.world import World, simulator_of
from raycascade.usercode.reference import user_errors


@dataclass(frozen=True)
class Played:
    states: FloatArray
    """(episodes, decisions + 1, state_dim). An episode that has stopped repeats its last."""
    actions: FloatArray
    """(episodes, decisions, length, action_dim), and zero once an episode has stopped."""
    decisions: IntArray
    """(episodes,): how many each made."""
    succeeded: BoolArray | None
    """(episodes,), or None without a task that has a rule for success."""


def run_episodes(
    world: World,
    start: Snapshot,
    rows: Arrays,
    policy: Policy,
    decisions: int,
    task: Tasks | None = None,
    encoder: FrameEncoder | None = None,
) -> Played:
    """Each episode stops once it has done the `task`, the world has ended it, or time is up.

    `rows` are a bank's, or have each episode's `seed` and any `goal`. An `encoder` lets a policy
    read features.
    """
    if task is not None:
        require_one(task)
    simulator, count = simulator_of(world), len(start.states)
    states = np.empty((count, decisions + 1, start.states.shape[1]))
    actions = np.zeros((count, decisions, 0, world.traits.action_size))
    made = np.full(count, decisions)
    first = Observations.of(world, start, rows, encoder)
    now, playing = start, np.arange(count)
    states[:, 0] = start.states
    policy.reset(count)

    for decision in range(decisions):
        stops = _stops(now, _succeeded(task, first.rows, playing, now.states))
        if stops is not None and stops.any():
            made[playing[stops]] = decision
            states[playing[stops], decision + 1 :] = now.states[stops, None]
            now, playing = now.part(~stops), playing[~stops]
        if not len(playing):
            break
        chosen = np.asarray(policy.act(first.later(simulator, now, playing)), np.float64)
        if decision == 0 and chosen.ndim == 3:
            actions = np.zeros((count, decisions, chosen.shape[1], actions.shape[3]))
        _require_shape(chosen, (len(playing), *actions.shape[2:]))
        if not math.isfinite(chosen.sum()):  # The limits are checked at the end, all at once.
            _require_playable(world, chosen)
        now = simulator.advance(now, chosen)
        actions[playing, decision] = chosen
        states[playing, decision + 1] = now.states

    _require_playable(world, actions[np.arange(decisions) < made[:, None]])
    succeeded = _succeeded(task, first.rows, np.arange(count), states[:, -1])
    played = Played(states, actions, made, succeeded)
    _require_replayable(world, start, played)
    return played


def _succeeded(
    task: Tasks | None, rows: Arrays, episodes: IntArray, states: FloatArray
) -> BoolArray | None:
    if task is None:
        return None
    succeeded = task.at(take(rows, episodes)).succeeded(states)
    return None if succeeded is None else succeeded[:, 0]


def _stops(now: Snapshot, succeeded: BoolArray | None) -> BoolArray | None:
    """None where nothing can stop an episode early."""
    if succeeded is None:
        return now.ended
    return succeeded if now.ended is None else succeeded | now.ended


def _require_shape(actions: FloatArray, shape: tuple[int, ...]) -> None:
    if actions.shape != shape or not actions.size:
        raise RaycascadeError(
            f"The policy: expected (episodes, length, action_dim), with {shape[0]} episodes, one "
            f"length throughout and {shape[2]} numbers, but got {actions.shape}."
        )


def _require_playable(world: World, actions: FloatArray) -> None:
    with user_errors("The policy"):
        require_playable(world, actions)


def _require_replayable(world: World, start: Snapshot, played: Played) -> None:
    """The longest episode, played again from its beginning, must end in the same bits."""
    episode = int(played.decisions.argmax())
    taken = played.actions[episode, : played.decisions[episode]]
    sequence = taken.reshape(1, 1, -1, taken.shape[-1])
    final = world.replaying_simulator().rollout(start.part([episode]), sequence)[0, 0]
    if final.tobytes() != played.states[episode, -1].tobytes():
        raise RaycascadeError(
            "The simulator does not branch exactly: an episode ends in another state when it is "
            "replayed from its beginning. Test it with: raycascade check"
        )
