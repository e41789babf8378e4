"""pybullet, imported without the line that its C library prints."""

import os

_stderr = os.dup(2)
try:
    with open(os.devnull, "w") as _nowhere:  # noqa: PTH123
        os.dup2(_nowhere.fileno(), 2)
    import pybullet
finally:
    os.dup2(_stderr, 2)
    os.close(_stderr)

__all__ = ["pybullet"]
