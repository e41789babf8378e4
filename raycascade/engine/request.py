"""What a user asks of a cluster. Light enough for --help."""

from collections.abc import Callable
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

from raycascade.errors import RaycascadeError

DEFAULT_PATIENCE_S = 300
# A network's time over a shard, in simulator timeouts: a slow CPU is no reason to give up.
NETWORK_TIMEOUTS = 10
# Ray packs shares of GPUs onto the first, while the others idle. No two of these fit on one.
ONE_PER_GPU = 0.75

_Rule = tuple[str, Callable[[Any], bool]]
_SHARE: _Rule = "a share above 0, up to 1", lambda x: isinstance(x, Real) and 0 < float(x) <= 1
_SECONDS: _Rule = "a positive number of seconds", lambda x: isinstance(x, Real) and float(x) > 0
_RULES: dict[str, _Rule] = {
    "workers": ("a whole number from 1", lambda x: isinstance(x, Integral) and int(x) >= 1),
    "gpus": ("a whole number from 0", lambda x: isinstance(x, Integral) and int(x) >= 0),
    "encoder_gpu": _SHARE,
    "model_gpu": _SHARE,
    "timeout": _SECONDS,
    "patience": _SECONDS,
}


@dataclass(frozen=True)
class Request:
    address: str | None = None
    workers: int | None = None
    """CPUs to use, or else all that are alive at each moment."""
    gpus: int | None = None
    encoder_gpu: float = ONE_PER_GPU
    """The share of a GPU for each encoder actor. One of these leaves room for one model."""
    model_gpu: float = 0.25
    """The share for each predictor actor and training task."""
    timeout: float = 120
    """Seconds that a simulator may take over one shard."""
    patience: float | None = None
    """Seconds to wait for resources. Giving it says that the cluster may yet grow."""

    def __post_init__(self) -> None:
        for name, (expected, is_valid) in _RULES.items():
            value = getattr(self, name)
            if value is not None and not is_valid(value):
                raise RaycascadeError(f"{name} must be {expected}, not {value!r}.")

    @property
    def network_timeout_s(self) -> float:
        return NETWORK_TIMEOUTS * self.timeout

    @property
    def patience_s(self) -> float:
        return self.patience or DEFAULT_PATIENCE_S
