"""One writer for a folder in an object store, which has no locks and cannot see a writer die.

A writer puts a marker in the folder and then lists it. Of two that do so, at least one sees the
other. A marker that is not renewed expires, by the store's own clock.
"""

import random
import secrets
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from raycascade.errors import RESUMABLE, FolderInUse, RaycascadeError
from raycascade.progress import say
from raycascade.storage.remote import RemotePath

MARKER_PREFIX = ".lock-"
LEASE_S, RENEWAL_S = 20.0, 2.0
# The store's times are only good to a second, and so is our idea of when it acted.
_SLACK_S = 2.0


class _Lease:
    def __init__(self, folder: RemotePath) -> None:
        self._folder = folder
        self._name = MARKER_PREFIX + secrets.token_hex(8)
        self._renewed = -LEASE_S
        self._lost = False
        self._renewing = threading.Lock()

    def claim(self) -> dict[str, float]:
        """Returns the live markers of others. With none, the folder is ours."""
        self._renewed = time.monotonic()
        (self._folder / self._name).put(b"raycascade")
        markers = self._markers()
        now = markers.pop(self._name)
        expired = [name for name, written in markers.items() if now - written > LEASE_S]
        for name in expired:
            self._remove(name)
            del markers[name]
        return markers

    def renew(self) -> None:
        with self._renewing:
            started = time.monotonic()
            # A writer that took over after a pause has removed our marker.
            self._lost = self._lost or self._name not in self._markers()
            if self._lost:
                return
            if self._may_have_expired() and time.monotonic() - started > _SLACK_S:
                raise TimeoutError("its listings are too slow to rely on")
            (self._folder / self._name).put(b"raycascade")
            if self._may_have_expired():
                # One may have come and gone since that listing, or be arriving now.
                paused = time.monotonic() - started > 2 * _SLACK_S
                self._lost = paused or set(self._markers()) != {self._name}
            self._renewed = started

    def confirm(self) -> None:
        if time.monotonic() - self._renewed > LEASE_S / 2:
            self.renew()
        if self._lost:
            raise RaycascadeError(
                f"This command was held up, and another may have taken over {self._folder}. "
                + RESUMABLE
            )

    def renew_until(self, done: threading.Event) -> None:
        while not done.wait(RENEWAL_S):
            with suppress(OSError):  # The next write finds out whether it matters.
                self.renew()

    def release(self) -> None:
        with suppress(OSError):  # It expires anyway.
            self._remove(self._name)

    def _may_have_expired(self) -> bool:
        return time.monotonic() - self._renewed > LEASE_S - _SLACK_S

    def _markers(self) -> dict[str, float]:
        """When each was written, in seconds by the store's clock."""
        return {
            entry.base_name: entry.mtime_ns / 1e9
            for entry in self._folder.store.entries(self._folder.key)
            # MinIO may list an object that is being written or removed as a folder.
            if entry.is_file and is_marker(entry.base_name)
        }

    def _remove(self, name: str) -> None:
        with suppress(FileNotFoundError):
            self._folder.store.delete(self._folder.key / name)


def is_marker(name: str) -> bool:
    return name.startswith(MARKER_PREFIX)


def _acquire(folder: RemotePath) -> _Lease:
    first_seen: dict[str, float] = {}
    while True:
        lease = _Lease(folder)
        others = folder.store.call(lease.claim, folder)
        if not others:
            return lease
        lease.release()
        if not first_seen:
            say(f"{folder} is marked as in use. Waiting up to {LEASE_S:g} s to see if it is.")
        # Only a holder renews its marker. A contender takes a new name for each attempt.
        for name, written in others.items():
            first_written = first_seen.setdefault(name, written)
            if written != first_written:
                raise FolderInUse(folder)
        time.sleep(random.uniform(0.2, 1))


@contextmanager
def leased(folder: RemotePath) -> Iterator[None]:
    lease = _acquire(folder)
    done = threading.Event()
    renewer = threading.Thread(target=lease.renew_until, args=[done], daemon=True)
    renewer.start()
    folder.store.guards.append(lease.confirm)
    try:
        yield
    finally:
        folder.store.guards.remove(lease.confirm)
        done.set()
        renewer.join()
        lease.release()
