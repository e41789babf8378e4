"""A rollout engine on Ray that measures world models by the decisions they make."""

__version__ = "0.1.0"
