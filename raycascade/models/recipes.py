"""Training settings. The defaults are the paper's."""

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


class MediumRecipe(Recipe):
    hidden: Hidden = (256, 256)
    epochs: Epochs = 180
    batch_size: int = Field(default=256, ge=1)
    patience: int = Field(default=25, ge=1)
    gradient_clip: float = Field(default=1.0, gt=0)


class FullRecipe(MediumRecipe):
    hidden: Hidden = (512, 512, 512)


class RouterRecipe(Recipe):
    hidden: Hidden = (128, 64)
    epochs: Epochs = 80
    batch_size: int = Field(default=1024, ge=1)
