"""The kinds of study. Light enough for --help."""

from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

from raycascade.errors import RaycascadeError

if TYPE_CHECKING:
    from raycascade.runs.kind import Kind
    from raycascade.storage.files import Location

KINDS = ("cascade", "occlusion")
"""Each is a package beside this file. A study that names no kind is of the first."""


def stages_by_kind() -> dict[str, tuple[str, ...]]:
    return {name: import_module(f"{__package__}.{name}").STAGES for name in KINDS}


def presets() -> dict[str, Path]:
    folders = (Path(__file__).parent / name / "presets" for name in KINDS)
    return dict(sorted((path.stem, path) for each in folders for path in each.glob("*.toml")))


def kind_named(name: object, source: object) -> "Kind":
    if name not in KINDS:
        raise RaycascadeError(
            f"{source}: a study's kind is {' or '.join(KINDS)}, not {name!r:.60}."
        )
    return import_module(f"{__package__}.{name}.kind").KIND


def kind_of(folder: "Location") -> "Kind":
    """Of the run in a folder."""
    from raycascade.runs.history import read_record

    return kind_named(read_record(folder).kind, folder)
