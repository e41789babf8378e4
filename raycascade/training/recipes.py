"""The settings that every training has."""

from typing import Annotated

from pydantic import Field

from raycascade.records import Record

Hidden = Annotated[
    tuple[Annotated[int, Field(ge=1, le=8192)], ...], Field(min_length=1, max_length=16)
]


Epochs = Annotated[int, Field(ge=1, le=100_000)]


class Recipe(Record):
    hidden: Hidden
    epochs: Epochs
    batch_size: int = Field(ge=1)
    learning_rate: float = Field(default=1e-3, gt=0)
    weight_decay: float = Field(default=1e-4, ge=0)
