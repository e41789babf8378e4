"""Google Cloud Storage, where pyarrow's client for it departs from the one for S3."""

import time
from collections.abc import Callable
from concurrent.futures import Future, wait
from pathlib import PurePosixPath
from threading import Thread
from typing import Any

from raycascade.storage import object_store
from raycascade.storage.object_store import ObjectStore, Unanswered

# Left alone, the client repeats a failed request for 15 minutes.
RETRY_LIMIT_S = 2
SLOW_S = 1.0


class GoogleStore(ObjectStore):
    def __init__(self, filesystem: Any, root: PurePosixPath) -> None:
        super().__init__(filesystem, "gs", secrets=[])  # Its URIs hold no credentials.
        self._probe_key = str(root / ".probe")
        self._silent_since: float | None = None

    def names(self, key: PurePosixPath) -> list[str]:
        """A flat listing leaves out folders, which exist only in their objects' names."""
        below = [PurePosixPath(entry.path) for entry in self.entries(key, recursive=True)]
        return sorted({path.relative_to(key).parts[0] for path in below})

    def get(self, key: PurePosixPath, check_size: Callable[[int], None]) -> bytes:
        def download() -> bytes:
            # open_input_file would report an outage as a closed file, and fail on a replaced one.
            with self.filesystem.open_input_stream(str(key), compression=None) as stream:
                return stream.read()

        check_size(self.info(key).size or 0)
        return self._attempt(download)

    def put(self, key: PurePosixPath, data: bytes | memoryview) -> None:
        try:
            self._attempt(lambda: self._upload(key, data))
        except FileNotFoundError as error:
            raise OSError(f"NO_SUCH_BUCKET: {error.strerror}") from None

    def delete_folder(self, key: PurePosixPath) -> None:
        """delete_dir would fail unless an object marks the folder, and we write none."""
        self._attempt(lambda: self.filesystem.delete_dir_contents(str(key), missing_dir_ok=True))

    def _attempt[Result](self, request: Callable[[], Result]) -> Result:
        """pyarrow cannot shorten the client's wait for a silent server, so a thread does the wait.

        A large transfer is slow too. It may go on for as long as small requests are answered.
        """
        outcome = self._send(request)
        probe: Future[Any] | None = None
        while wait([outcome], SLOW_S).not_done:
            since = self._silent_since or time.monotonic()
            self._silent_since = since
            if time.monotonic() - since > object_store.OUTAGE_S:
                raise Unanswered(f"it has not answered for {object_store.OUTAGE_S:g} s")
            if probe is None or probe.done():
                probe = self._send(lambda: self.filesystem.get_file_info(self._probe_key))
        return outcome.result()

    def _send[Result](self, request: Callable[[], Result]) -> Future[Result]:
        from pyarrow import ArrowException

        outcome: Future[Result] = Future()

        def run() -> None:
            try:
                result = request()
            except ArrowException as error:  # Such as a rate limit, which S3's reports as OSError.
                outcome.set_exception(OSError(str(error)))
            except Exception as error:
                outcome.set_exception(error)
            else:
                self._silent_since = None
                outcome.set_result(result)

        Thread(target=run, daemon=True).start()  # One that is given up must not delay the exit.
        return outcome
