"""One instance of a user's environment, and the episode that it is in."""

import inspect
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from raycascade.arrays import FloatArray
from raycascade.errors import RaycascadeError
from raycascade.records import derive_seed, sha256
from raycascade.sims.contract import Position
from raycascade.sims.custom import endings, graphics
from raycascade.sims.custom.contract import REQUIRED_METHODS
from raycascade.sims.global_generators import GlobalGenerators, States, call_seeded
from raycascade.usercode.reference import Reference, user_errors


def _make_environment(reference: Reference) -> Any:
    # A bank names its simulator, and must not be able to have just anything called.
    kind = call_seeded(reference.load)
    missing = [name for name in REQUIRED_METHODS if not callable(getattr(kind, name, None))]
    if missing or not inspect.isclass(kind):
        lack = f"it has no {missing[0]}()" if inspect.isclass(kind) else "it is not a class"
        raise RaycascadeError(
            f"{reference.target} is not a simulator: {lack}. A simulator is a class with reset(), "
            "step() and state(). Name a Gymnasium environment as gym:ID."
        )
    with reference.in_base_folder(), user_errors(f"Creating {reference.target}"):
        environment = call_seeded(partial(kind, **reference.arguments))
    if hasattr(environment, "save") != hasattr(environment, "restore"):
        raise RaycascadeError(f"{reference.target} needs both save() and restore(), or neither.")
    return environment


@dataclass(frozen=True)
class _Saved:
    position: Position
    environment: Any
    generators: States
    ended: bool | None


class Episode:
    """Whatever makes the environment act belongs within `run`."""

    def __init__(self, reference: Reference, *, stops_at_end: bool = False) -> None:
        self._graphics, self._generators = graphics.Graphics(), GlobalGenerators()
        with self._graphics.entered():
            self.environment = _make_environment(reference)
        self._stops_at_end = stops_at_end
        self.ended: bool | None = None
        """None if the environment has not said, or if ends are not heeded."""
        self.restarted = False
        """Whether its last step began a new episode."""
        self._was_reset = False
        self._steps_without_reset = False
        self._saved: _Saved | None = None

    @property
    def renderers(self) -> list[Any]:
        return graphics.gymnasium_renderers(self._parts())

    def run[Result](self, work: Callable[[], Result]) -> Result:
        """With global generators and a graphics context of its own."""
        for renderer in self.renderers:
            graphics.free_in_own_context(renderer)
        watched = self._parts() if self._stops_at_end else []
        with self._graphics.entered(), endings.noticing_resets(watched, self._note_reset):
            return self._generators.isolated(work)

    def begin(self, checkpoint: Any) -> None:
        """At a seed, or at a state."""
        self.ended, self.restarted = None, False
        self._saved = None
        if checkpoint.ndim:
            self._place(checkpoint)
            if self.ended:
                self._place_without_old_end(checkpoint)
        else:
            self._generators.seed(int(checkpoint))
            self.environment.reset(int(checkpoint))

    def play(self, actions: Any) -> None:
        """Up to the episode's end, if that is heeded."""
        actions = np.array(actions)  # A copy, which the environment may change.
        environment = self.environment
        if not self._stops_at_end:
            for action in actions:
                environment.step(action)
            return
        for action in actions:
            if self.ended:
                return
            self._was_reset = False
            result = environment.step(action)
            self.ended = endings.reported_end(environment, result)
            if self._was_reset or self.ended:
                self._note_any_restart(result)
            else:
                self._steps_without_reset = True

    def responds_to(self, actions: FloatArray) -> bool:
        """Whether one of these steps changes the state within the episode."""
        before = self.state()
        for action in actions:
            self.play([action])
            if self.restarted:
                return False
            if not np.array_equal(self.state(), before):
                return True
        return False

    def state(self) -> FloatArray:
        return np.array(self.environment.state(), np.float64).ravel()

    def replay_to(self, position: Position) -> None:
        self.begin(position.checkpoint)
        self.play(position.history)

    def save_at(self, position: Position) -> None:
        """Go there, from the last save if that lies on the way, and save.

        Only the last save of the present episode is ever restored. An environment may keep just
        one, and need not save what its reset decides.
        """
        remaining = self._actions_from_save(position)
        if remaining is None:
            self.replay_to(position)
        else:
            self.restore()
            self.play(remaining)
        own, generators = self.environment.save(), self._generators.save()
        self._saved = _Saved(position.copy(), own, generators, self.ended)

    def restore(self) -> None:
        assert self._saved is not None
        self.environment.restore(self._saved.environment)
        self._generators.restore(self._saved.generators)
        self.ended = self._saved.ended

    def _actions_from_save(self, position: Position) -> FloatArray | None:
        saved = self._saved
        if saved is None or self.restarted:
            return None
        if saved.generators.keys() != self._generators.used:  # It has drawn from another since.
            return None
        return saved.position.actions_to(position)

    def _place(self, state: FloatArray) -> None:
        self._generators.seed(derive_seed(sha256(state.tobytes())))
        self.environment.place(state.copy())
        if self._stops_at_end:
            self.ended = endings.reported_end(self.environment, None)

    def _place_without_old_end(self, state: FloatArray) -> None:
        """`place`, and even `reset`, may leave the last episode's `done` standing."""
        self.environment.reset(0)
        is_old = endings.reported_end(self.environment, None)
        self._place(state)
        self.ended = self.ended and not is_old

    def _note_any_restart(self, result: Any) -> None:
        # Some environments take every step by a reset and a replay, within one episode.
        is_new_episode = self._was_reset and (self.ended or self._steps_without_reset)
        if is_new_episode or endings.reported_restart(result):
            self.ended = self.restarted = True

    def _note_reset(self) -> None:
        self._was_reset = True

    def _parts(self) -> list[Any]:
        """The environment, and the Gymnasium environments that it holds."""
        gymnasium = sys.modules.get("gymnasium")
        if gymnasium is None:
            return [self.environment]
        attributes = getattr(self.environment, "__dict__", {}).values()
        held = [each.unwrapped for each in attributes if isinstance(each, gymnasium.Env)]
        return [self.environment, *held]
