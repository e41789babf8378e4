"""A user's environment under the Simulator contract."""

from collections.abc import Callable, Iterator
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np

from raycascade.arrays import FloatArray, Images, IntArray
from raycascade.errors import RaycascadeError
from raycascade.sims.contract import EpisodeOver, Position, Simulator, Snapshot
from raycascade.sims.custom.episode import Episode
from raycascade.usercode.reference import user_errors

if TYPE_CHECKING:
    from raycascade.sims.custom.world import Custom

_FIRST_SEED = np.int64(0)
_TRIAL_STEPS, _SHOWN_NUMBERS = 64, 12


class CustomSimulator(Simulator):
    """A checkpoint is a seed or, for `place`, a state."""

    def __init__(self, world: "Custom", *, restoring: bool) -> None:
        super().__init__(world)
        self._name = world.environment.name
        self._episode = Episode(world.environment, stops_at_end=world.stop_at_episode_end)
        self._environment = self._episode.environment
        self._restoring = restoring and hasattr(self._environment, "save")
        self.libraries = tuple(getattr(self._environment, "libraries", ()))
        self._aim_camera(rendering=False)

    def checkpoint(self, seeds: IntArray) -> Snapshot:
        return self._snapshot(self.world.episode_seeds(seeds), ())

    def place(self, states: FloatArray) -> Snapshot:
        self._require("place")
        return self._snapshot(states, ())

    def advance(self, starts: Snapshot, actions: FloatArray) -> Snapshot:
        return self._snapshot(starts.checkpoints, (*starts.played, actions.copy()))

    def beginning(self, starts: Snapshot) -> Snapshot:
        """No rollout reads the states, so they need no reset."""
        return Snapshot(starts.states, starts.checkpoints)

    def rollout(self, starts: Snapshot, actions: FloatArray) -> FloatArray:
        states = self._after_each(starts, actions, self._episode.state)
        return self._stacked(states, actions.shape[:2])

    def agent(self, starts: Snapshot, actions: FloatArray) -> FloatArray:
        self._require("agent")

        def read() -> FloatArray:
            return np.array(self._environment.agent(), np.float64).reshape(2, -1)

        return self._stacked(self._after_each(starts, actions, read), actions.shape[:2])

    def frames(self, starts: Snapshot, actions: FloatArray) -> Iterator[Images]:
        self._require("render")
        self._aim_camera(rendering=True)
        for row in range(len(actions)):
            yield from self._after_each(starts.part([row]), actions[[row]], self._frame)

    def _require(self, method: str) -> None:
        if not hasattr(self._environment, method):
            raise RaycascadeError(f"The simulator {self._name} has no {method}().")

    def _aim_camera(self, *, rendering: bool) -> None:
        """Gymnasium aims a MuJoCo camera at the first state that it draws, so that is seed 0's.

        An environment whose observation is a picture draws in its reset.
        """

        def draw() -> None:
            self._episode.begin(_FIRST_SEED)
            if rendering:
                self._environment.render()

        if any(renderer.viewer is None for renderer in self._episode.renderers):
            with self._user_errors(_FIRST_SEED):
                self._episode.run(draw)

    def _snapshot(
        self, checkpoints: FloatArray | IntArray, played: tuple[FloatArray, ...]
    ) -> Snapshot:
        wanted = Snapshot(np.empty(0), checkpoints, played)
        # A save helps only the episode that the environment is left in.
        is_worth_saving = self._restoring and len(checkpoints) == 1 and bool(played)
        go_to = self._episode.save_at if is_worth_saving else self._episode.replay_to

        def reach(row: int) -> tuple[FloatArray, bool]:
            with self._user_errors(checkpoints[row]):
                go_to(self._position(wanted, row))
                state = self._episode.state()
                if played and self._episode.ended is None:
                    return state, self._has_frozen(checkpoints[row])
                return state, bool(self._episode.ended)

        reached = self._episode.run(lambda: [reach(row) for row in range(len(checkpoints))])
        states = self._stacked([state for state, _ in reached], (len(reached),))
        return Snapshot(states, checkpoints, played, np.array([ended for _, ended in reached]))

    def _position(self, starts: Snapshot, row: int) -> Position:
        return Position(starts.checkpoints[row], starts.history_of(row, len(self.world.action_low)))

    def _has_frozen(self, checkpoint: Any) -> bool:
        """An episode that reports no end is over once actions have lost their effect."""
        if not self.world.stop_at_episode_end or self._episode.responds_to(self._trial_actions):
            return False
        self._episode.begin(checkpoint)
        return self._episode.responds_to(self._trial_actions)

    @cached_property
    def _trial_actions(self) -> FloatArray:
        low, high = self.world.action_low, self.world.action_high
        actions = np.random.default_rng(0).uniform(low, high, (_TRIAL_STEPS, len(low)))
        return actions.round() if self.world.discrete else actions

    def _after_each(
        self, starts: Snapshot, actions: FloatArray, read: Callable[[], Any]
    ) -> list[Any]:
        def from_start(row: int) -> Iterator[Any]:
            checkpoint = starts.checkpoints[row]
            with self._user_errors(checkpoint):
                go_to_start = self._way_to(self._position(starts, row))
                for sequence in actions[row]:
                    go_to_start()
                    self._episode.play(sequence)
                    if self._episode.restarted:
                        break
                    yield read()
            if self._episode.restarted:
                raise EpisodeOver(
                    f"The simulator {self._name}, on {_described(checkpoint)}, began a new episode "
                    "within a step, so the old one's last state is lost. Let the step set `done` "
                    "and leave the reset to its caller, or shorten the history and the candidates."
                )

        rows = range(len(actions))
        return self._episode.run(lambda: [result for row in rows for result in from_start(row)])

    def _way_to(self, start: Position) -> Callable[[], None]:
        if not self._restoring:
            return partial(self._episode.replay_to, start)
        self._episode.save_at(start)
        return self._episode.restore

    def _frame(self) -> Images:
        frame = np.array(self._environment.render())
        if frame.dtype != np.uint8 or frame.shape[2:] != (3,):
            raise RaycascadeError(
                f"render() must give (height, width, 3) in uint8, not {frame.shape} {frame.dtype}."
            )
        return frame

    def _stacked(self, results: list[FloatArray], shape: tuple[int, ...]) -> FloatArray:
        sizes = sorted({result.size for result in results})
        if len(sizes) > 1:
            raise RaycascadeError(f"{self._name} gave {sizes[0]} numbers, and then {sizes[1]}.")
        return np.reshape(results, (*shape, *results[0].shape))

    def _user_errors(self, checkpoint: Any) -> Any:
        return user_errors(f"The simulator {self._name}, on {_described(checkpoint)},")


def _described(checkpoint: Any) -> str:
    if not checkpoint.ndim:
        return f"seed {checkpoint}"
    if len(checkpoint) <= _SHOWN_NUMBERS:
        return f"the state {checkpoint.tolist()}"
    return f"a state that begins {checkpoint[:_SHOWN_NUMBERS].tolist()}"
