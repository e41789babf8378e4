"""Classes, functions and objects that are passed directly in Python, such as from a notebook."""

import inspect
import io
import operator
import os
import sys
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import cloudpickle

from raycascade.errors import RaycascadeError
from raycascade.usercode.inspection import own_modules
from raycascade.usercode.source import is_installed


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    """What torch.compile made is compiled again on arrival. torch would refuse it, or drop it."""

    def reducer_override(self, value: Any) -> Any:
        if compiler := _compiler_of(value):
            return operator.call, (compiler, value._torchdynamo_orig_callable)
        torch = sys.modules.get("torch")
        if torch and isinstance(value, torch.nn.Module):
            compiled_call = vars(value).get("_compiled_call_impl")
            if compiled_call:
                make, arguments, state, *rest = value.__reduce_ex__(self.proto)
                return make, arguments, state | {"_compiled_call_impl": compiled_call}, *rest
        return super().reducer_override(value)


def _compiler_of(value: Any) -> Any:
    """If this is a compiled function, the object that made it, with its backend and options."""
    if not (inspect.isfunction(value) and hasattr(value, "_torchdynamo_orig_callable")):
        return None
    cells = dict(zip(value.__code__.co_freevars, value.__closure__ or (), strict=True))
    maker = cells["self"].cell_contents if "self" in cells else None
    return maker if type(maker).__name__ == "OptimizeContext" else None


@dataclass
class UserObject:
    """Workers get it as it was when it was pickled. Those bytes are never stored."""

    name: str
    base: Path
    import_path: tuple[str, ...]
    _data: bytes | None = None

    @classmethod
    def of(cls, value: Any, name: str) -> "UserObject":
        folders = (Path(entry).resolve() for entry in sys.path)
        import_path = tuple(os.fspath(each) for each in folders if not is_installed(each))
        given = cls(name, Path.cwd(), import_path)
        given.value = value  # Unpacking a copy here would overwrite its class's methods.
        return given

    def __reduce__(self) -> tuple[Any, ...]:
        return UserObject, (self.name, self.base, self.import_path, self.pickled())

    @cached_property
    def value(self) -> Any:
        sys.path += [folder for folder in self.import_path if folder not in sys.path]
        return cloudpickle.loads(self._data)

    def pickled(self) -> bytes:
        if self._data is None:
            self._data = _pickled(self.value, self.name)
        return self._data


def _pickled(value: Any, name: str) -> bytes:
    data = io.BytesIO()
    with ExitStack() as stack:
        # Not by name: a worker would import the file, and miss what the session has changed.
        for module in own_modules(value):
            if module.__name__ not in cloudpickle.list_registry_pickle_by_value():
                cloudpickle.register_pickle_by_value(module)
                stack.callback(cloudpickle.unregister_pickle_by_value, module)
        try:
            _Pickler(data).dump(value)
        except Exception as error:
            raise RaycascadeError(
                f"{name} cannot be sent to a worker ({error}). Name a factory by its SPEC."
            ) from None
    return data.getvalue()
