"""A world: the versioned specification that is stored in every bank and seal made from it."""

from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, ClassVar, Literal, Self

import numpy as np
from pydantic import model_validator

from raycascade.arrays import FloatArray, Images, IntArray
from raycascade.errors import RaycascadeError
from raycascade.records import Record, unless_set
from raycascade.sims.choices import CandidateChoice, FromFile, Function, Recorded, Ring, StartChoice
from raycascade.sims.contract import Simulator, Tasks
from raycascade.usercode.reference import Reference

MAX_ACTION_VALUES = 5_000_000
IMAGE_SIZE = 4096
"""A state of so many numbers or more is treated as an image."""


@dataclass(frozen=True)
class ActionSpace:
    convention: str
    low: tuple[float, ...]
    high: tuple[float, ...]
    typical: tuple[float, ...]
    """The size of an ordinary action, measured from the world's `anchor`."""
    repeats: int = 1
    """Environment steps for which the world holds each action."""
    discrete: bool = False
    origin: tuple[int, ...] = ()
    """If an action is a target, the numbers of a state that say where the agent is."""


@dataclass(frozen=True)
class Traits:
    """What can be known of a world without simulating it."""

    state_size: int
    consequence_size: int
    actions: ActionSpace
    limit: str
    """What every report on this world must admit."""
    own_candidates: int = 0
    """How many `World.own_candidates` gives."""
    libraries: tuple[str, ...] = ()
    """The distributions that do its physics."""
    renderers: tuple[str, ...] = ()
    """Those that only draw."""
    regime: tuple[str, ...] = ()
    """Settings that may differ between a study's banks."""
    angles: tuple[int, ...] = ()
    """Consequences that are angles, in half turns."""
    state_angles: tuple[int, ...] = ()
    """Numbers of a state that are angles, in radians."""
    hidden_state: bool = True
    """Whether a model that reads the state knows more than it could observe."""
    renders: bool = True
    has_agent: bool = True
    absolute_goals: bool = False
    """Whether a goal can be scored without knowing the start."""
    goal_numbers: slice | None = None
    """The numbers of a goal state that tasks look at, if not all."""
    known_points: Mapping[str, slice] = field(default_factory=dict)
    """The points of a state that `action_inputs` and `views_of` need, each under its name."""

    @property
    def action_size(self) -> int:
        return len(self.actions.low)

    @property
    def has_image_states(self) -> bool:
        return self.state_size >= IMAGE_SIZE


@dataclass(frozen=True)
class Preset:
    """A world's settings under a name that `--env` takes."""

    settings: dict[str, Any]
    is_encoded: bool = False
    """Whether its banks have features by default. Most models bring an encoder of their own."""


class World(Record):
    """A new world needs `traits`, `simulator`, `tasks` and `consequences`. The rest is optional."""

    own_candidate_fields: ClassVar[tuple[str, ...]] = ()
    """Settings that only its own candidates use."""
    simulator_fields: ClassVar[tuple[str, ...]] = ()
    """Settings that say which code simulates it. A bank's outcomes stand for those."""

    name: str
    version: Literal[1] = 1
    starts: StartChoice | None = unless_set(None)
    """None is the reset from each seed."""
    candidates: CandidateChoice | None = unless_set(None)
    """None is the world's own."""
    goals: bool = unless_set(False)
    """Whether each state has a goal state."""

    @model_validator(mode="after")
    def _check_choices(self) -> Self:
        traits, chosen = self.traits, self.candidates
        if chosen is None and not traits.own_candidates:
            raise ValueError("this world has no candidates of its own: choose some")
        if isinstance(chosen, Ring) and (traits.action_size != 2 or traits.actions.discrete):
            raise ValueError("a ring of candidates needs continuous actions of two numbers")
        if isinstance(chosen, Recorded) and not self.has_expert:
            raise ValueError("recorded candidates need 'expert_actions' in a file of starts")
        if self.action_values > MAX_ACTION_VALUES:
            raise ValueError(
                f"a state's candidates may hold {MAX_ACTION_VALUES:,} numbers, history included, "
                f"not {self.action_values:,}"
            )
        return self

    @property
    @abstractmethod
    def traits(self) -> Traits: ...

    @property
    def has_expert(self) -> bool:
        return isinstance(self.starts, FromFile) and self.starts.expert

    @property
    def candidate_count(self) -> int:
        drawn = self.candidates.count if self.candidates else self.traits.own_candidates
        return drawn + self.has_expert

    @property
    def candidate_length(self) -> int:
        return self.candidates.length if self.candidates else 1

    @property
    def history_length(self) -> int:
        return self.starts.steps if self.starts else 0

    @property
    def action_values(self) -> int:
        steps = self.history_length + self.candidate_length
        return self.candidate_count * steps * self.traits.action_size

    @property
    def row_values(self) -> int:
        """About how many numbers a bank keeps of each state."""
        return self.action_values + self.candidate_count * self.traits.state_size

    @property
    def work(self) -> float:
        """A state's simulation, as a multiple of that in one of the paper's banks."""
        return self.action_values / (5 * self.traits.action_size)

    @property
    def simulator_code(self) -> list[Reference]:
        return []

    @property
    def user_code(self) -> list[Reference]:
        chosen = self.candidates
        return self.simulator_code + ([chosen.function] if isinstance(chosen, Function) else [])

    def with_rules_of(self, other: "World") -> Self:
        """`other`, if that is this world as an earlier release recorded it, and otherwise this."""
        return self

    def episode_seeds(self, seeds: IntArray) -> IntArray:
        """What the simulator is seeded with. Seeds that agree in it begin the same episode."""
        return seeds

    def require_installed(self) -> None:
        """Say how to install its simulator, if that is missing."""

    @abstractmethod
    def simulator(self) -> Simulator: ...

    def replaying_simulator(self) -> Simulator:
        """One to check the other against: it takes no short cut from an episode's beginning."""
        return self.simulator()

    @abstractmethod
    def tasks(self) -> Tasks: ...

    def own_candidates(self, states: FloatArray) -> FloatArray:
        raise RaycascadeError("This world has no candidates of its own.")

    def drawn_goal(self, state: FloatArray, rng: np.random.Generator) -> FloatArray:
        """For a world with absolute goals. The others' come from rollouts."""
        raise NotImplementedError

    def views_of(self, frames: Images, states: FloatArray) -> Images:
        """What an encoder sees of whole frames."""
        return frames

    def anchor(self, states: FloatArray) -> FloatArray:
        """(states or 1, action_dim): the action around which candidates are drawn."""
        space = self.traits.actions
        return np.mean([[space.low], [space.high]], axis=0)

    def confined(self, states: FloatArray, actions: FloatArray, repeat: int) -> FloatArray:
        """Random actions, each to be taken `repeat` times, changed so as to stay in the picture."""
        return actions

    @abstractmethod
    def consequences(self, states: FloatArray, outcomes: FloatArray) -> FloatArray:
        """What tasks score and predictors predict: (states, candidates, dim)."""

    def action_inputs(self, states: FloatArray, actions: FloatArray) -> FloatArray:
        """How each candidate is described to a predictor: (states, candidates, inputs)."""
        return actions.reshape(*actions.shape[:2], -1)

    def sketch(self, state: FloatArray, consequence: FloatArray) -> list[FloatArray]:
        """The moved object, for reports: polygons of (corners, 2) in the unit square, y down."""
        return []

    def sketch_rest(self, start: FloatArray, state: FloatArray) -> list[FloatArray]:
        """Whatever else is to be seen in a state that followed `start`."""
        return []


def simulator_of(world: World) -> Simulator:
    """This process's own."""
    return _kept_simulator(world, *(code.generation for code in world.simulator_code))


@lru_cache(maxsize=32)
def _kept_simulator(world: World, *_generations: int) -> Simulator:
    return world.simulator()


def regime_of(world: World) -> dict[str, float]:
    return {name: getattr(world, name) for name in world.traits.regime}


def in_regime(world: World, regime: Mapping[str, float], source: str = "regime") -> World:
    """The world with some of its regime's settings changed."""
    if unknown := [key for key in regime if key not in world.traits.regime]:
        known = ", ".join(world.traits.regime) or "none"
        raise RaycascadeError(
            f"{source}: '{unknown[0]}' is not a setting of {world.name}'s regime (it has {known})"
        )
    return type(world).parse(world.model_dump() | dict(regime), source)
