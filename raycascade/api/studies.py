"""Running a study, and bringing its report up to date."""

import os
from pathlib import Path
from typing import Any, Unpack

from raycascade.api.sessions import Place, Resources, cluster_for, location
from raycascade.encoders.spec import load_weights
from raycascade.errors import RaycascadeError
from raycascade.records import read_json
from raycascade.routing.timings import Latency
from raycascade.sims.requests import continuing
from raycascade.studies.config import Study
from raycascade.studies.files import load_study
from raycascade.studies.stages import LAST_STAGE, is_sealed_by
from raycascade.usercode.source import read_code_anew

Summary = dict[str, Any]


def run_study(
    study: str | os.PathLike[str],
    out: Place,
    *,
    through: str = LAST_STAGE,
    latency: Place | None = None,
    weights: Path | None = None,
    **resources: Unpack[Resources],
) -> Summary | None:
    """Run a preset or a study file up to a stage. Finished stages are not repeated.

    Returns what `report.json` holds, or None for a stage before the seal.
    """
    read_code_anew()
    settings = load_study(os.fspath(study))
    is_sealed, extras = is_sealed_by(settings.kind, through), {}
    if isinstance(settings, Study):
        extras = _cascade_inputs(settings, latency, weights)
    elif latency:
        raise RaycascadeError("An occlusion study times nothing, so it takes no latency.")

    # Only now, so that a mistake is answered before Ray and torch are imported.
    from raycascade.report.publishing import publish
    from raycascade.studies.kinds import RUNS
    from raycascade.studies.pipeline import advance, wants_gpus
    from raycascade.studies.run import Run

    cluster = cluster_for(resources, wants_gpus=wants_gpus(settings))
    with RUNS[settings.kind].held(location(out), create=True) as held:
        if isinstance(settings, Study) and isinstance(held, Run) and held.record.current:
            world = continuing(settings.world, held.served_seal().protocol.world, out)
            settings = settings.model_copy(update={"world": world})
        with cluster:
            advance(settings, held, cluster, through, **extras)
        return publish(held) if is_sealed else None


def _cascade_inputs(study: Study, latency: Place | None, weights: Path | None) -> dict[str, Any]:
    study.world.require_installed()
    given = None
    if latency:
        given = Latency.parse(read_json(location(latency)), latency)
        given.require_all(len(study.pairs), study.networks, latency)
    path = weights and Path(weights)
    loaded = None if study.encode == "none" else load_weights(path, study.encoder)
    return {"weights": loaded, "latency": given}
