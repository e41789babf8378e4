"""A study from its first bank to its verdict."""

from raycascade.engine.cluster import Cluster
from raycascade.models.encoder_spec import Weights
from raycascade.progress import say
from raycascade.routing.timings import Latency
from raycascade.studies.audit import Audit
from raycascade.studies.config import Study
from raycascade.studies.development import Development
from raycascade.studies.live import LiveDevelopment
from raycascade.studies.run import Run
from raycascade.studies.serving import why_not_served
from raycascade.studies.stages import AUDIT_STAGES, DEVELOPMENT_STAGES, SEALED_STAGES


def keep_device(run: Run, cluster: Cluster) -> None:
    """A run whose GPUs were lost must not resume on CPUs, and other bits, unasked."""

    def check() -> None:
        cluster.require_device([run.record.device] if run.record.device else [], run.folder)
        run.update(device=cluster.device)

    cluster.once_connected = check


def run_study(
    study: Study,
    run: Run,
    cluster: Cluster,
    weights: Weights | None,
    latency: Latency | None = None,
    through: str = "bootstrap",
) -> None:
    """Bring a run up to the stage `through`, doing only what it has not done before."""
    keep_device(run, cluster)
    kind = LiveDevelopment if study.predictor == "live" else Development
    development = kind(study, run, cluster, weights, latency)
    getattr(development, DEVELOPMENT_STAGES.get(through, "seals"))
    if through in SEALED_STAGES:
        for seal in development.seals:
            say(f"Seal '{seal.audit}': {run.folder / seal.file}")
    if through in AUDIT_STAGES:
        if through == "bootstrap" and study.time_whole and not why_not_served(study):
            through = "served"
        for seal in development.seals:
            audit = Audit(run, seal, cluster, weights.path if weights else None)
            getattr(audit, AUDIT_STAGES[through])
