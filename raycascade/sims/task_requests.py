"""From the tasks that users name to their records. This may run their code."""

from collections.abc import Mapping, Sequence
from contextlib import chdir
from pathlib import Path
from typing import Any

from raycascade.errors import RaycascadeError
from raycascade.sims.tasks import MAX_TASKS, Task
from raycascade.storage.settings import read_toml
from raycascade.usercode.reference import Reference


def load_tasks(wanted: Sequence[Any] | str | Path | None) -> tuple[Task, ...]:
    """From tables, loss functions and their SPECs, and TOML files that have `tasks`."""
    if not isinstance(wanted, list | tuple):
        wanted = [wanted] if wanted else []
    tasks: list[Task] = []
    for each in wanted:
        if isinstance(each, Path) or (isinstance(each, str) and each.lower().endswith(".toml")):
            tasks += _read_tasks(Path(each))
        else:
            tasks += make_tasks([each], "Cannot use this task")
    return tuple(tasks)


def _read_tasks(path: Path) -> tuple[Task, ...]:
    if not path.is_file():
        raise RaycascadeError(f"There is no file {path}.")
    listed = read_toml(path).get("tasks")
    if not listed:
        raise RaycascadeError(f"{path} has no [[tasks]].")
    with chdir(path.parent):
        return make_tasks(listed, path)


def make_tasks(wanted: Sequence[Any], source: object) -> tuple[Task, ...]:
    """Each is a table, or a loss function by itself or by its SPEC."""
    if not isinstance(wanted, list | tuple) or len(wanted) > MAX_TASKS:
        raise RaycascadeError(f"{source}: expected a list of at most {MAX_TASKS:,} tasks.")
    tasks = []
    for place, each in enumerate(wanted):
        table = dict(each) if isinstance(each, Mapping) else {"loss": each}
        if "loss" in table:
            if not (isinstance(table["loss"], str) or callable(table["loss"])):
                raise RaycascadeError(f"{source}: tasks.{place} is neither a table nor a function.")
            extras = {key: table.pop(key) for key in ("arguments", "code") if key in table}
            loss = Reference.of(table["loss"], extras)
            table["loss"] = loss
            table.setdefault("name", loss.name.lower().strip("_<>").replace(".", "-")[:40])
        tasks.append(Task.parse(table, f"{source}: tasks.{place}"))
    return tuple(tasks)
