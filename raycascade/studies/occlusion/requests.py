"""From what a user asks of `occlusion eval` to checked settings and controllers."""

from collections.abc import Mapping
from typing import Any, Self

from pydantic import Field

from raycascade.errors import RaycascadeError
from raycascade.records import Record, Seed
from raycascade.specs import split_spec
from raycascade.studies.occlusion.config import MAX_EPISODES
from raycascade.studies.occlusion.controllers.contract import Controller
from raycascade.studies.occlusion.controllers.user import UserController
from raycascade.studies.occlusion.seal import OcclusionRun
from raycascade.usercode.reference import Reference
from raycascade.worlds.occlusion.geometry import BAND
from raycascade.worlds.occlusion.world import CheckedBand


class EpisodeRequest(Record):
    episodes: int = Field(ge=2, le=MAX_EPISODES)
    first_seed: Seed
    band: CheckedBand

    @classmethod
    def of(cls, episodes: int, first_seed: int, band: object, run: OcclusionRun | None) -> Self:
        if band is None:
            band = run.served_seal().protocol.band if run else BAND
        wanted = {"episodes": episodes, "first_seed": first_seed, "band": band}
        return cls.parse(wanted, "Cannot play these episodes")


def _labelled(given: Any) -> list[tuple[str | None, Any]]:
    if isinstance(given, Mapping):
        return list(given.items())
    if isinstance(given, list | tuple):
        return [(None, each) for each in given]
    return [(None, given)]


def user_controllers(given: Any) -> dict[str, Controller]:
    controllers: dict[str, Controller] = {}
    for label, each in _labelled(given):
        target, settings = split_spec(each, ["label"]) if isinstance(each, str) else (each, {})
        inline_label = settings.pop("label", None)
        reference = Reference.of(target, settings)
        name = str(label or inline_label or reference.name)
        if name in controllers:
            raise RaycascadeError(f"Two controllers are named '{name}'. Give each a label=NAME.")
        controllers[name] = UserController(reference)
        reference.release()
    return controllers
