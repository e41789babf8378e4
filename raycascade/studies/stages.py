"""Each kind's stages in order, with the property that makes each. Light enough for --help."""

from dataclasses import dataclass

from raycascade.errors import RaycascadeError

LAST_STAGE = "bootstrap"
DEVELOPMENT_STAGES = {
    "cascade": {
        "banks": "banks",
        "pca": "pca",
        "predictors": "predictors",
        "calibrators": "calibrators",
        "routers": "routers",
        "latency": "latency",
        "thresholds": "thresholds",
        "seal": "seals",
    },
    "occlusion": {
        "data": "data",
        "autoencoder": "autoencoder",
        "models": "models",
        "controllers": "controllers",
        "memoryless": "memoryless",
        "seal": "seals",
    },
}
AUDIT_STAGES = {
    "cascade": {
        "audit-banks": "banks",
        "scores": "scores",
        "ledger": "ledger",
        LAST_STAGE: "result",
        "served": "served",
    },
    "occlusion": {"episodes": "episodes", "dreams": "dreams", LAST_STAGE: "result"},
}
STAGES = {kind: [*DEVELOPMENT_STAGES[kind], *AUDIT_STAGES[kind]] for kind in AUDIT_STAGES}


@dataclass(frozen=True)
class PlannedStage:
    name: str
    work: str
    states: int = 0
    frames: int = 0
    """Passed through the encoder."""
    bytes: int = 0


def is_sealed_by(kind: str, stage: str) -> bool:
    if stage not in (stages := STAGES[kind]):
        raise RaycascadeError(f"This study's stages are {', '.join(stages)}; not '{stage}'.")
    return stages.index(stage) >= stages.index("seal")
