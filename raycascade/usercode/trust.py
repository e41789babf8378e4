"""Which code this user has named. A stored file may name any, so only that is run unasked.

The record lies in the user's state folder, where no bank or run that they receive can add to it.
"""

import os
from contextlib import suppress
from pathlib import Path

from raycascade.records import Record, digest
from raycascade.usercode.source import Source


def _marks(reference: Record, source: Source) -> list[Path]:
    """One for the same code wherever it moves, and one for edits to it where it was named."""
    state = os.environ.get("XDG_STATE_HOME") or Path.home() / ".local" / "state"
    folder = Path(state, "raycascade", "named-code")
    place = (str(source.root), source.entry)
    return [folder / digest(reference, source.sha256), folder / digest(reference, place)]


def note_named(reference: Record, source: Source) -> None:
    # Without a home to write to, the work goes on, and later commands ask for --trust-code.
    with suppress(OSError):
        for mark in _marks(reference, source):
            mark.parent.mkdir(parents=True, exist_ok=True)
            mark.touch()


def was_named(reference: Record, source: Source) -> bool:
    return any(mark.is_file() for mark in _marks(reference, source))
