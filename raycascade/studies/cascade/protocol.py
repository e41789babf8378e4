"""How a cascade is developed. The defaults are the paper's for the world, where it gives them."""

from dataclasses import dataclass
from typing import Annotated, Any, Literal, Self

from pydantic import Field, ValidationInfo, field_validator, model_validator

from raycascade.banks.manifest import Encode, frames_per_state
from raycascade.errors import RaycascadeError
from raycascade.models.spec import ModelSpec
from raycascade.records import Record, Seed, unless_set
from raycascade.sims.catalogue import AnyWorld
from raycascade.sims.contract import Tasks
from raycascade.sims.tasks import Task, tasks_for
from raycascade.sims.world import in_regime
from raycascade.studies.cascade.forms import (
    DevelopmentSizes,
    OtherModel,
    UserModel,
    papers_predictor,
    settled,
)
from raycascade.studies.cascade.predictors.recipes import (
    FullRecipe,
    FullTransformerRecipe,
    MediumRecipe,
    PoseRecipe,
    RouterRecipe,
    TransformerRecipe,
)
from raycascade.studies.cascade.routing.routers import ABLATIONS, NETWORKS
from raycascade.studies.cascade.routing.scoring import MODELS
from raycascade.studies.cascade.routing.timings import TimingRecipe
from raycascade.usercode.reference import Reference
from raycascade.worlds.pusht.loop import PushTLoop
from raycascade.worlds.pusht.world import PushT

MAX_ROUTER_STATES = 200_000

Price = Annotated[float, Field(ge=0)]
Regime = dict[str, int | float]
"""Changes to the settings that a world's traits name as its regime."""


@dataclass(frozen=True)
class DevelopmentBank:
    name: str
    world: AnyWorld
    states: int
    encode: Encode


class CascadeProtocol(Record):
    """How the models, routers and thresholds are made. It is copied into every seal."""

    world: AnyWorld = PushT()
    seed: Seed = 0
    """Decides the development banks' states."""
    pairs: tuple[Seed, ...] = Field(default=(92002, 2026, 314159), min_length=1, max_length=32)
    """The training seed of each Medium and Full pair."""
    price: Price = 0.002
    sweep_prices: tuple[Price, ...] = Field(
        default=(0.0, 0.002, 0.005, 0.01, 0.025, 0.05), max_length=32
    )
    banks: DevelopmentSizes = Field(default=None, validate_default=True)
    regimes: tuple[Regime, ...] = Field(default=(), max_length=16)
    """There is a router bank and a validation bank in each of these, or else in the world's own."""
    latent_size: int = Field(default=64, ge=1, le=1024)
    medium: MediumRecipe | TransformerRecipe | OtherModel = Field(
        default=None, validate_default=True
    )
    full: FullRecipe | FullTransformerRecipe | OtherModel = Field(
        default=None, validate_default=True
    )
    ridge_alpha: float = Field(default=None, gt=0, validate_default=True)
    router: RouterRecipe = RouterRecipe()
    timing: TimingRecipe = TimingRecipe()
    tasks: tuple[Task, ...] = unless_set(())
    """In place of the world's own."""
    router_input: Literal["paper", "general"] | None = unless_set(None)
    """The default is the paper's, wherever the study is like the paper's."""
    features: bool = unless_set(False)
    """Whether the banks of users' models have the encoder's features."""
    escalation_limit: Annotated[float, Field(ge=0, le=1)] = unless_set(1.0)
    """The share of validation queries that a threshold may escalate, which bounds the latency."""

    @field_validator("banks", "medium", "full", "ridge_alpha", mode="before")
    @classmethod
    def _for_the_world(cls, value: Any, info: ValidationInfo) -> Any:
        setting = str(info.field_name)
        if "world" not in info.data:  # Without a valid world, only that error is worth reporting.
            return settled(setting, None, papers_predictor(PushT()))
        return settled(setting, value, papers_predictor(info.data["world"]))

    @model_validator(mode="after")
    def _check(self) -> Self:
        limits = {"router": MAX_ROUTER_STATES, "validation": MAX_ROUTER_STATES}
        if self.has_transformers:
            limits |= {"calibration": 5000, "validation": 20_000}  # About 3 GB and 1 GB.
        for place, regime in enumerate(self.regimes):
            in_regime(self.world, regime, f"regimes.{place}")
        for use, limit in limits.items():
            if sum(bank.states for bank in self.development_banks.get(use, ())) > limit:
                raise ValueError(f"this study may have at most {limit:,} {use} states in all")
        if len(set(self.pairs)) < len(self.pairs):
            raise ValueError("pairs: a seed is given twice")
        frames = self.banks.training * frames_per_state(self.world, self._training_encode)
        if not self.has_user_models and frames <= self.latent_size:
            raise ValueError(
                f"banks.training gives {frames} frames, too few for a latent_size of "
                f"{self.latent_size}"
            )
        return self

    @model_validator(mode="after")
    def _check_own_parts(self) -> Self:
        tasks_for(self.world, self.tasks)
        counts = {len(self.user_models(model)) for model in MODELS}
        if counts not in ({0}, {len(self.pairs)}):
            raise ValueError(
                "medium and full must both be recipes, or both name one model for each of the pairs"
            )
        if self.router_input == "paper" and (self.has_user_models or self.world.goals):
            raise ValueError("router_input: your own models and goals need the general one")
        world = self.world
        aims_at_block = isinstance(world, PushT) and world.offsets[0] == (0, 0)
        is_papers = aims_at_block and not (world.candidates or world.goals)
        if self.has(PoseRecipe) and not (is_papers or isinstance(world, PushTLoop)):
            raise ValueError(
                "a pose model needs pusht-loop, or PushT with the paper's first candidate"
            )
        if self.encode != "none" and not self.world.traits.renders:
            raise ValueError("this simulator has no render(), so there is nothing to encode")
        return self

    def has(self, *kinds: type) -> bool:
        """Whether Medium or Full has such a recipe."""
        return any(isinstance(getattr(self, model), kinds) for model in MODELS)

    def pair_index(self, seed: int | None) -> int:
        if seed is not None and seed not in self.pairs:
            raise RaycascadeError(f"The checkpoint pairs are {list(self.pairs)}, not {seed}.")
        return 0 if seed is None else self.pairs.index(seed)

    @property
    def reads(self) -> set[str]:
        """The views that its predictors take, besides latents."""
        recipes = [getattr(self, model) for model in MODELS]
        reads = {recipe.reads for recipe in recipes if isinstance(recipe, PoseRecipe)}
        if self.has_transformers:
            reads.add("features")
        return reads

    @property
    def _training_encode(self) -> Encode:
        return "all" if self.has(MediumRecipe, TransformerRecipe) else "current"

    def user_models(self, model: str) -> tuple[ModelSpec, ...]:
        """The user's checkpoints of Medium or Full, if it is not trained here."""
        recipe = getattr(self, model)
        return recipe.checkpoints if isinstance(recipe, UserModel) else ()

    @property
    def has_user_models(self) -> bool:
        return isinstance(self.medium, UserModel)

    @property
    def has_transformers(self) -> bool:
        return self.has(TransformerRecipe)

    @property
    def encode(self) -> Encode:
        """Of the banks that models are only asked about."""
        return "none" if self.has_user_models and not self.features else "current"

    @property
    def task_set(self) -> Tasks:
        return tasks_for(self.world, self.tasks)

    @property
    def has_general_input(self) -> bool:
        if self.router_input:
            return self.router_input == "general"
        world = self.world
        return self.has_user_models or bool(world.goals or world.candidates or self.tasks)

    @property
    def networks(self) -> tuple[str, ...]:
        absent: set[str] = set()
        if not self.world.traits.regime:
            absent.update(ABLATIONS)  # These would repeat the task-only router and the router.
        if self.has_user_models:
            absent.add("image_control")
        if self.has_general_input:
            # It has an output for each candidate, and the general input does not tell them apart.
            absent.add("rescored_medium")
        return tuple(kind for kind in NETWORKS if kind not in absent)

    @property
    def user_code(self) -> list[Reference]:
        models = [spec.reference for model in MODELS for spec in self.user_models(model)]
        losses = [task.loss for task in self.tasks if task.loss]
        return [*self.world.user_code, *models, *losses]

    @property
    def development_banks(self) -> dict[str, list[DevelopmentBank]]:
        """The banks of each use. Only the loss of the paper's predictors needs future frames."""
        needs_futures = self._training_encode == "all"
        # None for a use that has no bank in this study.
        encodes: dict[str, Encode | None] = {
            "training": None if self.has_user_models else self._training_encode,
            "selection": "all" if needs_futures else None,
            "calibration": "current" if needs_futures else None,
            "physics": "none" if self.has(PoseRecipe) else None,
        }
        banks = {}
        for use, states in self.banks:
            encode = encodes.get(use, self.encode)
            if encode is None:
                continue
            worlds = {use: self.world}
            if self.regimes and use in ("router", "validation"):
                numbered = enumerate(self.regimes, 1)
                worlds = {f"{use}-{n}": in_regime(self.world, regime) for n, regime in numbered}
            banks[use] = [
                DevelopmentBank(name, world, states, encode) for name, world in worlds.items()
            ]
        return banks

    @property
    def prices(self) -> list[float]:
        """Every price that has its own thresholds, in the order in which they are stored."""
        return sorted({self.price, *self.sweep_prices})
