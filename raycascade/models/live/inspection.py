"""Looking inside a model of any framework for its weights, its torch modules and its code."""

import hashlib
import inspect
import sys
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import islice
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from raycascade.records import digest, sha256
from raycascade.usercode.source import is_installed

MAX_PARTS = 1_000_000
_ATOMS = (str, bytes, int, float, type(None), ModuleType)


def parts(model: object) -> list[Any]:
    """Whatever it holds, and the globals that its own methods use, in a fixed order."""

    def walk() -> Iterator[Any]:
        seen: dict[int, object] = {}  # Keeps each alive, so that no id is used twice.
        stack = [model]
        while stack:
            if not isinstance(part := stack.pop(), _ATOMS) and id(part) not in seen:
                seen[id(part)] = part
                yield part
                stack += _inner(part)

    return list(islice(walk(), MAX_PARTS))


def _inner(part: Any) -> list[Any]:
    if isinstance(part, dict):
        return list(part.values())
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
        if inspect.isclass(part):
            return [*vars(part).values(), *part.__bases__]
        used = inspect.getclosurevars(part)
        return [*used.nonlocals.values(), *used.globals.values(), part.__defaults__]
    return [type(part), *getattr(part, "__dict__", {}).values()]


def _file_of(value: Any) -> Path | None:
    """A class that came from a notebook has none, whatever this process's main module is."""
    module = None if value.__module__ == "__main__" else sys.modules.get(value.__module__)
    return _module_file(module)


def _module_file(module: object) -> Path | None:
    file = getattr(module, "__dict__", {}).get("__file__")
    return Path(file) if isinstance(file, str) and Path(file).is_file() else None


def torch_modules(model: object) -> list[Any]:
    torch = sys.modules.get("torch")
    return [part for part in parts(model) if torch and isinstance(part, torch.nn.Module)]


def weights_sha256(model: object, files: Iterable[Path]) -> str:
    """Of its arrays and tensors, and of the `files` that its arguments name."""
    total, torch = hashlib.sha256(), sys.modules.get("torch")
    for part in parts(model):
        if torch and isinstance(part, torch.Tensor) and _has_plain_storage(part):
            part = part.detach().cpu().contiguous().flatten().view(torch.uint8).numpy()
        if isinstance(part, np.ndarray) and not part.dtype.hasobject:
            total.update(part.tobytes())
    for path in files:
        with path.open("rb") as file:
            total.update(hashlib.file_digest(file, "sha256").digest())
    return total.hexdigest()


def _has_plain_storage(tensor: Any) -> bool:
    torch = sys.modules["torch"]
    unusual = tensor.is_meta or tensor.is_quantized or torch.nn.parameter.is_lazy(tensor)
    return tensor.layout == torch.strided and not unusual


def code_sha256(model: object, named: str, imported: Iterable[str]) -> str:
    """Of the `named` source, the user's `imported` modules, and the classes of its networks."""
    files = {_module_file(sys.modules[name]) for name in imported}
    own = {file for file in files if file and not is_installed(file)}
    own |= {file for part in [model, *torch_modules(model)] if (file := _file_of(type(part)))}
    return digest(named, sorted(sha256(file.read_bytes()) for file in own))
