"""Other projects' models and environments, under raycascade's contracts."""

from typing import TYPE_CHECKING

from raycascade.lazy import lazy_attributes

if TYPE_CHECKING:
    from raycascade.models.adapters.dino_wm import DinoWM
    from raycascade.models.adapters.stable_worldmodel import StableWorldModel
    from raycascade.sims.custom.gym import Gymnasium

__all__ = ["DinoWM", "Gymnasium", "StableWorldModel"]
__getattr__ = lazy_attributes(
    __name__,
    DinoWM="models.adapters.dino_wm",
    Gymnasium="sims.custom.gym",
    StableWorldModel="models.adapters.stable_worldmodel",
)
