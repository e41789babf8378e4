"""A rollout engine on Ray that measures world models by the decisions they make."""

from typing import TYPE_CHECKING, Any

from raycascade.errors import RaycascadeError

if TYPE_CHECKING:
    from raycascade.stats.comparison import compare

__version__ = "0.1.0"
__all__ = ["RaycascadeError", "compare"]


def __getattr__(name: str) -> Any:
    # Imported on first use, so that the command line starts at once.
    if name == "compare":
        from raycascade.stats.comparison import compare

        return compare
    raise AttributeError(f"module 'raycascade' has no attribute {name!r}")
