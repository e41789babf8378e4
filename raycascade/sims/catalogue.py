"""The worlds that there are: the built-in ones, and the one for users' simulators."""

from collections.abc import Mapping
from importlib import import_module
from typing import TYPE_CHECKING, Annotated, Any, Union

from pydantic import BeforeValidator

from raycascade.sims.custom.world import Custom
from raycascade.sims.world import Preset, World

# By name, since the worlds import this package.
_FOLDERS = import_module("raycascade.worlds").FOLDERS
_PACKAGES = [import_module(f"raycascade.worlds.{folder}") for folder in _FOLDERS]
_TYPES = [*(world for package in _PACKAGES for world in package.WORLDS), Custom]
WORLDS: dict[str, type[World]] = {world.model_fields["name"].default: world for world in _TYPES}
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
