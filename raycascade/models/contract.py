"""What a model provides, be it packaged or the user's, and how it is named."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import ArrayLike

from raycascade.arrays import FloatArray, IntArray
from raycascade.errors import RaycascadeError
from raycascade.models.observations import Observations
from raycascade.models.query import Query
from raycascade.sims.catalogue import presets_with
from raycascade.sims.contract import Tasks


class PredictingModel(Protocol):
    def predict(self, query: Query) -> ArrayLike:
        """Consequences: (states, candidates, dim)."""


class ScoringModel(Protocol):
    def score(self, query: Query, tasks: Tasks) -> ArrayLike:
        """Costs, in any unit: (states, tasks, candidates). The lowest is the model's pick."""


Model = PredictingModel | ScoringModel
"""It may also have `stochastic`, `batch_size`, `tolerance`, `needs` and `score_true_futures`."""


class Answer(NamedTuple):
    losses: FloatArray
    """(states, tasks, candidates). The lowest is the model's pick."""
    consequences: FloatArray | None
    """If it predicts them."""


def ask(model: Any, query: Query, tasks: Tasks) -> Answer:
    """Of either kind of model, if it gives NumPy arrays. `tasks` are at the query's states."""
    if hasattr(model, "score"):
        return Answer(model.score(query, tasks), None)
    consequences = model.predict(query)
    return Answer(tasks.losses(consequences), consequences)


def preferring(picks: IntArray, candidates: int) -> FloatArray:
    """The costs of a model that only picks: (...) -> (..., candidates)."""
    return (np.arange(candidates) != picks[..., None]).astype(np.float64)


@dataclass(frozen=True)
class Needs:
    """What a model must find in a bank. Otherwise it would give numbers, but wrong ones."""

    convention: str | None = None
    """Of actions, as the world names it: such as absolute, relative or native."""
    action_range: tuple[float, float] | None = None
    frameskip: int = 1
    """Actions to each of the model's steps."""
    horizon: int | None = None
    """The model's steps to each candidate."""
    history: int = 1
    """Frames that it sees, the start among them, one for each of its steps."""
    goals: bool = False

    def require(self, observations: Observations) -> None:
        problems = list(self._problems(observations))
        if not problems:
            problems = list(self._actions_out_of_range(observations))
        if problems:
            raise RaycascadeError(f"the bank does not fit: {'; '.join(problems)}.{self._hint}")

    @property
    def _past_steps(self) -> int:
        return (self.history - 1) * self.frameskip

    @property
    def _hint(self) -> str:
        suitable = presets_with(self.convention) if self.convention else []
        return f" The world {suitable[0]} suits such models." if len(suitable) == 1 else ""

    def _problems(self, observations: Observations) -> Iterator[str]:
        space, length = observations.world.traits.actions, observations.rows["actions"].shape[2]
        if self.convention not in (None, space.convention):
            yield f"its actions are {space.convention}, not {self.convention}"
        if self.convention not in (None, "absolute") and space.repeats != 1:
            yield f"it holds each action for {space.repeats} steps, not one"
        horizon = self.horizon or length // self.frameskip
        if length != horizon * self.frameskip:
            steps = f"{self.horizon or 'whole'} steps of {self.frameskip}"
            yield f"its candidates have {length} actions, not {steps}"
        if self._past_steps > observations.history_length:
            played = observations.history_length
            yield f"its starts have {played} past actions, not {self._past_steps}"
        if self.goals and "goal" not in observations.rows:
            yield "it has no goals"

    def _actions_out_of_range(self, observations: Observations) -> Iterator[str]:
        if self.action_range is None:
            return
        low, high = self.action_range
        seen = [observations.rows["actions"]]
        if self._past_steps and observations.history is not None:
            seen.append(observations.history[:, -self._past_steps :])
        for actions in seen:
            beyond = actions[(actions < low) | (actions > high)]
            if len(beyond):
                yield f"it has an action of {beyond[0]:g}, beyond {low:g} to {high:g}"
