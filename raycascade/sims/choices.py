"""How a bank's starts and candidates are chosen, in any world."""

from typing import Annotated, Literal

from pydantic import Field

from raycascade.records import Record, Sha256
from raycascade.usercode.reference import Reference

FEWEST_CANDIDATES, MAX_CANDIDATES, MAX_STEPS = 2, 16_384, 10_000

Count = Annotated[int, Field(ge=FEWEST_CANDIDATES, le=MAX_CANDIDATES)]
Steps = Annotated[int, Field(ge=1, le=MAX_STEPS)]
Size = Annotated[float, Field(gt=0)]


class MidEpisode(Record):
    kind: Literal["mid-episode"] = "mid-episode"
    steps: Steps = 20


class FromFile(Record):
    """The bank keeps what the file gave, so only a build reads it."""

    kind: Literal["file"] = "file"
    sha256: Sha256
    """Of the arrays, however they were packed."""
    steps: int = Field(ge=0, le=MAX_STEPS)
    expert: bool


class Ring(Record):
    """Evenly spaced directions in a plane, each held throughout."""

    kind: Literal["ring"] = "ring"
    count: Count = 8
    length: Steps = 1
    scale: Size | None = None
    """The radius. The default is the world's typical action."""


class Random(Record):
    """Normal draws, cut off at two deviations."""

    kind: Literal["random"] = "random"
    count: Count = 16
    length: Steps = 1
    scale: Size | None = None
    """The deviation. The default is the world's typical action."""
    repeat: Steps = 1
    """Steps for which each draw is held."""


class Function(Record):
    """The user's `function(state, rng)`, which gives (count, length, action_dim)."""

    kind: Literal["function"] = "function"
    count: Count
    length: Steps
    function: Reference


class Recorded(Record):
    """Other rows' expert actions from the file of starts. The bank keeps them."""

    kind: Literal["recorded"] = "recorded"
    count: Count = 16
    length: Steps


StartChoice = Annotated[MidEpisode | FromFile, Field(discriminator="kind")]
CandidateChoice = Annotated[Ring | Random | Function | Recorded, Field(discriminator="kind")]
