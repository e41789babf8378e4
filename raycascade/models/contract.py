"""What a user's model provides, and how it is named."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Any, Protocol

from numpy.typing import ArrayLike
from pydantic import Field

from raycascade.arrays import Arrays
from raycascade.errors import RaycascadeError
from raycascade.models.query import Query
from raycascade.records import Record
from raycascade.sims.contract import Tasks
from raycascade.sims.world import World
from raycascade.specs import split_spec
from raycascade.usercode.reference import Reference

# These stay text in a spreadsheet, a chart and a table.
Label = Annotated[str, Field(pattern=r"^\w[\w .+@/-]{0,59}$")]


class PredictingModel(Protocol):
    def predict(self, query: Query) -> ArrayLike:
        """Consequences: (states, candidates, dim)."""


class ScoringModel(Protocol):
    def score(self, query: Query, tasks: Tasks) -> ArrayLike:
        """Costs, in any unit: (states, tasks, candidates). The lowest is the model's pick."""


Model = PredictingModel | ScoringModel
"""It may also have `stochastic`, `batch_size`, `tolerance`, `needs` and `score_true_futures`."""


@dataclass(frozen=True)
class Needs:
    """What a model must find in a bank. Otherwise it would give numbers, but wrong ones."""

    convention: str | None = None
    """Of actions: PushT's absolute or relative, bullet's velocity, or any other world's native."""
    action_range: tuple[float, float] | None = None
    frameskip: int = 1
    """Actions to each of the model's steps."""
    horizon: int | None = None
    """The model's steps to each candidate."""
    history: int = 1
    """Frames that it sees, the start among them, one for each of its steps."""
    goals: bool = False

    def require(self, world: World, rows: Arrays) -> None:
        space, length = world.traits.actions, world.candidate_length
        past, problems = (self.history - 1) * self.frameskip, []
        if self.convention not in (None, space.convention):
            problems.append(f"its actions are {space.convention}, not {self.convention}")
        if self.convention and self.convention != "absolute" and space.repeats != 1:
            problems.append(f"it holds each action for {space.repeats} steps, not one")
        if length != (self.horizon or length // self.frameskip) * self.frameskip:
            problems.append(
                f"its candidates have {length} actions, not {self.horizon or 'whole'} steps of "
                f"{self.frameskip}"
            )
        if past > world.history_length:
            problems.append(f"its starts have {world.history_length} past actions, not {past}")
        if self.goals and not world.goals:
            problems.append("it has no goals")
        if self.action_range and not problems:
            low, high = self.action_range
            for actions in [rows["actions"], *([rows["history"][:, -past:]] if past else [])]:
                if len(beyond := actions[(actions < low) | (actions > high)]):
                    problems.append(
                        f"it has an action of {beyond[0]:g}, beyond {low:g} to {high:g}"
                    )
        if problems:
            hint = " The world pusht-contact suits such models." * (self.convention == "relative")
            raise RaycascadeError(f"the bank does not fit: {'; '.join(problems)}.{hint}")


class ModelSpec(Record):
    label: Label
    method: Label | None = None
    """Shared by the checkpoints of one method."""
    reference: Reference

    @classmethod
    def of(cls, given: Any, settings: Mapping[str, Any] | None = None) -> "ModelSpec":
        """From `[LABEL=]SPEC`, or from a class, factory or model."""
        target, fields = model_fields(given) if isinstance(given, str) else (given, {})
        fields |= settings or {}
        names: dict[str, str] = {
            key: str(fields.pop(key)) for key in ("label", "method") if key in fields
        }
        reference = Reference.of(target, fields)
        named: dict[str, Any] = {
            "label": reference.name.strip("<>"),
            **names,
            "reference": reference,
        }
        return cls.parse(named, reference.target)


def model_fields(text: str) -> tuple[str, dict[str, Any]]:
    """What a model's SPEC names, and its settings. Labels are kept as they were typed."""
    target, fields = split_spec(text, verbatim=("label", "method"))
    if labelled := re.fullmatch(r"([^=:/\\]+)=(.+)", target):
        return labelled[2].strip(), fields | {"label": labelled[1].strip()}
    return target, fields
