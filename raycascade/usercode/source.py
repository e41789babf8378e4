"""Finding a user's code, hashing it, and bringing it to a process on any node."""

import ast
import atexit
import importlib.util
import io
import os
import platform
import shutil
import site
import sysconfig
import tempfile
import time
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache, lru_cache
from importlib.machinery import PathFinder
from pathlib import Path

from raycascade.errors import RaycascadeError
from raycascade.records import digest, sha256

MAX_SHIPPED_BYTES = 100_000_000
MAX_FILES = 20_000
# Results and environments often lie among the code.
_NOT_CODE = {"manifest.json", "run.json", "eval.json", "pyvenv.cfg", "conda-meta"}

_generation = 0


@cache
def _library_folders() -> list[Path]:
    folders = [sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages()]
    return [Path(folder).resolve() for folder in (*folders, str(Path(__file__).parents[1]))]


@lru_cache(maxsize=4096)
def is_installed(file: Path) -> bool:
    return any(map(file.resolve().is_relative_to, _library_folders()))


def read_code_anew() -> None:
    """Code that is named from now on is imported and sent again, since its data may have changed.

    Each call of the Python interface begins with this, as each command begins a new process.
    """
    global _generation
    _generation = max(_generation + 1, time.time_ns())


@dataclass(frozen=True)
class Source:
    entry: str
    """A module's name, or a .py file in `root`."""
    base: Path
    """What relative paths among its arguments start from."""
    root: Path | None = None
    """Goes on the import path. An installed module has none."""
    files: tuple[str, ...] = ()
    """What the workers need of `root`."""
    sha256: str = ""
    """Of its Python files alone."""
    generation: int = field(default_factory=lambda: _generation)
    host: str = field(default_factory=platform.node)
    process: int = field(default_factory=os.getpid)
    """Where it was found."""

    def hashed(self) -> "Source":
        if self.root is None:
            return replace(self, sha256=digest(self.entry))
        code = {
            name: sha256((self.root / name).read_bytes())
            for name in self.files
            if name.endswith(".py")
        }
        return replace(self, sha256=digest(code))

    def is_here(self) -> bool:
        try:
            return self.hashed() == self
        except OSError:
            return False


def find_source(where: str, code: str | None, base: Path) -> Source:
    """`where` is a .py file or a module's name, and `code` the folder that it needs."""
    folder = (base / Path(code).expanduser()).resolve() if code else None
    if folder and not folder.is_dir():
        raise RaycascadeError(f"The code folder {folder} does not exist.")
    is_file = where.endswith(".py")
    if not folder and not is_file and where.partition(".")[0] == "raycascade":
        return Source(where, base).hashed()  # The one that runs, even beside another copy.
    if is_file:
        top = _find_file(where, [base, folder] if folder else [base])
        root = folder or top.parent
        if not top.is_relative_to(root):
            raise RaycascadeError(f"{top} is not in its code folder, {root}.")
        entry = top.relative_to(root).as_posix()
    else:
        top = _find_package(where.partition(".")[0], [folder, base] if folder else [base])
        if not folder and (not top.is_absolute() or is_installed(top)):
            return Source(where, base).hashed()
        root = folder or top.parent
        entry = where
    found = _files(folder) if folder else _with_neighbours(top, root)
    files = sorted(path.relative_to(root).as_posix() for path in found)
    return Source(entry, base, root, tuple(files)).hashed()


def _find_file(name: str, folders: list[Path]) -> Path:
    paths = [(folder / Path(name).expanduser()).resolve() for folder in folders]
    for path in paths:
        if path.is_file():
            return path
    raise RaycascadeError(f"There is no file {paths[0]}.")


def _find_package(package: str, folders: list[Path]) -> Path:
    """Its folder or file, in `folders` or on the import path. Relative for a built-in module."""
    spec = PathFinder.find_spec(package, [str(folder) for folder in folders])
    if spec is None or not spec.origin:  # Any folder passes for a namespace package.
        spec = importlib.util.find_spec(package) or spec
    if spec is None:
        raise RaycascadeError(f"There is no module '{package}' here or in this environment.")
    if spec.submodule_search_locations:
        return Path(next(iter(spec.submodule_search_locations)))
    return Path(spec.origin or "")


def _with_neighbours(top: Path, root: Path) -> set[Path]:
    """A file or package, with the modules beside it that it imports, and so on."""
    tops = [top]
    files = set()
    for each in tops:  # It grows as imports are found.
        for file in _files(each):
            files.add(file)
            if file.suffix != ".py":
                continue
            for name in _imported(file.read_bytes()):
                places = [root / f"{name}.py", root / name]
                tops += [path for path in places if _holds_code(path) and path not in tops]
    return files


def _holds_code(path: Path) -> bool:
    if path.is_file():
        return path.suffix == ".py"
    return any(path.glob("*.py")) and not is_installed(path)


@lru_cache(maxsize=4096)
def _imported(code: bytes) -> list[str]:
    """Parsing a large package takes a second, and code is named anew in every call."""
    names = []
    with suppress(SyntaxError, ValueError):  # Importing it will say what is wrong.
        for node in ast.walk(ast.parse(code)):
            if isinstance(node, ast.Import):
                names += [alias.name.partition(".")[0] for alias in node.names]
            elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
                names.append(node.module.partition(".")[0])
    return list(dict.fromkeys(names))


def _files(top: Path) -> Iterator[Path]:
    if top.is_file():
        yield top
    count = 0
    for folder, inner, names in os.walk(top):
        if Path(folder) != top and _NOT_CODE & {*inner, *names}:
            inner.clear()
            continue
        inner[:] = [name for name in inner if not name.startswith((".", "__pycache__"))]
        count += len(names)
        if count > MAX_FILES:
            raise RaycascadeError(f"{top} has over {MAX_FILES:,} files: too many for code.")
        paths = (Path(folder, name) for name in names if not name.startswith("."))
        yield from filter(Path.is_file, paths)


@lru_cache(maxsize=8)
def pack(source: Source) -> bytes | None:
    """Its files as an archive, unless there are none or they are too large."""
    root = source.root
    if not root:
        return None
    size = sum((root / name).stat().st_size for name in source.files)
    if size > MAX_SHIPPED_BYTES:
        return None
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w", strict_timestamps=False) as packed:
        for name in source.files:
            packed.write(root / name, name)
    return archive.getvalue()


@cache
def unpacked(source: Source, archive: bytes | None) -> Source:
    """The source where it is, if this node has it there, and otherwise a copy."""
    if source.is_here() and (source.host == platform.node() or _has_same_data(source, archive)):
        return source
    if archive is None:
        raise RaycascadeError(
            f"A worker does not have {source.root}, and it is over the {MAX_SHIPPED_BYTES:,} "
            "bytes that are sent. Keep large files out of the code folder."
        )
    root = Path(tempfile.mkdtemp(prefix="raycascade-code-"))
    atexit.register(shutil.rmtree, root, ignore_errors=True)
    zipfile.ZipFile(io.BytesIO(archive)).extractall(root)
    return replace(source, root=root, base=source.base if source.base.is_dir() else root)


def _has_same_data(source: Source, archive: bytes | None) -> bool:
    """Another node may have the same code in the same place, beside older weights."""
    if archive is None or source.root is None:
        return True
    for member in zipfile.ZipFile(io.BytesIO(archive)).infolist():
        file = source.root / member.filename
        if not file.is_file() or zlib.crc32(file.read_bytes()) != member.CRC:
            return False
    return True
