"""`raycascade occlusion eval`, from Python."""

from collections.abc import Sequence
from typing import Any, Unpack

from raycascade.api.sessions import Place, Resources, cluster_for, location
from raycascade.seeds import counted
from raycascade.studies.occlusion import evaluating as evaluation
from raycascade.studies.occlusion.requests import EpisodeRequest, user_controllers
from raycascade.studies.occlusion.seal import OcclusionRun
from raycascade.usercode.source import read_code_anew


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
    request = EpisodeRequest.of(episodes, first_seed, band, opened)
    own = user_controllers(controllers)
    seeds = counted(request.first_seed, request.episodes)
    if opened is None:
        return evaluation.evaluate_controllers(own, request.band, seeds, None)
    with cluster_for(resources, wants_gpus=False) as cluster:
        return evaluation.evaluate_controllers(own, request.band, seeds, (opened, cluster))
