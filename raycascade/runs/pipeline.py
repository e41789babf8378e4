"""A study of any kind, from its first data to its verdict."""

from collections.abc import Sequence
from typing import Any

from raycascade.engine.cluster import Cluster
from raycascade.progress import say
from raycascade.records import Record
from raycascade.runs.history import AuditEvent, Run
from raycascade.runs.kind import Inputs, Kind
from raycascade.runs.seal import Seal
from raycascade.runs.stages import RESULT_STAGE, SEAL_STAGE, is_sealed_by


def advance(
    kind: Kind,
    study: Record,
    run: Run[Any],
    cluster: Cluster,
    through: str,
    inputs: Inputs,
    loaded: Any,
) -> None:
    """Bring a run up to the stage `through`, doing only what it has not done before."""
    keep_device(run, cluster)
    development = kind.develop(study, run, cluster, loaded)
    if not is_sealed_by(kind.stages, through):
        development[through]()
        return
    seals = development[SEAL_STAGE]()
    for seal in seals:
        say(f"Seal '{seal.audit}': {run.folder / seal.file}")
    if through == SEAL_STAGE:
        return
    stage = kind.last_stage(study) if through == RESULT_STAGE else through
    for seal in seals:
        kind.audit(run, seal, cluster, inputs)[stage]()


def audit_sealed(
    kind: Kind, run: Run[Any], seals: Sequence[Seal], cluster: Cluster, inputs: Inputs
) -> list[AuditEvent]:
    """Audit seals without their study."""
    keep_device(run, cluster)
    for seal in seals:
        kind.check_before_audit(run, seal, cluster, inputs)
    return [kind.audit(run, seal, cluster, inputs)[RESULT_STAGE]() for seal in seals]


def keep_device(run: Run[Any], cluster: Cluster) -> None:
    """A run whose GPUs were lost must not resume on CPUs, and other bits, unasked."""

    def check() -> None:
        cluster.require_device([run.record.device] if run.record.device else [], run.folder)
        cluster.require_usable_gpu()  # Before the run records anything that follows from it.
        run.update(device=cluster.device)

    cluster.on_connect = check
