"""Paths in an object store, with the part of pathlib's interface that banks and runs use."""

import errno
import re
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import PurePosixPath
from typing import Any, TypeVar
from urllib.parse import unquote, urlsplit

from raycascade.errors import RESUMABLE, RaycascadeError

Result = TypeVar("Result")

SCHEMES = ("s3", "gs")
OUTAGE_S = 60.0
_REFUSED = re.compile("ACCESS_DENIED|NO_SUCH_BUCKET|PERMISSION_DENIED")


def require_store_uri(uri: str) -> str:
    """Returns its scheme."""
    if (scheme := uri.partition("://")[0]) not in SCHEMES:
        known = " or ".join(f"{each}://" for each in SCHEMES)
        raise RaycascadeError(f"An object store's URI starts with {known}.")
    return scheme


class ObjectStore:
    """A pyarrow file system that waits out short interruptions."""

    def __init__(self, filesystem: Any, scheme: str, secrets: list[str]) -> None:
        self.filesystem, self.scheme, self._secrets = filesystem, scheme, secrets
        self.guards: list[Callable[[], None]] = []
        """Called before each change. They raise unless this process may still write."""
        self._has_answered = False
        self._failing_since: float | None = None

    def call(self, request: Callable[[], Result], place: object) -> Result:
        while True:
            try:
                result = request()
            except FileNotFoundError:
                raise FileNotFoundError(errno.ENOENT, "No such object", str(place)) from None
            except OSError as error:
                # One clock for all threads, so that their waits do not add up.
                since = self._failing_since = self._failing_since or time.monotonic()
                if not self._has_answered or _REFUSED.search(str(error)):
                    advice = "Check the bucket, the endpoint and the credentials."
                    raise self._failure(error, place, advice) from None
                if time.monotonic() - since > OUTAGE_S:
                    raise self._failure(error, place, RESUMABLE) from None
                time.sleep(0.5)
            else:
                self._has_answered, self._failing_since = True, None
                return result

    def _failure(self, error: OSError, place: object, advice: str) -> RaycascadeError:
        cause = str(error).rstrip(".")
        for secret in self._secrets:
            cause = cause.replace(secret, "***")
        return RaycascadeError(f"The object store failed at {place}: {cause}. {advice}")


@dataclass(frozen=True)
class RemotePath:
    """Prints without the credentials and options of the URI that it came from."""

    store: ObjectStore = field(compare=False, repr=False)
    key: PurePosixPath
    """The bucket, and the key inside it."""

    @classmethod
    def from_uri(cls, uri: str) -> "RemotePath":
        from pyarrow import ArrowException, fs  # Local folders do without its 0.2 s.

        scheme = require_store_uri(uri)
        try:
            parts = urlsplit(uri)
            # An unescaped secret with a slash in it parses as a port and a path.
            if not parts.hostname or ":" in parts.netloc.rpartition("@")[2] or parts.fragment:
                raise ValueError
            if scheme == "s3":
                # One request for each object instead of three.
                uri += f"{'&' if parts.query else '?'}allow_delayed_open=true"
            filesystem, key = fs.FileSystem.from_uri(uri)
        except (ValueError, OSError, ArrowException) as error:
            # A parser's message quotes the URI, credentials included.
            quotes = isinstance(error, ValueError) and "query parameter" not in str(error)
            cause = "percent-encode any special characters" if quotes else str(error)
            raise RaycascadeError(f"Could not open {scheme}://BUCKET/FOLDER: {cause}.") from None
        secrets = [unquote(part) for part in (parts.username, parts.password) if part]
        return cls(ObjectStore(filesystem, scheme, secrets), PurePosixPath(key))

    def __str__(self) -> str:
        return f"{self.store.scheme}://{self.key}"

    def __truediv__(self, name: str) -> "RemotePath":
        return RemotePath(self.store, self.key / name)

    @property
    def name(self) -> str:
        return self.key.name

    def with_suffix(self, suffix: str) -> "RemotePath":
        return RemotePath(self.store, self.key.with_suffix(suffix))

    def resolve(self) -> "RemotePath":
        return self

    def is_file(self) -> bool:
        get_info = self.store.filesystem.get_file_info
        return self.store.call(lambda: get_info(str(self.key)), self).is_file

    def iterdir(self) -> list["RemotePath"]:
        return [self / entry.base_name for entry in self.store.call(self.entries, self)]

    def files(self) -> list[str]:
        """The name of every file below this folder, relative to it."""
        entries = self.store.call(lambda: self.entries(recursive=True), self)
        return [str(PurePosixPath(e.path).relative_to(self.key)) for e in entries if e.is_file]

    def read_bytes(self, check_size: Callable[[int], None] | None = None) -> bytes:
        def get() -> bytes:
            with self.store.filesystem.open_input_file(str(self.key)) as file:
                if check_size:
                    check_size(file.size())
                return file.read()

        return self.store.call(get, self)

    def write_bytes(self, data: bytes | memoryview) -> None:
        self._change(lambda: self.put(data))

    def unlink(self, missing_ok: bool = False) -> None:
        try:
            self._change(lambda: self.store.filesystem.delete_file(str(self.key)))
        except FileNotFoundError:
            if not missing_ok:
                raise

    def remove_tree(self) -> None:
        if self.iterdir():
            self._change(lambda: self.store.filesystem.delete_dir(str(self.key)))

    def entries(self, recursive: bool = False) -> list[Any]:
        """One attempt to list pyarrow's FileInfo of each thing in this folder."""
        from pyarrow.fs import FileSelector

        selector = FileSelector(str(self.key), allow_not_found=True, recursive=recursive)
        return self.store.filesystem.get_file_info(selector)

    def put(self, data: bytes | memoryview) -> None:
        """One unguarded attempt to write. An object appears whole or not at all."""

        def upload() -> None:
            with self.store.filesystem.open_output_stream(str(self.key), compression=None) as file:
                file.write(data)

        # Ctrl-C reaches only the main thread, where it would close, and so store, an empty object.
        with ThreadPoolExecutor(1) as thread:
            thread.submit(upload).result()

    def _change(self, request: Callable[[], None]) -> None:
        def guarded() -> None:
            for guard in list(self.store.guards):
                guard()
            request()

        self.store.call(guarded, self)
