"""Which code produced a result."""

import platform
from functools import cache
from importlib.metadata import version
from pathlib import Path

from raycascade.records import digest, sha256
from raycascade.version import __version__


@cache
def software(*libraries: str) -> dict[str, str]:
    """Versions of Python, raycascade and the named libraries in this process."""
    package = Path(__file__).parent
    source = digest([sha256(path.read_bytes()) for path in sorted(package.rglob("*.py"))])
    return {
        "platform": f"{platform.system()}-{platform.machine()}",
        "python": platform.python_version(),
        "raycascade": __version__,
        "raycascade_source": source,
        **{name: version(name) for name in ("numpy", "numba", *libraries)},
    }
