"""Classes, functions and objects that are handed over in Python, such as from a notebook."""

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


@dataclass(frozen=True)
class Handed:
    """Workers get it as it was when it was handed over. These bytes are never stored."""

    data: bytes
    base: Path
    import_path: tuple[str, ...]

    @classmethod
    def of(cls, value: Any, name: str) -> "Handed":
        with ExitStack() as stack:
            # Not by name: a worker would import the file, and miss what the session has changed.
            for module in own_modules(value):
                if module.__name__ not in cloudpickle.list_registry_pickle_by_value():
                    cloudpickle.register_pickle_by_value(module)
                    stack.callback(cloudpickle.unregister_pickle_by_value, module)
            try:
                data = cloudpickle.dumps(value)
            except Exception as error:
                raise RaycascadeError(
                    f"{name} cannot be sent to a worker ({error}). Name a factory by its SPEC."
                ) from None
        folders = (Path(entry).resolve() for entry in sys.path)
        handed = cls(data, Path.cwd(), tuple(os.fspath(f) for f in folders if not is_installed(f)))
        vars(handed)["value"] = value  # Unpacking it here would overwrite its class's methods.
        return handed

    def __reduce__(self) -> tuple[Any, ...]:
        return Handed, (self.data, self.base, self.import_path)

    @cached_property
    def value(self) -> Any:
        sys.path += [folder for folder in self.import_path if folder not in sys.path]
        return cloudpickle.loads(self.data)
