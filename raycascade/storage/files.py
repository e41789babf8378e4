"""Writes that a crash, a full disk or a second process cannot corrupt, here or in a store."""

import io
import os
import secrets
import sys
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from urllib.parse import urlsplit

import filelock

from raycascade.errors import RESUMABLE, FolderInUse, RaycascadeError
from raycascade.storage.lease import is_marker, leased
from raycascade.storage.remote import RemotePath

Location = Path | RemotePath

LOCK_NAME = ".lock"
PARTIAL_SUFFIX = ".partial"
JOB_MARKER = ".job"
TRANSFERS = 8


def is_in_store(text: str) -> bool:
    return "://" in text and not text.startswith("file://")


def locate(text: str) -> Location:
    if is_in_store(text):
        return RemotePath.from_uri(text)
    if text.startswith("file://"):
        from urllib.request import url2pathname  # It imports an HTTP client.

        return Path(url2pathname(urlsplit(text).path))
    return Path(text).expanduser() if text.startswith("~/") else Path(text)


class TooLarge(RaycascadeError):
    pass


def require_size(what: object, size: int, limit: int) -> None:
    if size > limit:
        shown = f"{limit / 1e9:g} GB" if limit >= 1e9 else f"{limit / 1e6:g} MB"
        raise TooLarge(f"{what} is over the limit of {shown}.")


def read_limited(path: Location, limit: int) -> bytes:
    """A file that has more than `limit` bytes is refused unread."""
    if isinstance(path, RemotePath):
        return path.read_bytes(lambda size: require_size(path, size, limit))
    require_size(path, path.stat().st_size, limit)
    with path.open("rb") as file:
        data = file.read(-1 if path.is_file() else limit + 1)  # A pipe or a device has no size.
    require_size(path, len(data), limit)
    return data


def read_text(path: Path, limit: int) -> str:
    try:
        data = io.BytesIO(read_limited(path, limit))
        return io.TextIOWrapper(data, "utf-8-sig").read()
    except UnicodeDecodeError:
        raise RaycascadeError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None


def leads_outside(path: Location, folder: Location) -> bool:
    """Whether a symbolic link takes `path` out of `folder`."""
    if isinstance(path, RemotePath) or isinstance(folder, RemotePath):
        return False
    return not Path(os.path.realpath(path)).is_relative_to(os.path.realpath(folder))


@contextmanager
def _writing(path: Path) -> Iterator[None]:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        yield
    except OSError as error:
        raise RaycascadeError(f"Could not write {path}: {error.strerror}. {RESUMABLE}") from None


def write_atomically(path: Location, data: bytes | memoryview) -> None:
    """Afterwards `path` holds all of `data`, or is as it was before."""
    if isinstance(path, RemotePath):
        path.write_bytes(data)
        return
    partial = path.with_name(f".{path.name}{PARTIAL_SUFFIX}")
    with _writing(path):
        try:
            with partial.open("wb") as file:
                file.write(data)
                file.flush()
                os.fsync(file.fileno())
                if sys.platform == "linux":
                    # The next write then reuses these pages, which is cheaper than new ones.
                    os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)


class Journal:
    """Lines added one by one. Objects cannot grow, so a store has a folder with one for each."""

    def __init__(self, path: Location) -> None:
        self._file = path
        self._folder = path.with_suffix("")

    def append(self, line: str) -> None:
        if isinstance(self._file, RemotePath):
            write_atomically(self._folder / f"{secrets.token_hex(8)}.json", line.encode())
        else:
            # The leading newline keeps this line apart from one that a crash cut short.
            with _writing(self._file), self._file.open("a") as file:
                file.write(f"\n{line}")

    def lines(self) -> list[bytes]:
        # A folder that was copied between a disk and a store can have both forms.
        parts = [self._file] if self._file.is_file() else []
        texts = overlapped(lambda part: part.read_bytes(), [*parts, *children(self._folder)])
        return [line for text in texts for line in text.splitlines()]

    def remove(self) -> None:
        self._file.unlink(missing_ok=True)
        if isinstance(self._folder, RemotePath):
            self._folder.remove_tree()


def children(folder: Location) -> list[Location]:
    """What a folder holds, by name. An absent one holds nothing."""
    if isinstance(folder, Path) and not folder.exists():
        return []
    found: Iterable[Location] = folder.iterdir()
    return sorted(found, key=lambda path: path.name)


def is_scratch(name: str) -> bool:
    """Whether a file is a writer's bookkeeping, or what an interrupted write leaves."""
    return name in (LOCK_NAME, JOB_MARKER) or name.endswith(PARTIAL_SUFFIX) or is_marker(name)


def is_vacant(folder: Location) -> bool:
    return all(is_scratch(entry.name) for entry in children(folder))


def locked(folder: Location) -> AbstractContextManager[None]:
    """Be the only writer of a folder, until the block or the process ends."""
    return leased(folder) if isinstance(folder, RemotePath) else _file_locked(folder)


@contextmanager
def _file_locked(folder: Path) -> Iterator[None]:
    lock = filelock.FileLock(folder / LOCK_NAME, blocking=False)
    with _writing(folder / LOCK_NAME):
        try:
            lock.acquire()
        except filelock.Timeout:
            raise FolderInUse(folder) from None
    try:
        yield
    finally:
        lock.release()


def overlapped[Item, Result](
    transfer: Callable[[Item], Result], items: Iterable[Item]
) -> Generator[Result, None, None]:
    """map(transfer, items) with a few under way at once, to hide a disk's or a store's delay."""
    pending: deque[Future[Result]] = deque()
    with ThreadPoolExecutor(TRANSFERS) as threads:
        for item in items:
            pending.append(threads.submit(transfer, item))
            while pending and (pending[0].done() or len(pending) > 2 * TRANSFERS):
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
