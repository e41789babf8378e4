"""The one-line form of a table of settings: `NAME,key=value,key=value`."""

import ast
import json
import re
from collections.abc import Container
from contextlib import suppress
from itertools import pairwise
from typing import Any

from raycascade.errors import RaycascadeError


def split_spec(text: str, verbatim: Container[str] = ()) -> tuple[str, dict[str, Any]]:
    """The name, and the settings. A value is JSON, a Python literal, or else plain text."""
    # A comma within quotes belongs to its value.
    tokens = re.finditer(r""""[^"]*"|'[^']*'|,(?=\s*\w+\s*=)""", text)
    commas = [token.start() for token in tokens if token[0] == ","]
    cuts = [-1, *commas, len(text)]
    name, *parts = (text[start + 1 : stop].strip() for start, stop in pairwise(cuts))
    settings = {}
    for part in parts:
        key, _, value = (piece.strip() for piece in part.partition("="))
        if key in settings:
            raise RaycascadeError(f"'{key}' is given twice in {text}.")
        settings[key] = value if key in verbatim else _value(value)
    return name, settings


def _value(text: str) -> Any:
    with suppress(ValueError, RecursionError):
        return json.loads(text)
    # Python reads 2024_01 as a number, but it is more likely a folder's name.
    if not re.fullmatch(r"\d\w*", text):
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            return json.loads(json.dumps(ast.literal_eval(text)))
    return text
