"""Paths in an object store, with the part of pathlib's interface that banks and runs use."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import PurePosixPath
from urllib.parse import unquote, urlsplit

from raycascade.errors import RaycascadeError
from raycascade.storage.gcs import RETRY_LIMIT_S, GoogleStore
from raycascade.storage.object_store import ObjectStore

_CLIENT_OPTIONS = {
    "s3": "allow_delayed_open=true",  # One request for each object instead of three.
    "gs": f"retry_limit_seconds={RETRY_LIMIT_S}",
}
SCHEMES = tuple(_CLIENT_OPTIONS)


def require_store_uri(uri: str) -> str:
    """Returns its scheme."""
    scheme = uri.partition("://")[0]
    if scheme not in SCHEMES:
        known = " or ".join(f"{each}://" for each in SCHEMES)
        raise RaycascadeError(f"An object store's URI starts with {known}.")
    return scheme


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
            has_port = ":" in parts.netloc.rpartition("@")[2]
            if not parts.hostname or has_port or parts.fragment:
                raise ValueError
            separator = "&" if parts.query else "?"
            uri += separator + _CLIENT_OPTIONS[scheme]
            filesystem, key = fs.FileSystem.from_uri(uri)
        except (ValueError, OSError, ArrowException) as error:
            # A parser's message quotes the URI, credentials included.
            quotes = isinstance(error, ValueError) and "query parameter" not in str(error)
            cause = "percent-encode any special characters" if quotes else str(error)
            raise RaycascadeError(f"Could not open {scheme}://BUCKET/FOLDER: {cause}.") from None
        path = PurePosixPath(key)
        if scheme == "gs":
            return cls(GoogleStore(filesystem, path), path)
        secrets = [unquote(part) for part in (parts.username, parts.password) if part]
        return cls(ObjectStore(filesystem, scheme, secrets), path)

    def __str__(self) -> str:
        return f"{self.store.scheme}://{self.key}"

    def __truediv__(self, name: str) -> "RemotePath":
        return RemotePath(self.store, self.key / name)

    @property
    def name(self) -> str:
        return self.key.name

    @property
    def parent(self) -> "RemotePath":
        return RemotePath(self.store, self.key.parent)

    def with_suffix(self, suffix: str) -> "RemotePath":
        return RemotePath(self.store, self.key.with_suffix(suffix))

    def resolve(self) -> "RemotePath":
        return self

    def is_file(self) -> bool:
        return self.store.call(lambda: self.store.info(self.key), self).is_file

    def iterdir(self) -> list["RemotePath"]:
        names = self.store.call(lambda: self.store.names(self.key), self)
        return [self / name for name in names]

    def files(self) -> list[str]:
        """The name of every file below this folder, relative to it."""
        entries = self.store.call(lambda: self.store.entries(self.key, recursive=True), self)
        return [str(PurePosixPath(e.path).relative_to(self.key)) for e in entries if e.is_file]

    def read_bytes(self, check_size: Callable[[int], None] = lambda _: None) -> bytes:
        return self.store.call(lambda: self.store.get(self.key, check_size), self)

    def write_bytes(self, data: bytes | memoryview) -> None:
        self._change(lambda: self.put(data))

    def unlink(self, missing_ok: bool = False) -> None:
        try:
            self._change(lambda: self.store.delete(self.key))
        except FileNotFoundError:
            if not missing_ok:
                raise

    def remove_tree(self) -> None:
        if self.iterdir():
            self._change(lambda: self.store.delete_folder(self.key))

    def put(self, data: bytes | memoryview) -> None:
        """One unguarded attempt to write."""
        self.store.put(self.key, data)

    def _change(self, request: Callable[[], None]) -> None:
        def guarded() -> None:
            for guard in list(self.store.guards):
                guard()
            request()

        self.store.call(guarded, self)
