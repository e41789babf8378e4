"""A cascade study's settings: a protocol, and the audits that it must face."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from raycascade.devices.hardware import Precision
from raycascade.encoders.spec import DINOV2
from raycascade.records import Name, Record, Seed, unless_set
from raycascade.sims.world import in_regime
from raycascade.stats.bootstrap import fewest_draws
from raycascade.studies.cascade.forms import States
from raycascade.studies.cascade.gates import Gate
from raycascade.studies.cascade.protocol import CascadeProtocol, Regime
from raycascade.worlds.pusht.loop import PushTLoop


class AuditPlan(Record):
    banks: dict[Name, States] = Field(min_length=1, max_length=64)
    """Name and size of each fresh bank. Banks are resampled apart and weighted equally."""
    regimes: dict[Name, Regime] = Field(default_factory=dict)
    """For those banks that are not in the world's own."""
    draws: int = Field(default=20_000, ge=1000, le=200_000)
    seed: Seed = 0
    level: float = Field(default=0.95, gt=0.5, lt=1)
    random_policies: int = Field(default=5000, ge=1, le=1_000_000)
    gate: Gate = Gate()
    episodes: Annotated[int, Field(ge=0, le=10_000)] = unless_set(0)
    """Closed loops, from the first states and goals of the first bank by name."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if unknown := set(self.regimes) - set(self.banks):
            raise ValueError(f"regimes: there is no bank named '{min(unknown)}'")
        first_bank = min(self.banks)
        if self.episodes == 1 or self.episodes > self.banks[first_bank]:
            raise ValueError("episodes: give two or more, and no more than the bank has states")
        least = fewest_draws(self.level, len(self.gate.upper_bound))
        if self.draws < least:
            raise ValueError(f"this level and gate need {least:,} draws or more")
        return self


class CascadeStudy(CascadeProtocol):
    kind: Literal["cascade"] = "cascade"
    encoder: str = DINOV2
    precision: Precision | None = None
    time_whole: bool = False
    """Whether each audit ends by timing the served policies. That is no part of its seal."""
    audits: dict[Name, AuditPlan] = Field(min_length=1, max_length=16)

    @model_validator(mode="after")
    def _check_audits(self) -> Self:
        for name, plan in self.audits.items():
            for bank, regime in plan.regimes.items():
                in_regime(self.world, regime, f"audits.{name}.regimes.{bank}")
            if plan.episodes and (self.tasks or not isinstance(self.world, PushTLoop)):
                raise ValueError(f"audits.{name}.episodes: these need pusht-loop's own task")
            rival_lists = [setting for _, setting in plan.gate if isinstance(setting, tuple)]
            if self.has_user_models and any("image_control" in rivals for rivals in rival_lists):
                raise ValueError(f"audits.{name}.gate: your own models have no image_control")
        return self

    @property
    def protocol(self) -> CascadeProtocol:
        return CascadeProtocol.part_of(self)
