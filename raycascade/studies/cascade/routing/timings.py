"""The times that the ledger adds up, whether measured or given as a file."""

from collections.abc import Container
from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from raycascade.errors import RaycascadeError
from raycascade.records import Record, unless_set
from raycascade.studies.cascade.routing.routers import OPTIONAL


def _as_tuple(value: Any) -> tuple[Any, ...]:
    return tuple(value) if isinstance(value, list | tuple) else (value,)


PerPair = Annotated[tuple[Annotated[float, Field(ge=0)], ...], BeforeValidator(_as_tuple)]
"""Milliseconds for each checkpoint pair, or one number for all of them."""


class Overheads(Record):
    """Those with a default are of policies that not every study has."""

    router: PerPair
    task_only: PerPair
    image_control: PerPair = unless_set(())
    margin: PerPair
    rescored_medium: PerPair = unless_set(())
    task_regime: PerPair = unless_set(())
    task_prediction: PerPair = unless_set(())


class Timings(Record):
    medium_ms: PerPair
    full_ms: PerPair
    decision_ms: PerPair
    overhead_ms: Overheads


class Latency(Timings):
    """Medians, and optionally 90th percentiles."""

    p90: Timings | None = None
    hardware: str = "not stated"

    def require_all(self, pairs: int, networks: Container[str], source: object) -> None:
        for timings in filter(None, (self, self.p90)):
            for name, values in (*timings, *timings.overhead_ms):
                needed = isinstance(values, tuple) and (name in networks or name not in OPTIONAL)
                if needed and len(values) not in (1, pairs):
                    raise RaycascadeError(
                        f"{source}: {name} has {len(values)} values. Give one, or one for each "
                        f"of the {pairs} checkpoint pairs."
                    )


class TimingRecipe(Record):
    warmups: int = Field(default=200, ge=0, le=1_000_000)
    rounds: int = Field(default=7, ge=1, le=1000)
    repeats: int = Field(default=1000, ge=1, le=1_000_000)
    queries: int = Field(default=512, ge=1, le=1_000_000)
