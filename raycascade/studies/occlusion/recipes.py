"""Training settings. The defaults are the published ones, but for the tracker's."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from raycascade.records import Record
from raycascade.training.recipes import Epochs

Variant = Literal["fair", "poshead", "ff", "allbands"]
Episodes = Annotated[int, Field(ge=2, le=10_000)]


class AutoencoderRecipe(Record):
    latents: int = Field(default=16, ge=1, le=256)
    epochs: Epochs = 60
    ramp_epochs: float = Field(default=5, gt=0)
    """Over which the weight of the KL term rises to one."""
    free_nats: float = Field(default=0.5, ge=0)
    batch_size: int = Field(default=128, ge=1, le=4096)
    learning_rate: float = Field(default=1e-3, gt=0)


class MemoryRecipe(Record):
    units: int = Field(default=256, ge=1, le=2048)
    components: int = Field(default=5, ge=1, le=32)
    window: int = Field(default=32, ge=2, le=200)
    stride: int = Field(default=4, ge=1, le=200)
    epochs: Epochs = 35
    batch_size: int = Field(default=64, ge=1, le=4096)
    learning_rate: float = Field(default=1e-3, gt=0)
    gradient_clip: float = Field(default=1.0, gt=0)


class SearchRecipe(Record):
    generations: Epochs = 200
    population: int = Field(default=32, ge=4, le=256)
    starts: int = Field(default=16, ge=1, le=1024)
    """Dreams or episodes that a generation's candidates share."""
    sigma: float = Field(default=0.5, gt=0)
    check_every: int = Field(default=5, ge=1)
    check_episodes: Episodes = 24
    """Real ones, played by the search's mean. The best mean is kept."""


class RealSearchRecipe(SearchRecipe):
    generations: Epochs = 40
    population: int = Field(default=16, ge=4, le=256)
    starts: int = Field(default=8, ge=1, le=1024)


class TrackerRecipe(Record):
    episodes: int = Field(default=300, ge=50, le=2000)
    """Of random actions. Their frames are held in memory, at 2.5 MB an episode."""
    generations: Epochs = 100
    population: int = Field(default=32, ge=4, le=256)
    starts: int = Field(default=512, ge=1, le=10_000)
    sigma: float = Field(default=0.5, gt=0)


class ControllerRecipe(Record):
    model: Variant | Literal["tracker"] = "fair"
    temperature: float = Field(default=0, ge=0, le=10)
    reads_memory: bool = True
    trained_in: Literal["dream", "reality"] = "dream"

    @model_validator(mode="after")
    def _check(self) -> Self:
        is_usual = not self.temperature and self.reads_memory and self.trained_in == "dream"
        if self.model == "tracker" and not is_usual:
            raise ValueError("the tracker's controller takes no other setting")
        if self.temperature and self.trained_in == "reality":
            raise ValueError("only a dream has a temperature")
        return self

    @property
    def has_memory(self) -> bool:
        return self.reads_memory and self.model != "ff"

    @property
    def true_state(self) -> list[str]:
        """Every use of the simulator's state in its training."""
        if self.model == "tracker":
            return []
        uses = ["data from a policy that follows the hidden ball", "reward and contact labels"]
        if self.model == "poshead":
            uses.append("position labels")
        if self.trained_in == "reality":
            uses.append("fitness from real interceptions")
        else:
            uses.append("checkpoint chosen by real interceptions")
        return uses


PUBLISHED = {
    "fair-t0": ControllerRecipe(),
    "fair-t05": ControllerRecipe(temperature=0.5),
    "fair-t1": ControllerRecipe(temperature=1),
    "poshead-t0": ControllerRecipe(model="poshead"),
    "allbands-t1": ControllerRecipe(model="allbands", temperature=1),
    "ff-t1": ControllerRecipe(model="ff", temperature=1),
    "z-only-t0": ControllerRecipe(reads_memory=False),
    "z-only-t1": ControllerRecipe(reads_memory=False, temperature=1),
    "real": ControllerRecipe(trained_in="reality"),
}
