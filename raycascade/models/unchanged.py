"""Whether a simulator still gives what a bank holds. A user's may have changed unseen."""

import numpy as np

from raycascade.arrays import Arrays, BoolArray, FloatArray, IntArray
from raycascade.errors import RaycascadeError

CHECKSUMS = "outcome_checksums"
# Another platform may round differently. A changed simulator does more than that.
ROUNDING = 1e-6


def checksums(outcomes: FloatArray) -> FloatArray:
    """(..., 2): a weighted sum and a length. They show a change, and keep outcomes from models."""
    weights = np.cos(np.arange(outcomes.shape[-1]))
    return np.stack([outcomes @ weights, np.linalg.norm(outcomes, axis=-1)], axis=-1)


def require_same_states(what: str, states: FloatArray, rows: Arrays, column: str) -> None:
    stored = rows[column]
    is_same = np.zeros(len(stored), bool)
    if states.shape == stored.shape:
        is_same = np.all(np.isclose(states, stored, ROUNDING), axis=1)
    _require_all(what, is_same, rows["seed"])


def require_same_outcomes(outcomes: FloatArray, rows: Arrays) -> None:
    stored = rows[CHECKSUMS]
    lengths = stored[..., 1:]
    is_close = abs(checksums(outcomes) - stored) <= ROUNDING * lengths
    _require_all("outcomes", np.all(is_close, axis=(1, 2)), rows["seed"])


def _require_all(what: str, is_same: BoolArray, seeds: IntArray) -> None:
    if not is_same.all():
        raise RaycascadeError(
            f"The simulator no longer gives this bank's {what}, first for seed "
            f"{seeds[is_same.argmin()]}, so its frames would not belong to the "
            "bank. Restore the simulator and the files that it reads, or build a new bank."
        )
