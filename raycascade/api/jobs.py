"""What to send to a cluster, and where its results go."""

import os
import re
import secrets
import shlex
import shutil
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any, Self

import yaml
from pydantic import Field, model_validator

from raycascade.errors import RaycascadeError
from raycascade.records import Record
from raycascade.storage.files import JOB_MARKER, is_vacant, write_atomically
from raycascade.storage.settings import read_settings_text
from raycascade.studies.catalogue import kind_named
from raycascade.studies.files import load_study, study_path
from raycascade.usercode.reference import Reference

LAUNCHER = ["python", "-m", "raycascade"]
MAX_SPEC_VALUES = 10_000
HEAD_FOLDER = "~/raycascade-runs"
_SECRET = re.compile("SECRET|TOKEN|PASSW|CREDENTIAL|_KEY(_ID)?$", re.IGNORECASE)
_PLACE_OF_SECRET = re.compile("_(PATH|FILE)$|^GOOGLE_APPLICATION_CREDENTIALS$|^TOKENIZERS_")
_URI_WITH_PASSWORD = re.compile(r"://[^/\s]*:\S*@|https?://[^/\s]*@")
_VISIBLE = "Anyone who can list the cluster's jobs would see it. Give it to the head instead."


class JobSpec(Record):
    """Two fields of a Ray job, as Ray's Jobs API and KubeRay know them."""

    entrypoint: str
    runtime_env: dict[str, Any] = Field(default_factory=dict)

    @property
    def words(self) -> list[str]:
        # shlex would make a word of a line's continuation.
        return shlex.split(self.entrypoint.replace("\\\n", ""))

    @model_validator(mode="after")
    def _check(self) -> Self:
        words = self.words
        for character in "".join(words):
            if not character.isprintable():
                raise ValueError(f"entrypoint: it has the invisible character {character!r}")
        command = words[3] if len(words) > 3 else None
        if words[:3] != LAUNCHER or command not in ("run", "stage", "bank"):
            raise ValueError(
                f"entrypoint: expected '{' '.join(LAUNCHER)}', then run, stage or bank"
            )
        for key, kind in {"env_vars": dict, "excludes": list, "py_modules": list}.items():
            if not isinstance(self.runtime_env.get(key, kind()), kind):
                raise ValueError(f"runtime_env.{key}: expected a {kind.__name__}")
        if named_output(words):
            raise ValueError("entrypoint: leave out --out, and give it to raycascade submit")
        return self


@dataclass(frozen=True)
class Job:
    name: str
    words: list[str]
    """What follows `python -m`."""
    runtime_env: dict[str, Any]

    def require_no_secret(self) -> None:
        if _URI_WITH_PASSWORD.search(f"{self.words} {self.runtime_env}"):
            raise RaycascadeError(f"A URI of this job holds a password. {_VISIBLE}")
        for name in self.runtime_env.get("env_vars", ()):
            if _SECRET.search(str(name)) and not _PLACE_OF_SECRET.search(str(name)):
                raise RaycascadeError(f"The job's {name} looks like a secret. {_VISIBLE}")


def named_output(words: list[str]) -> str | None:
    """The value of a command's --out."""
    found = [value for flag, value in pairwise(words) if flag == "--out"]
    found += [word.removeprefix("--out=") for word in words if word.startswith("--out=")]
    return found[-1] if found else None


def prepare_job(job: str, files: Mapping[str, Path], staging: Path) -> Job:
    """`job` is a spec, a preset or a study file. `files` are options' files, by their flags."""
    ready = Path("jobs", f"{job}.yaml")
    path = ready if ready.is_file() else Path(job)
    if path.suffix.lower() in (".yaml", ".yml"):
        spec = _load_spec(path)
        words = spec.words[2:]
        runtime_env = dict(spec.runtime_env)
        if "working_dir" in runtime_env and "://" not in str(runtime_env["working_dir"]):
            runtime_env["working_dir"] = str(path.parent / str(runtime_env["working_dir"]))
    else:
        study = load_study(job)  # A mistake should not wait for a cluster.
        for reference in kind_named(study.kind, job).user_code(study):
            _stage_code(reference, staging)
        shutil.copyfile(study_path(job), staging / "study.toml")
        words = ["raycascade", "run", "study.toml"]
        runtime_env = {}
    for flag, file in files.items():
        name = flag.removeprefix("--")
        shutil.copyfile(file, staging / name)
        words += [flag, name]
    if any(staging.iterdir()):
        if "working_dir" in runtime_env:
            raise RaycascadeError(
                f"{path} has a working_dir. Put the file for {', '.join(files)} there, and name "
                "it in the entrypoint."
            )
        runtime_env["working_dir"] = str(staging)
    job_name = re.sub(r"[^a-zA-Z0-9]+", "-", path.stem).strip("-")[:40]
    return Job(job_name or "job", words, runtime_env)


def _stage_code(reference: Reference, staging: Path) -> None:
    """The code, and the files among its arguments, at the same places beside the study file."""
    source = reference.source
    with reference.in_base_folder():
        files = [
            Path(os.path.normpath(source.base / path))
            for path in reference.files
            if not path.is_absolute()
        ]
    if source.root:
        files += [source.root / name for name in source.files]
    for file in files:
        if not file.is_relative_to(source.base):
            raise RaycascadeError(
                f"{file} is not in the study file's folder, so it cannot be sent."
            )
        copy = staging / file.relative_to(source.base)
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(file, copy)


def _load_spec(path: Path) -> JobSpec:
    text = read_settings_text(path)
    try:
        _require_unambiguous(yaml.compose(text, yaml.SafeLoader), path)
        settings = yaml.safe_load(text)
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        # Its own message quotes the file, which might hold a secret.
        mark = getattr(error, "problem_mark", None)
        where = f", at line {mark.line + 1}" if mark else ""
        raise RaycascadeError(f"{path} is not valid YAML{where}.") from None
    return JobSpec.parse(settings, path)


def _require_unambiguous(root: yaml.Node | None, path: Path) -> None:
    """PyYAML keeps the last of a repeated key, and lets a few aliases stand for endless values."""
    nodes = [root]
    for node in nodes:  # It grows as their children are found.
        if isinstance(node, yaml.SequenceNode):
            nodes += node.value
        elif isinstance(node, yaml.MappingNode):
            seen = set()
            for key, value in node.value:
                name = key.value if isinstance(key, yaml.ScalarNode) else key
                if name in seen:
                    raise RaycascadeError(
                        f"{path} repeats a key, at line {key.start_mark.line + 1}."
                    )
                seen.add(name)
                nodes += [key, value]
        if len(nodes) > MAX_SPEC_VALUES:
            raise RaycascadeError(f"{path} is over the limit of {MAX_SPEC_VALUES:,} values.")


def folder_on_head(out: Path, name: str, chosen: str | None) -> str:
    """Where the job works whose results come to `out`, which remembers it for the next time."""
    marker = out / JOB_MARKER
    if not marker.is_file() and not is_vacant(out):
        raise RaycascadeError(
            f"{out} holds files that did not come from a job, and the cluster cannot see them. "
            "Choose a new folder, or copy these to an object store and give its URI."
        )
    if chosen and not chosen.startswith(("/", "~")):
        raise RaycascadeError(f"--head-dir takes an absolute path, not {chosen}.")
    earlier = marker.read_text().strip() if marker.is_file() else None
    folder = chosen or earlier or f"{HEAD_FOLDER}/{name}-{secrets.token_hex(4)}"
    write_atomically(marker, f"{folder}\n".encode())
    return folder
