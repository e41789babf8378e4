"""Reading study files, and completing the short forms in them."""

import re
import tomllib
from collections.abc import Mapping, Sequence
from contextlib import chdir
from pathlib import Path
from typing import Any

from raycascade.errors import RaycascadeError
from raycascade.models.live.contract import ModelSpec
from raycascade.routing.scoring import MODELS
from raycascade.sims.requests import make_tasks, make_world
from raycascade.sims.tasks import Task
from raycascade.storage.files import read_text
from raycascade.studies.config import Study
from raycascade.studies.occlusion.config import OcclusionStudy

PRESETS = Path(__file__).parent / "presets"
MAX_FILE_BYTES = 1_000_000
_OCCLUSION_KEYS = OcclusionStudy.model_fields.keys() - Study.model_fields.keys()


def study_path(study: str) -> Path:
    """The file of a packaged preset, or else the user's file."""
    presets = {path.stem: path for path in sorted(PRESETS.glob("*.toml"))}
    path = presets.get(study, Path(study))
    if not path.is_file():
        raise RaycascadeError(f"'{study}' is neither a file nor a preset ({', '.join(presets)}).")
    return path


def read_settings_text(path: Path) -> str:
    return read_text(path, MAX_FILE_BYTES)


def _read_toml(path: Path) -> dict[str, Any]:
    text = read_settings_text(path)
    try:
        return tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        raise RaycascadeError(f"{path} is not valid TOML: {error}{_quoted(text, error)}") from None


def _quoted(text: str, error: Exception) -> str:
    """The line at fault, in which what an editor hides, such as a no-break space, is spelt out."""
    found = re.search(r"\(at line (\d+),", str(error))
    lines = text.split("\n")
    return f": {lines[int(found[1]) - 1]!r:.100}" if found else ""


def load_study(study: str) -> Study | OcclusionStudy:
    settings = _read_toml(path := study_path(study))
    if (kind := settings.get("kind", "cascade")) == "occlusion":
        return OcclusionStudy.parse(settings, path)
    if "kind" not in settings and (own := settings.keys() & _OCCLUSION_KEYS):
        raise RaycascadeError(
            f"{path}: the key '{min(own)}' is only for a study with kind = \"occlusion\"."
        )
    if kind != "cascade":
        raise RaycascadeError(f"{path}: a study's kind is cascade or occlusion, not {kind!r:.60}.")
    with chdir(path.parent):  # The files that it names lie beside it.
        if isinstance(world := settings.get("world"), str | dict):
            settings["world"] = _study_world(world, path)
        if "tasks" in settings:
            settings["tasks"] = make_tasks(settings["tasks"], path)
        for model in MODELS:
            if checkpoints := _checkpoints(model, settings.get(model)):
                settings[model] = {"checkpoints": checkpoints}
                settings.setdefault("pairs", list(range(len(checkpoints))))
    return Study.parse(settings, path)


def _study_world(wanted: str | dict[str, Any], path: Path) -> Any:
    settings = dict(wanted) if isinstance(wanted, dict) else {"name": wanted}
    world, given = make_world(str(settings.pop("name", "pusht")), settings, f"{path}: world")
    if given:
        raise RaycascadeError(f"{path}: an audit needs fresh starts, so none may come from a file.")
    return world


def _checkpoints(model: str, wanted: Any) -> list[ModelSpec]:
    """From a SPEC, a list of them, or a table that has either as its `model`."""
    settings = dict(wanted) if isinstance(wanted, Mapping) else {"model": wanted}
    named = settings.pop("model", None)
    specs = named if isinstance(named, list) else [named]
    if not all(isinstance(spec, str) for spec in specs):
        return []
    return [ModelSpec.of(spec, settings | {"label": model}) for spec in specs]


def load_tasks(wanted: Sequence[Any] | str | Path | None) -> tuple[Task, ...]:
    """From tables, loss functions and their SPECs, and TOML files that have `tasks`."""
    tasks: list[Task] = []
    for each in wanted if isinstance(wanted, list | tuple) else [wanted] if wanted else []:
        if isinstance(each, Path) or (isinstance(each, str) and each.lower().endswith(".toml")):
            if not (path := Path(each)).is_file():
                raise RaycascadeError(f"There is no file {path}.")
            if not (listed := _read_toml(path).get("tasks")):
                raise RaycascadeError(f"{path} has no [[tasks]].")
            with chdir(path.parent):
                tasks += make_tasks(listed, path)
        else:
            tasks += make_tasks([each], "Cannot use this task")
    return tuple(tasks)
