"""Importing a user's code into a process that may hold an older version of it, or a namesake."""

import importlib
import os
import sys
from collections import defaultdict
from functools import lru_cache
from pathlib import Path, PurePosixPath
from types import ModuleType
from typing import NamedTuple

from raycascade.records import digest, sha256
from raycascade.usercode.source import Source, is_installed


class _Version(NamedTuple):
    root: Path
    digest: str
    generation: int


# By package: the version that was last asked for, and the generation in which it was imported.
_versions: dict[str, _Version] = {}
_active: Source | None = None


def module_of(source: Source) -> ModuleType:
    """Also makes this source the one that later imports find, as those inside its functions."""
    global _active
    if source.root is None:
        return importlib.import_module(source.entry)
    if source is not _active:
        folders = [str(source.root), str((source.root / source.entry).parent)]
        _import_numba_before(folders)
        sys.path[:] = dict.fromkeys([*folders, *sys.path])
        _forget_outdated(source, source.root)
        _active = source
    return _imported(source, source.root)


def _import_numba_before(folders: list[str]) -> None:
    """It is imported late, and would take a user's coverage.py or queue.py for the library."""
    names = {path.stem for folder in folders for path in Path(folder).glob("*")}
    if names & {"coverage", "yaml", *sys.stdlib_module_names}:
        importlib.import_module("numba")


def has_older_imports(source: Source) -> bool:
    """Whether this process holds modules of it from an earlier call, with the data they read."""
    packages = _packages(source, source.root) if source.root else {}
    known = [_versions[name] for name in packages if name in sys.modules and name in _versions]
    return any(version.generation < source.generation for version in known)


@lru_cache(maxsize=128)
def _imported(source: Source, root: Path) -> ModuleType:
    # Cached bytecode would miss an edit within the same second.
    before, sys.dont_write_bytecode = sys.dont_write_bytecode, True
    try:
        if not source.entry.endswith(".py"):
            return importlib.import_module(source.entry)
        file = root / source.entry
        # Not under the file's own name: many are called model.py.
        module = ModuleType(f"raycascade_user_{digest(str(file))[:16]}")
        module.__file__ = str(file)
        sys.modules[module.__name__] = module
        exec(compile(file.read_bytes(), file, "exec", dont_inherit=True), vars(module))
        return module
    finally:
        sys.dont_write_bytecode = before


@lru_cache(maxsize=128)
def _packages(source: Source, root: Path) -> dict[str, str]:
    """What can be imported from its root and from beside its entry, with a digest of each."""
    import_folders = {PurePosixPath(), PurePosixPath(source.entry).parent}
    hashes = defaultdict(list)
    for file in map(PurePosixPath, source.files):
        if file.suffix == ".py" and (root / file).is_file():
            content = sha256((root / file).read_bytes())
            for folder in import_folders.intersection(file.parents):
                package = file.relative_to(folder).parts[0].removesuffix(".py")
                hashes[package].append(content)
    return {name: digest(each) for name, each in hashes.items()}


def _forget_outdated(source: Source, root: Path) -> None:
    """If one package has changed, all go, since the others may hold its values."""
    now = {
        name: _Version(root, content, source.generation)
        for name, content in _packages(source, root).items()
    }
    # A worker runs no program of the user's, so nothing there needs the old modules.
    is_worker = source.process != os.getpid()

    def is_outdated(name: str) -> bool:
        old, new = _versions[name], now[name]
        is_older = is_worker and old.generation < new.generation
        return is_older or (old.root, old.digest) != (new.root, new.digest)

    loaded = now.keys() & _versions.keys() & sys.modules.keys()
    if any(map(is_outdated, loaded)):
        forgotten = {name for name in loaded if _may_be_forgotten(sys.modules[name])}
        modules = [name for name in sys.modules if name.partition(".")[0] in forgotten]
        for name in modules:
            del sys.modules[name]
        importlib.invalidate_caches()
    for name, version in now.items():
        if name not in sys.modules or name not in _versions:
            _versions[name] = version


def _may_be_forgotten(module: ModuleType) -> bool:
    """Not a library of the same name, nor a module that the user's notebook or script holds."""
    places = [getattr(module, "__file__", None), *getattr(module, "__path__", ())]
    is_own = any(place and not is_installed(Path(place)) for place in places)
    if not is_own or module.__name__ == "__main__":
        return False
    held = vars(sys.modules["__main__"]).values()
    return not any(each is module for each in held)
