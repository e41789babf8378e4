"""Looking inside a user's object, of any framework, for its weights, settings and code."""

import dis
import hashlib
import inspect
import os
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import islice
from pathlib import Path
from types import CellType, CodeType, ModuleType
from typing import Any

import numpy as np

from raycascade.records import digest, sha256
from raycascade.usercode.source import is_installed

MAX_PARTS = 1_000_000
_SCALARS = (str, bytes, int, float, complex, type(None), np.generic, Path)


def parts(model: object, *, in_session: bool = False) -> list[Any]:
    """Whatever it holds, and the globals that its own methods use, in a fixed order.

    Sealed hashes also count globals that only share an attribute's name. For an object that lives
    `in_session`, those would be the rest of its user's script.
    """

    def walk() -> Iterator[Any]:
        seen: dict[int, object] = {}  # Keeps each alive, so that no id is used twice.
        stack = [model]
        while stack:
            part = stack.pop()
            if isinstance(part, _SCALARS):
                yield part
            elif not isinstance(part, ModuleType) and id(part) not in seen:
                seen[id(part)] = part
                yield part
                stack += _inside(part, in_session)

    return list(islice(walk(), MAX_PARTS))


def _inside(part: Any, in_session: bool) -> list[Any]:
    if isinstance(part, dict):
        return [*part, *part.values()]
    if isinstance(part, list | tuple):
        return list(part)
    if isinstance(part, partial):
        return [part.func, part.args, part.keywords]
    if inspect.ismethod(part):
        return [part.__self__, part.__func__]
    if inspect.isfunction(part) or inspect.isclass(part):
        file = _file_of(part)
        if part.__module__ in sys.builtin_module_names or (file and is_installed(file)):
            return []
        return _inside_class(part) if inspect.isclass(part) else _inside_function(part, in_session)
    if isinstance(part, staticmethod | classmethod):
        return [part.__func__]
    if isinstance(part, CellType):
        with suppress(ValueError):  # It may be empty.
            return [part.cell_contents]
    return [type(part), *_slot_values(part), *getattr(part, "__dict__", {}).values()]


def _inside_class(kind: type) -> list[Any]:
    members = [
        member
        for name, member in sorted(vars(kind).items())
        if inspect.isfunction(member) or not name.startswith("__")
    ]
    return [*members, *kind.__bases__]


def _inside_function(function: Any, in_session: bool) -> list[Any]:
    cells = function.__closure__ or ()
    namespace = function.__globals__
    names = _names(function.__code__, only_globals=in_session)
    used_globals = [namespace[name] for name in names if name in namespace]
    return [*cells, *used_globals, function.__defaults__, function.__kwdefaults__]


def _slot_values(instance: object) -> list[Any]:
    names = []
    for kind in type(instance).__mro__:
        members = vars(kind)
        if "__slots__" in members:
            names += [name for name in members if inspect.ismemberdescriptor(members[name])]
    return [getattr(instance, name, None) for name in names]


def _names(code: CodeType, *, only_globals: bool) -> list[str]:
    """Those that it uses, in nested functions too."""
    names = list(code.co_names)
    if only_globals:
        steps = dis.get_instructions(code)
        names = [step.argval for step in steps if step.opname in ("LOAD_GLOBAL", "LOAD_NAME")]
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            names += _names(constant, only_globals=only_globals)
    return names


def _file_of(value: Any) -> Path | None:
    """A class that came from a notebook has none, whatever this process's main module is."""
    module = None if value.__module__ == "__main__" else sys.modules.get(value.__module__)
    return _module_file(module)


def _module_file(module: object) -> Path | None:
    file = getattr(module, "__dict__", {}).get("__file__")
    return Path(file) if isinstance(file, str) and Path(file).is_file() else None


def torch_modules(held: Sequence[Any]) -> list[Any]:
    """`held` are a model's `parts`, here and below. Finding those of a large one takes a while."""
    torch = sys.modules.get("torch")
    return [part for part in held if torch and isinstance(part, torch.nn.Module)]


def has_lazy_parameters(held: Sequence[Any]) -> bool:
    torch = sys.modules.get("torch")
    return any(torch and torch.nn.parameter.is_lazy(part) for part in held)


def gpu_of(held: Sequence[Any]) -> str | None:
    """Where its first tensor lies that is on neither the CPU nor the meta device."""
    torch = sys.modules.get("torch")
    devices = (part.device for part in held if torch and isinstance(part, torch.Tensor))
    return next((str(each) for each in devices if each.type not in ("cpu", "meta")), None)


def own_modules(value: object) -> list[ModuleType]:
    """The user's modules that define it, or any class or function in it."""
    named = (part for part in parts(value) if inspect.isclass(part) or inspect.isfunction(part))
    files = {part.__module__: _file_of(part) for part in named}
    return [sys.modules[name] for name, file in files.items() if file and not is_installed(file)]


def weights_sha256(held: Sequence[Any], files: Iterable[Path] = ()) -> str | None:
    """Of its arrays and tensors, and of the `files` that its arguments name. None without any."""
    torch = sys.modules.get("torch")
    hashes = []
    for part in held:
        if torch and isinstance(part, torch.Tensor) and _has_plain_storage(part):
            part = part.detach().cpu().contiguous().flatten().view(torch.uint8).numpy()
            hashes.append(sha256(part.data))
        elif isinstance(part, np.ndarray) and not part.dtype.hasobject:
            hashes.append(sha256(part.tobytes()))
    for path in files:
        with path.open("rb") as file:
            hashes.append(hashlib.file_digest(file, "sha256").hexdigest())
    return digest(hashes) if hashes else None


def settings_sha256(held: Sequence[Any]) -> str:
    """Of the numbers and texts that it holds."""
    return digest([repr(part) for part in held if isinstance(part, _SCALARS)])


def compiled_sha256(held: Sequence[Any]) -> str:
    """Of the user's functions in it, which may have no file."""

    def described(code: object) -> object:
        if isinstance(code, frozenset):
            return sorted(map(repr, code))
        if not isinstance(code, CodeType):
            return repr(code)
        return code.co_code.hex(), code.co_names, [described(inner) for inner in code.co_consts]

    return digest([described(part.__code__) for part in held if inspect.isfunction(part)])


def _has_plain_storage(tensor: Any) -> bool:
    torch = sys.modules["torch"]
    unusual = tensor.is_meta or tensor.is_quantized or torch.nn.parameter.is_lazy(tensor)
    return tensor.layout == torch.strided and not unusual


def _is_generated(file: Path) -> bool:
    """By torch.compile, whose output differs between machines. It sets the first variable."""
    caches = (os.environ.get(name) for name in ("TORCHINDUCTOR_CACHE_DIR", "TRITON_CACHE_DIR"))
    return any(file.is_relative_to(cache) for cache in caches if cache)


def code_sha256(objects: Iterable[object], named: str, imported: Iterable[str]) -> str:
    """Of the `named` source, the user's `imported` modules, and the classes of its `objects`.

    Our own adapters count by their `revision`, so that editing one does not void users' seals.
    """
    kinds = {type(part) for part in objects}
    adapters = {kind for kind in kinds if kind.__module__.startswith("raycascade.")}
    files = {_module_file(sys.modules[name]) for name in imported}
    own = {file for file in files if file and not (is_installed(file) or _is_generated(file))}
    class_files = {_file_of(kind) for kind in kinds - adapters}
    own |= {file for file in class_files if file}
    hashes = [sha256(file.read_bytes()) for file in own]
    hashes += [getattr(kind, "revision", kind.__name__) for kind in adapters]
    return digest(named, sorted(hashes))
