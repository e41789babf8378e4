"""A model whose outputs on a whole bank are at hand, whether it ran here or elsewhere."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from raycascade.arrays import Arrays


@dataclass(frozen=True)
class Entrant:
    label: str
    method: str | None
    outputs: Callable[[int], Arrays]
    """For a shard: `consequences` or `costs`, and perhaps `true_futures`."""
    facts: dict[str, Any]
    """What the report says of it, besides its decisions."""
