"""Running a study, and bringing its report up to date."""

import os
from pathlib import Path
from typing import Any, Unpack

from raycascade.api.sessions import Place, Resources, cluster_for, location
from raycascade.runs.kind import Inputs
from raycascade.runs.stages import RESULT_STAGE, is_sealed_by
from raycascade.studies.catalogue import kind_named
from raycascade.studies.files import load_study
from raycascade.usercode.source import read_code_anew

Summary = dict[str, Any]


def run_study(
    study: str | os.PathLike[str],
    out: Place,
    *,
    through: str = RESULT_STAGE,
    latency: Place | None = None,
    weights: Path | None = None,
    **resources: Unpack[Resources],
) -> Summary | None:
    """Run a preset or a study file up to a stage. Finished stages are not repeated.

    Returns what `report.json` holds, or None for a stage before the seal.
    """
    read_code_anew()
    settings = load_study(os.fspath(study))
    kind = kind_named(settings.kind, study)
    is_sealed = is_sealed_by(kind.stages, through)
    inputs = Inputs(Path(weights) if weights else None, location(latency) if latency else None)
    loaded = kind.load_inputs(settings, inputs)

    # Only now, so that a mistake is answered before Ray is imported.
    from raycascade.runs.pipeline import advance
    from raycascade.runs.publishing import publish

    cluster = cluster_for(resources, wants_gpus=kind.wants_gpus(settings))
    with kind.run_type.held(location(out), create=True) as run:
        with cluster:
            advance(kind, settings, run, cluster, through, inputs, loaded)
        return publish(kind, run) if is_sealed else None
