"""Reading the small files in which users keep their settings."""

import re
import tomllib
from pathlib import Path
from typing import Any

from raycascade.errors import RaycascadeError
from raycascade.storage.files import read_text

MAX_SETTINGS_BYTES = 1_000_000


def read_settings_text(path: Path) -> str:
    return read_text(path, MAX_SETTINGS_BYTES)


def read_toml(path: Path) -> dict[str, Any]:
    text = read_settings_text(path)
    try:
        return tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        raise RaycascadeError(f"{path} is not valid TOML: {error}{_quoted(text, error)}") from None


def _quoted(text: str, error: Exception) -> str:
    """The line at fault, in which what an editor hides, such as a no-break space, is spelt out."""
    found = re.search(r"\(at line (\d+),", str(error))
    if not found:
        return ""
    line = text.split("\n")[int(found[1]) - 1]
    return f": {line!r:.100}"
