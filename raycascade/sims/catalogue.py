"""The worlds that there are. Nothing else outside a world's folder names it."""

from collections.abc import Mapping
from importlib import import_module
from typing import TYPE_CHECKING, Annotated, Any, Union

from pydantic import BeforeValidator

from raycascade.sims.world import Preset, World

FOLDERS = ("pusht", "bullet", "occlusion", "custom")
"""Each is a package beside this file, which has `WORLDS` and `PRESETS`."""

_PACKAGES = [import_module(f"{__package__}.{folder}") for folder in FOLDERS]
WORLDS: dict[str, type[World]] = {
    world.model_fields["name"].default: world for package in _PACKAGES for world in package.WORLDS
}
PRESETS: dict[str, Preset] = {
    name: preset for package in _PACKAGES for name, preset in package.PRESETS.items()
}


def _named_world(value: Any) -> Any:
    """Errors are then those of one world, not of each in turn."""
    if isinstance(value, World):
        return value
    name = value.get("name") if isinstance(value, Mapping) else None
    if not isinstance(name, str) or name not in WORLDS:
        raise ValueError(f"expected a table whose name is one of {', '.join(WORLDS)}")
    return WORLDS[name].strictly(value)


if TYPE_CHECKING:
    AnyWorld = World
else:
    # A world is stored as the first of these that it is one of, so subclasses come first.
    _SPECIFIC_FIRST = sorted(WORLDS.values(), key=lambda world: -len(world.__mro__))
    AnyWorld = Annotated[Union[*_SPECIFIC_FIRST], BeforeValidator(_named_world)]


def presets_with(convention: str) -> list[str]:
    """Those whose actions follow this convention."""
    worlds = {name: _named_world(preset.settings) for name, preset in PRESETS.items()}
    return [name for name, world in worlds.items() if world.traits.actions.convention == convention]
