"""Training settings. docs/protocol.md marks which defaults are the paper's."""

from typing import Literal, Self

from pydantic import Field, model_validator

from raycascade.records import Record
from raycascade.training.recipes import Epochs, Hidden, Recipe


class MediumRecipe(Recipe):
    hidden: Hidden = (256, 256)
    epochs: Epochs = 180
    batch_size: int = Field(default=256, ge=1)
    patience: int = Field(default=25, ge=1)
    gradient_clip: float = Field(default=1.0, gt=0)


class FullRecipe(MediumRecipe):
    hidden: Hidden = (512, 512, 512)


class DirectRecipe(Recipe):
    """From the latent and all candidates to all their consequences."""

    kind: Literal["direct"] = "direct"
    hidden: Hidden = (256, 256, 256)
    epochs: Epochs = 100
    batch_size: int = Field(default=128, ge=1)
    learning_rate: float = Field(default=3e-3, gt=0)
    weight_decay: float = Field(default=0.1, ge=0)
    latent_emphasis: float = Field(default=0.25, gt=0)
    """The latent's deviation beside the actions'. Most of it is noise for this purpose."""


class PixelRecipe(Recipe):
    hidden: Hidden = (128, 128)
    epochs: Epochs = 60
    batch_size: int = Field(default=128, ge=1)
    learning_rate: float = Field(default=2e-3, gt=0)


class PoseRecipe(Recipe):
    """A read-out of the block's pose, and a network from the pose and a push to its consequence."""

    kind: Literal["pose"] = "pose"
    view: Literal["features", "pixels"] = "features"
    hidden: Hidden = (256, 256, 256)
    epochs: Epochs = 12
    batch_size: int = Field(default=512, ge=1)
    learning_rate: float = Field(default=3e-3, gt=0)
    ridge_alpha: float = Field(default=30, gt=0)
    pixel_network: PixelRecipe = PixelRecipe()

    @property
    def reads(self) -> str:
        return "thumbnails" if self.view == "pixels" else "features"


class TransformerRecipe(Record):
    width: int = Field(default=192, ge=1, le=4096)
    heads: int = Field(default=4, ge=1)
    layers: int = Field(default=2, ge=1, le=32)
    epochs: Epochs = 100
    batch_size: int = Field(default=32, ge=1)
    learning_rate: float = Field(default=3e-4, gt=0)
    weight_decay: float = Field(default=1e-4, ge=0)
    dropout: float = Field(default=0.05, ge=0, lt=1)
    gradient_clip: float = Field(default=1.0, gt=0)
    contrastive_weight: float = Field(default=0.1, ge=0)
    temperature: float = Field(default=0.1, gt=0)

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.width % self.heads:
            raise ValueError(f"{self.heads} heads do not divide a width of {self.width}")
        return self


class FullTransformerRecipe(TransformerRecipe):
    width: int = Field(default=384, ge=1, le=4096)
    heads: int = Field(default=6, ge=1)
    layers: int = Field(default=3, ge=1, le=32)


class RouterRecipe(Recipe):
    hidden: Hidden = (128, 64)
    epochs: Epochs = 80
    batch_size: int = Field(default=1024, ge=1)
