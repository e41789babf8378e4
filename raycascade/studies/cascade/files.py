"""Completing the short forms in a cascade study's file. This may run the user's code."""

from collections.abc import Mapping
from contextlib import chdir
from pathlib import Path
from typing import Any

from raycascade.errors import RaycascadeError
from raycascade.models.spec import ModelSpec
from raycascade.sims.requests import make_world
from raycascade.sims.task_requests import make_tasks
from raycascade.studies.cascade.config import CascadeStudy
from raycascade.studies.cascade.routing.scoring import MODELS


def read_study(settings: dict[str, Any], path: Path) -> CascadeStudy:
    with chdir(path.parent):  # The files that it names lie beside it.
        if isinstance(settings.get("world"), str | dict):
            settings["world"] = _study_world(settings["world"], path)
        if "tasks" in settings:
            settings["tasks"] = make_tasks(settings["tasks"], path)
        for model in MODELS:
            if checkpoints := _checkpoints(model, settings.get(model)):
                settings[model] = {"checkpoints": checkpoints}
                settings.setdefault("pairs", list(range(len(checkpoints))))
    return CascadeStudy.parse(settings, path)


def _study_world(wanted: str | dict[str, Any], path: Path) -> Any:
    settings = dict(wanted) if isinstance(wanted, dict) else {"name": wanted}
    name = str(settings.pop("name", "pusht"))
    world, given_starts = make_world(name, settings, f"{path}: world")
    if given_starts:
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
