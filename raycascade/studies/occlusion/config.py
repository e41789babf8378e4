"""The occlusion study's settings. The defaults are the published ones, where there are any."""

from dataclasses import dataclass
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from raycascade.devices.hardware import Precision
from raycascade.records import Name, Record, Seed, derive_seed
from raycascade.seeds import counted
from raycascade.stats.bootstrap import fewest_draws
from raycascade.studies.occlusion.controllers.references import REFERENCES, RULES
from raycascade.studies.occlusion.recipes import (
    PUBLISHED,
    AutoencoderRecipe,
    ControllerRecipe,
    Episodes,
    MemoryRecipe,
    RealSearchRecipe,
    SearchRecipe,
    TrackerRecipe,
    Variant,
)
from raycascade.usercode.reference import Reference
from raycascade.worlds.occlusion.geometry import BAND, Band
from raycascade.worlds.occlusion.world import CheckedBand

MAX_EPISODES = 100_000
FRESH, LAST = "fresh", "/last"
TEMPERATURES = (0.0, 0.5, 1.0)
Share = Annotated[float, Field(ge=0, le=1)]


@dataclass(frozen=True)
class Split:
    seeds: range
    band: Band
    policy: str


def dream_label(model: str, temperature: float, seed: int) -> str:
    return f"tracker/{seed}" if model == "tracker" else f"{model} at {temperature:g}"


class DataSizes(Record):
    """Episodes. `short` and `long` have the two other bands."""

    train: Episodes = 150
    train_mix: Episodes = 300
    train_short: Episodes = 100
    train_long: Episodes = 100
    val: Episodes = 15
    val_mix: Episodes = 20
    short: Episodes = 30
    long: Episodes = 30


class OcclusionProtocol(Record):
    """How the models and controllers are made. It is copied into every seal."""

    kind: Literal["occlusion"] = "occlusion"
    band: CheckedBand = BAND
    other_tops: tuple[Share, Share] = (0.45, 0.78)
    """The upper edges of the short and the long band."""
    seed: Seed = 0
    """Decides the development episodes, and the training of V and M."""
    seeds: tuple[Seed, ...] = Field(default=(0, 1, 2), min_length=1, max_length=32)
    """Each controller is trained once with each. A tracker's also decides its data and model."""
    controllers: dict[Name, ControllerRecipe] = Field(
        default=PUBLISHED, min_length=1, max_length=32
    )
    data: DataSizes = DataSizes()
    autoencoder: AutoencoderRecipe = AutoencoderRecipe()
    memory: MemoryRecipe = MemoryRecipe()
    search: SearchRecipe = SearchRecipe()
    real_search: RealSearchRecipe = RealSearchRecipe()
    tracker: TrackerRecipe = TrackerRecipe()
    development_episodes: Episodes = 500
    """On which the strongest memoryless policy is chosen."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if len(set(self.seeds)) < len(self.seeds):
            raise ValueError("seeds: one is given twice")
        if min(self.other_tops) <= self.band[0]:
            raise ValueError("other_tops: both must lie above the band's lower edge")
        if taken := self.controllers.keys() & {*REFERENCES, *RULES}:
            raise ValueError(f"controllers: '{min(taken)}' is the name of a reference policy")
        return self

    @property
    def bands(self) -> dict[str, Band]:
        short, long = ((self.band[0], top) for top in self.other_tops)
        return {"own": self.band, "short": short, "long": long}

    @property
    def variants(self) -> list[Variant]:
        """Those of M that some controller needs."""
        models = dict.fromkeys(recipe.model for recipe in self.controllers.values())
        return [model for model in models if model != "tracker"]

    @property
    def has_tracker(self) -> bool:
        return any(recipe.model == "tracker" for recipe in self.controllers.values())

    @property
    def trained(self) -> dict[str, tuple[str, int]]:
        """Each trained controller's label, with its name and seed."""
        return {f"{name}/{seed}": (name, seed) for name in self.controllers for seed in self.seeds}

    @property
    def with_memory(self) -> list[str]:
        return [name for name, recipe in self.controllers.items() if recipe.has_memory]

    @property
    def memory_rows(self) -> list[str]:
        """The rows of which memory could be claimed: each such controller's pool, and its seeds."""
        rows = []
        for name in self.with_memory:
            rows.append(name)
            rows += [f"{name}/{seed}" for seed in self.seeds]
        return rows

    @property
    def described_controllers(self) -> dict[str, dict[str, Any]]:
        return {
            name: recipe.model_dump() | {"true_state": recipe.true_state}
            for name, recipe in self.controllers.items()
        }

    @property
    def dreamers(self) -> dict[str, tuple[str, float, int]]:
        """The rows of the dream-alive check, each with its model, temperature and seed."""
        rows: list[tuple[str, float, int]] = []
        for variant in self.variants:
            own = (each.temperature for each in self.controllers.values() if each.model == variant)
            rows += [(variant, temperature, 0) for temperature in sorted({*TEMPERATURES, *own})]
        if self.has_tracker:
            rows += [("tracker", 0, seed) for seed in self.seeds]
        return {dream_label(*row): row for row in rows}

    def episode_seeds(self, use: str, count: int) -> range:
        return counted(derive_seed(self.seed, "occlusion", use), count)

    @property
    def splits(self) -> dict[str, Split]:
        splits = {}
        if self.variants:
            for name, count in self.data:
                band = self.bands.get(name.removeprefix("train_"), self.band)
                policy = "sticky" if name in ("train", "val") else "mix"
                splits[name] = Split(self.episode_seeds(name, count), band, policy)
        if self.has_tracker:
            for seed in self.seeds:
                seeds = self.episode_seeds(f"tracker-{seed}", self.tracker.episodes)
                splits[f"tracker-{seed}"] = Split(seeds, self.band, "sticky")
        return splits

    @property
    def used_seeds(self) -> dict[str, range]:
        """Every episode that training or selection may play."""
        real = self.real_search
        counts = {
            "checks": max(self.search.check_episodes, real.check_episodes),
            "development": self.development_episodes,
            **{f"real-{seed}": real.generations * real.starts for seed in self.seeds},
        }
        used = {use: self.episode_seeds(use, count) for use, count in counts.items()}
        return used | {name: split.seeds for name, split in self.splits.items()}


class EpisodeSet(Record):
    count: int = Field(ge=2, le=MAX_EPISODES)
    first_seed: Seed | None = None
    """None is fresh: it follows from the seal."""
    band: Literal["own", "short", "long"] = "own"
    last: bool = False
    """Whether each search's last mean plays too."""


class OcclusionGate(Record):
    """Criteria that each seed of one controller meets or not, on the fresh episodes."""

    controller: Name
    seeds: int | None = Field(default=None, ge=1)
    """How many must meet every criterion. None is all."""
    least_contact: Share | None = None
    long_margin: Share | None = None
    """How far its share of long moves with a contact may lie below `ideal_memory`'s."""
    return_margin: Share | None = None
    """How far its dreams' return rate may lie from reality's. They must meet the marks too."""


class OcclusionPlan(Record):
    episodes: dict[Name, EpisodeSet] = Field(min_length=1, max_length=16)
    dreams: int = Field(default=64, ge=2, le=10_000)
    draws: int = Field(default=4000, ge=1000, le=200_000)
    seed: Seed = 0
    level: float = Field(default=0.95, gt=0.5, lt=1)
    gate: OcclusionGate

    @model_validator(mode="after")
    def _check(self) -> Self:
        fresh = self.episodes.get(FRESH)
        if fresh is None or fresh.first_seed is not None or fresh.band != "own":
            raise ValueError(
                f"episodes: the gate needs a set '{FRESH}', with no first_seed or band"
            )
        return self


class OcclusionStudy(OcclusionProtocol):
    precision: Precision | None = None
    """Of training V and M. Dreams and episodes are always in float32."""
    audits: dict[Name, OcclusionPlan] = Field(min_length=1, max_length=16)

    @model_validator(mode="after")
    def _check_audits(self) -> Self:
        for name, plan in self.audits.items():
            if plan.gate.controller not in self.with_memory:
                raise ValueError(
                    f"audits.{name}.gate.controller: expected one that has memory "
                    f"({', '.join(self.with_memory) or 'there is none'})"
                )
            if (plan.gate.seeds or 0) > len(self.seeds):
                raise ValueError(f"audits.{name}.gate.seeds: there are only {len(self.seeds)}")
            least = fewest_draws(plan.level, len(self.memory_rows))
            if plan.draws < least:
                raise ValueError(f"audits.{name}: so many controllers need {least:,} draws or more")
        return self

    @property
    def protocol(self) -> OcclusionProtocol:
        return OcclusionProtocol.part_of(self)

    @property
    def user_code(self) -> list[Reference]:
        return []
