"""Options that several commands share."""

import math
from collections.abc import Callable
from dataclasses import fields
from functools import wraps
from pathlib import Path
from typing import Any

import click

from raycascade.engine.request import DEFAULT_PATIENCE_S, Request
from raycascade.engine.shipping import is_shipped

Command = Callable[..., None]


class _Location(click.ParamType[Any]):
    """A local path or an object store's URI."""

    name = "path|uri"

    def __init__(self, *, written: bool = False, **checks: Any) -> None:
        self._written = written
        self._local = click.Path(path_type=Path, **checks)

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        from raycascade.storage.files import locate

        location = locate(value)
        if not isinstance(location, Path):
            return location
        if is_shipped(location):
            if self._written:
                self.fail(
                    f"{location} is in the job's working folder, which Ray deletes after the job. "
                    "Give an absolute path on the head, or an object store's URI."
                )
            location = location.resolve()  # A job leaves that folder when it joins the cluster.
        return self._local.convert(location, param, ctx)


class _Amount(click.FloatRange):
    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        amount = super().convert(value, param, ctx)
        if math.isnan(amount):
            self.fail(f"{value} is not a number.")
        return amount


FOLDER = _Location(written=True, file_okay=False)
OUTPUT = _Location(written=True)
FOLDER_TO_UPDATE = _Location(written=True, exists=True, file_okay=False)
EXISTING_FOLDER = _Location(exists=True, file_okay=False)
EXISTING_FILE = _Location(exists=True, dir_okay=False)
LOCAL_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)

_SHARE = _Amount(0.01, 1)
_SECONDS = _Amount(min=1)
_CLUSTER_OPTIONS: dict[str, tuple[Any, str, str]] = {
    "workers": (click.IntRange(1, 100_000), "N", "Cores to use.  [default: all]"),
    "gpus": (
        click.IntRange(0, 10_000),
        "N",
        "GPUs to use.  [default: all, but none for your own models]",
    ),
    "encoder_gpu": (_SHARE, "SHARE", "Of a GPU, for each encoder actor."),
    "model_gpu": (_SHARE, "SHARE", "Of a GPU, for each predictor actor and training task."),
    "timeout": (_SECONDS, "SECONDS", "A simulator that takes longer over a shard has hung."),
    "patience": (
        _SECONDS,
        "SECONDS",
        f"To wait for a worker. Give it if the cluster must grow.  [default: {DEFAULT_PATIENCE_S}]",
    ),
    "address": (
        str,
        "RAY_ADDRESS",
        "A running Ray cluster: HOST:PORT or 'auto'.  [default: a private Ray on this machine]",
    ),
}


def flag_for(name: str) -> str:
    return "--" + name.replace("_", "-")


def cluster_options(*names: str, **own_defaults: float) -> Callable[[Command], Command]:
    """The named fields of a Request, or all, which the command gets together as `request`."""
    wanted = names or _CLUSTER_OPTIONS
    defaults = {field.name: field.default for field in fields(Request) if field.name in wanted}
    defaults |= own_defaults

    def decorate(command: Command) -> Command:
        @wraps(command)
        def gathered(**given: Any) -> None:
            request = {name: given.pop(name) for name in defaults}
            command(**given, request=request)

        for name, default in reversed(defaults.items()):
            kind, metavar, text = _CLUSTER_OPTIONS[name]
            click.option(
                flag_for(name),
                type=kind,
                default=default,
                show_default=True,
                metavar=metavar,
                help=text,
            )(gathered)
        return gathered

    return decorate


weights_option = click.option(
    "--weights",
    type=click.Path(dir_okay=False, resolve_path=True, path_type=Path),
    envvar="RAYCASCADE_WEIGHTS",
    help="The encoder's model.safetensors, for a machine that cannot download it.",
)
trust_option = click.option(
    "--trust-code",
    is_flag=True,
    help="Run the simulator, models or losses that a bank or run names, if you did not name them.",
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
tasks_option = click.option(
    "--tasks",
    multiple=True,
    metavar="FILE.toml|SPEC",
    help="A file with [[tasks]], or a loss function.  [default: the world's]",
)
starts_option = click.option(
    "--starts", metavar="CHOICE", help="reset, mid-episode[,steps=N] or FILE.npz."
)
candidates_option = click.option(
    "--candidates",
    metavar="CHOICE",
    help="paper, ring or random, with any ,count=N,length=N,scale=X; or a function's SPEC.",
)
