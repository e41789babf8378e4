"""The stages that every kind of study has. Light enough for --help."""

from collections.abc import Sequence

from raycascade.errors import RaycascadeError

SEAL_STAGE, RESULT_STAGE = "seal", "bootstrap"


def is_sealed_by(stages: Sequence[str], stage: str) -> bool:
    if stage not in stages:
        raise RaycascadeError(f"This study's stages are {', '.join(stages)}; not '{stage}'.")
    return stages.index(stage) >= stages.index(SEAL_STAGE)
