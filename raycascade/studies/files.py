"""Finding and reading a study's file."""

from pathlib import Path
from typing import Any

from raycascade.errors import RaycascadeError
from raycascade.storage.settings import read_toml
from raycascade.studies.catalogue import KINDS, kind_named, presets


def study_path(study: str) -> Path:
    """The file of a packaged preset, or else the user's file."""
    path = presets().get(study, Path(study))
    if not path.is_file():
        raise RaycascadeError(f"'{study}' is neither a file nor a preset ({', '.join(presets())}).")
    return path


def load_study(study: str) -> Any:
    """Its settings, whose `kind` says what they are."""
    path = study_path(study)
    settings = read_toml(path)
    kind = kind_named(settings.get("kind", KINDS[0]), path)
    if "kind" not in settings:
        for key in sorted(settings.keys() - kind.study_type.model_fields.keys()):
            _refuse_if_of_another_kind(key, path)
    return kind.read(settings, path)


def _refuse_if_of_another_kind(key: str, path: Path) -> None:
    for name in KINDS:
        if key in kind_named(name, path).study_type.model_fields:
            raise RaycascadeError(
                f"{path}: the key '{key}' is only for a study with kind = \"{name}\"."
            )
