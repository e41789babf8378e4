"""The requests that are made of an object store, and for how long failed ones are retried."""

import errno
import re
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import PurePosixPath
from typing import Any

from raycascade.errors import RESUMABLE, RaycascadeError

OUTAGE_S = 60.0
_REFUSED = re.compile("ACCESS_DENIED|NO_SUCH_BUCKET|PERMISSION_DENIED")


class Unanswered(TimeoutError):
    """One attempt has already waited for as long as an outage may last."""


class ObjectStore:
    """A pyarrow file system. Each request is one attempt, which `call` repeats in an outage."""

    def __init__(self, filesystem: Any, scheme: str, secrets: list[str]) -> None:
        self.filesystem = filesystem
        self.scheme = scheme
        self._secrets = secrets
        self.guards: list[Callable[[], None]] = []
        """Called before each change. They raise unless this process may still write."""
        self._has_answered = False
        self._failing_since: float | None = None

    def call[Result](self, request: Callable[[], Result], place: object) -> Result:
        while True:
            try:
                result = request()
            except FileNotFoundError:
                raise FileNotFoundError(errno.ENOENT, "No such object", str(place)) from None
            except OSError as error:
                # One clock for all threads, so that their waits do not add up.
                since = self._failing_since or time.monotonic()
                self._failing_since = since
                if not self._has_answered or _REFUSED.search(str(error)):
                    advice = "Check the bucket, the endpoint and the credentials."
                    raise self._failure(error, place, advice) from None
                if isinstance(error, Unanswered) or time.monotonic() - since > OUTAGE_S:
                    raise self._failure(error, place, RESUMABLE) from None
                time.sleep(0.5)
            else:
                self._has_answered = True
                self._failing_since = None
                return result

    def info(self, key: PurePosixPath) -> Any:
        """pyarrow's FileInfo."""
        return self._attempt(lambda: self.filesystem.get_file_info(str(key)))

    def entries(self, key: PurePosixPath, *, recursive: bool = False) -> list[Any]:
        """The FileInfo of each object in a folder, and with some stores of each folder."""
        from pyarrow.fs import FileSelector

        selector = FileSelector(str(key), allow_not_found=True, recursive=recursive)
        return self._attempt(lambda: self.filesystem.get_file_info(selector))

    def names(self, key: PurePosixPath) -> list[str]:
        """Of the objects and folders in a folder."""
        return [entry.base_name for entry in self.entries(key)]

    def get(self, key: PurePosixPath, check_size: Callable[[int], None]) -> bytes:
        with self.filesystem.open_input_file(str(key)) as file:
            check_size(file.size())
            return file.read()

    def put(self, key: PurePosixPath, data: bytes | memoryview) -> None:
        """An object appears whole or not at all."""
        # Ctrl-C reaches only the main thread, where it would close, and so store, an empty object.
        with ThreadPoolExecutor(1) as thread:
            thread.submit(self._upload, key, data).result()

    def delete(self, key: PurePosixPath) -> None:
        self._attempt(lambda: self.filesystem.delete_file(str(key)))

    def delete_folder(self, key: PurePosixPath) -> None:
        self.filesystem.delete_dir(str(key))

    def _attempt[Result](self, request: Callable[[], Result]) -> Result:
        return request()

    def _upload(self, key: PurePosixPath, data: bytes | memoryview) -> None:
        with self.filesystem.open_output_stream(str(key), compression=None) as file:
            file.write(data)

    def _failure(self, error: OSError, place: object, advice: str) -> RaycascadeError:
        cause = str(error).rstrip(".")
        for secret in self._secrets:
            cause = cause.replace(secret, "***")
        return RaycascadeError(f"The object store failed at {place}: {cause}. {advice}")
