"""Sending this package to a cluster, so that every node runs the same code."""

import os
import sys
from pathlib import Path
from typing import Any


def code_to_ship() -> dict[str, Any]:
    """The part of a Ray runtime environment that carries raycascade.

    The kernels that numba has compiled here go too. A node uses those that suit its processor.
    """
    return {"py_modules": [str(Path(__file__).parent.parent)], "excludes": ["*.pyc"]}


def is_shipped(path: Path) -> bool:
    """Whether Ray unpacked this for a job, and will delete it afterwards."""
    return "runtime_resources" in path.resolve().parts


def prefer_this_python() -> None:
    """A job's `python` is then Ray's own, even if Ray's environment was never activated."""
    os.environ["PATH"] = os.pathsep.join([str(Path(sys.executable).parent), *os.get_exec_path()])
