"""Worlds: their simulators and their tasks."""

from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import BeforeValidator

from raycascade.errors import RaycascadeError
from raycascade.sims.bullet.world import Bullet
from raycascade.sims.custom.world import Custom
from raycascade.sims.occlusion.world import Occlusion
from raycascade.sims.pusht.loop import PushTLoop
from raycascade.sims.pusht.world import PushT

WORLDS: dict[str, type[PushT | Bullet | Occlusion | Custom]] = {
    "pusht": PushT,
    "pusht-loop": PushTLoop,
    "bullet": Bullet,
    "occlusion": Occlusion,
    "custom": Custom,
}


def _named_world(value: Any) -> Any:
    """Errors are then those of one world, not of each in turn."""
    if isinstance(value, tuple(WORLDS.values())):
        return value
    name = value.get("name", "pusht") if isinstance(value, Mapping) else None
    if not isinstance(name, str) or name not in WORLDS:
        raise ValueError(f"expected a table whose name is one of {', '.join(WORLDS)}")
    return WORLDS[name].strictly(value)


AnyWorld = Annotated[PushTLoop | PushT | Bullet | Occlusion | Custom, BeforeValidator(_named_world)]


def in_regime(world: AnyWorld, regime: Mapping[str, float], source: str = "regime") -> AnyWorld:
    """The world with some of its regime's settings changed."""
    if unknown := [key for key in regime if key not in world.traits.regime]:
        known = ", ".join(world.traits.regime) or "none"
        raise RaycascadeError(
            f"{source}: '{unknown[0]}' is not a setting of {world.name}'s regime (it has {known})"
        )
    return type(world).parse(world.model_dump() | dict(regime), source)
