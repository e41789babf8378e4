"""A model whose outputs on a whole bank are at hand, whether it ran here or elsewhere."""

from abc import abstractmethod
from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Any

from raycascade.arrays import Arrays
from raycascade.banks.bank import Bank
from raycascade.models.spec import Label
from raycascade.records import Record
from raycascade.sims.contract import Tasks
from raycascade.sims.world import World


@dataclass(frozen=True)
class ModelOutputs:
    label: str
    method: str | None
    outputs: Callable[[int], Arrays]
    """For a shard: `consequences` or `costs`, and perhaps `true_futures`."""
    facts: dict[str, Any]
    """What the report says of it, besides its decisions."""


def is_privileged(world: World, inputs: Collection[str]) -> bool:
    """Whether a model that reads these knows more than it could observe."""
    return "state" in inputs and world.traits.hidden_state


class StoredModel(Record):
    """One that needs no actors: predictions in a file, or a sealed run."""

    label: Label
    method: Label | None = None
    place: str

    def trust_code(self) -> None:
        """Let any code run that it names."""

    @abstractmethod
    def read(self, bank: Bank, tasks: Tasks) -> ModelOutputs: ...
