"""`raycascade occlusion eval`, from Python."""

from collections.abc import Mapping, Sequence
from typing import Any, Unpack

from pydantic import Field

from raycascade.api.sessions import Place, Resources, cluster_for, location
from raycascade.errors import RaycascadeError
from raycascade.records import Record, Seed
from raycascade.seeds import counted
from raycascade.sims.occlusion.geometry import BAND
from raycascade.sims.occlusion.world import CheckedBand
from raycascade.specs import split_spec
from raycascade.studies.occlusion import evaluating as evaluation
from raycascade.studies.occlusion.config import MAX_EPISODES
from raycascade.studies.occlusion.controllers.contract import Controller
from raycascade.studies.occlusion.controllers.user import UserController
from raycascade.studies.occlusion.seal import OcclusionRun
from raycascade.usercode.reference import Reference
from raycascade.usercode.source import read_code_anew


class _Request(Record):
    episodes: int = Field(ge=2, le=MAX_EPISODES)
    first_seed: Seed
    band: CheckedBand


def _labelled(given: Any) -> list[tuple[str | None, Any]]:
    if isinstance(given, Mapping):
        return list(given.items())
    if isinstance(given, list | tuple):
        return [(None, each) for each in given]
    return [(None, given)]


def _user_controllers(given: Any) -> dict[str, Controller]:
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


def evaluate_controllers(
    controllers: Any = (),
    *,
    run: Place | None = None,
    episodes: int = 150,
    first_seed: int = 5000,
    band: Sequence[float] | None = None,
    **resources: Unpack[Resources],
) -> dict[str, Any]:
    """Play the references, a run's controllers and your own on the same paddle episodes.

    `controllers` is a SPEC, a class, an object or a function; or a list or a labelled dict of them.
    `band` is the run's unless it is given.
    """
    read_code_anew()
    opened = None if run is None else OcclusionRun(location(run))
    usual = opened.served_seal().protocol.band if opened else BAND
    wanted = {
        "episodes": episodes,
        "first_seed": first_seed,
        "band": usual if band is None else band,
    }
    request = _Request.parse(wanted, "Cannot play these episodes")
    own = _user_controllers(controllers)
    seeds = counted(request.first_seed, request.episodes)
    if opened is None:
        return evaluation.evaluate_controllers(own, request.band, seeds, None)
    with cluster_for(resources, wants_gpus=False) as cluster:
        return evaluation.evaluate_controllers(own, request.band, seeds, (opened, cluster))
