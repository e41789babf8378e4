"""A run's artifacts, named by what they were made from and by what they hold.

`<name>.<key>.<hash>.<type>`: one atomic write stores a result, its cache key and its checksum.
"""

import re
from collections.abc import Callable, Iterable
from typing import Annotated

import numpy as np
import safetensors.numpy
from pydantic import Field

from raycascade.arrays import Arrays
from raycascade.errors import RaycascadeError
from raycascade.records import Record, Sha256, digest, sha256
from raycascade.storage.files import Location, children, is_vacant, read_limited, write_atomically

SHORT = 16
MAX_FILE_BYTES = 20 * 10**9
_REMEDY = "Restore it, or run the study in a new folder."

RunPath = Annotated[str, Field(pattern=r"^([\w-]+/)*[\w-][\w.-]*$")]
"""Relative to a run's folder, and unable to leave it."""


class Artifact(Record):
    file: RunPath
    sha256: Sha256


def arrays_to_bytes(arrays: Arrays) -> bytes:
    return safetensors.numpy.save({name: np.ascontiguousarray(a) for name, a in arrays.items()})


class Store:
    def __init__(self, root: Location, folder: str = "artifacts", sealed: Iterable[Artifact] = ()):
        """What is `sealed` is never made again: a different result would quietly reseal a study."""
        self._root = root
        self._folder = folder
        self._sealed = list(sealed)

    @property
    def is_empty(self) -> bool:
        return is_vacant(self._root / self._folder)

    def _stem(self, name: str, key: str) -> str:
        """Only a key's beginning is kept, so it must be a digest."""
        if not re.fullmatch("[0-9a-f]{64}", key):
            key = digest(key)
        return f"{self._folder}/{name}.{key[:SHORT]}."

    def find(self, name: str, key: str) -> Artifact | None:
        stem = self._stem(name, key)
        for artifact in self._sealed:
            if artifact.file.startswith(stem):
                self.read(artifact)
                return artifact
        for path in children(self._root / self._folder):
            file = f"{self._folder}/{path.name}"
            has_hash = path.name.count(".") > 2  # A record of progress has none.
            if file.startswith(stem) and has_hash:
                actual = sha256(read_limited(path, MAX_FILE_BYTES))
                if path.name.split(".")[-2] != actual[:SHORT]:
                    raise _changed(path)
                return Artifact(file=file, sha256=actual)
        return None

    def put(self, name: str, key: str, data: bytes, kind: str = "safetensors") -> Artifact:
        content = sha256(data)
        file = f"{self._stem(name, key)}{content[:SHORT]}.{kind}"
        write_atomically(self._root / file, data)
        return Artifact(file=file, sha256=content)

    def ensure(
        self, name: str, key: str, make: Callable[[], bytes], kind: str = "safetensors"
    ) -> Artifact:
        return self.find(name, key) or self.put(name, key, make(), kind)

    def read(self, artifact: Artifact) -> bytes:
        path = self._root / artifact.file
        try:
            data = read_limited(path, MAX_FILE_BYTES)
        except FileNotFoundError:
            raise RaycascadeError(f"The artifact {path} is missing. {_REMEDY}") from None
        if sha256(data) != artifact.sha256:
            raise _changed(path)
        return data

    def arrays(self, artifact: Artifact) -> Arrays:
        return safetensors.numpy.load(self.read(artifact))

    def keep_progress(self, name: str, key: str, arrays: Arrays) -> None:
        """Replace the record of how far the making of an artifact has come."""
        contiguous = {label: np.require(array, requirements="C") for label, array in arrays.items()}
        data = safetensors.numpy.save(contiguous)
        write_atomically(self._progress_path(name, key), data + sha256(data).encode())

    def progress(self, name: str, key: str) -> Arrays | None:
        """A damaged record counts as none: starting again gives the same artifact."""
        try:
            stored = self._progress_path(name, key).read_bytes()
        except FileNotFoundError:
            return None
        data, checksum = stored[:-64], stored[-64:]
        return safetensors.numpy.load(data) if sha256(data).encode() == checksum else None

    def drop_progress(self, name: str, key: str) -> None:
        self._progress_path(name, key).unlink(missing_ok=True)

    def _progress_path(self, name: str, key: str) -> Location:
        return self._root / f"{self._stem(name, key)}progress"


def _changed(path: Location) -> RaycascadeError:
    return RaycascadeError(f"The artifact {path} was changed: its hash does not match. {_REMEDY}")
