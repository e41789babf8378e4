"""Importing a user's code into a process that may hold an older version of it, or a namesake."""

import importlib
import sys
from functools import lru_cache
from pathlib import Path, PurePosixPath
from types import ModuleType
from unittest.mock import patch
from weakref import WeakKeyDictionary

from raycascade.records import digest
from raycascade.usercode.source import Source

# The packages that this file imported. Those that the user's program imported are its own affair.
_origins: WeakKeyDictionary[ModuleType, Source] = WeakKeyDictionary()


@lru_cache(maxsize=128)
def module_of(source: Source) -> ModuleType:
    if source.root is None:
        return importlib.import_module(source.entry)
    folders = list(dict.fromkeys(map(str, [source.root, (source.root / source.entry).parent])))
    sys.path[:] = [*folders, *(each for each in sys.path if each not in folders)]
    packages = _package_names(source)
    _forget_outdated(source, packages)
    before = set(sys.modules)
    try:
        # Cached bytecode would miss an edit within the same second.
        with patch.object(sys, "dont_write_bytecode", True):
            if source.entry.endswith(".py"):
                return _execute(source.root / source.entry)
            return importlib.import_module(source.entry)
    finally:
        for name in packages & (sys.modules.keys() - before):
            _origins[sys.modules[name]] = source


def _execute(file: Path) -> ModuleType:
    # Not under the file's own name: many are called model.py.
    module = ModuleType(f"raycascade_user_{digest(str(file))[:16]}")
    module.__file__ = str(file)
    sys.modules[module.__name__] = module
    exec(compile(file.read_bytes(), file, "exec", dont_inherit=True), vars(module))
    return module


def _package_names(source: Source) -> set[str]:
    """What can be imported from its root, and from beside its entry."""
    files = [PurePosixPath(name) for name in source.files if name.endswith(".py")]
    beside = PurePosixPath(source.entry).parent
    files += [file.relative_to(beside) for file in files if file.is_relative_to(beside)]
    return {file.parts[0].removesuffix(".py") for file in files}


def _forget_outdated(source: Source, packages: set[str]) -> None:
    def is_outdated(package: str) -> bool:
        origin = _origins.get(sys.modules[package], source)
        return origin.root != source.root or origin.generation < source.generation

    outdated = set(filter(is_outdated, packages & sys.modules.keys()))
    for name in [name for name in sys.modules if name.partition(".")[0] in outdated]:
        del sys.modules[name]
    importlib.invalidate_caches()
