"""Writes that a crash, a full disk or a second process cannot corrupt."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import filelock

from raycascade.errors import RaycascadeError

LOCK_NAME = ".lock"
PARTIAL_SUFFIX = ".partial"


@contextmanager
def _writing(path: Path) -> Iterator[None]:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        yield
    except OSError as error:
        raise RaycascadeError(
            f"Could not write {path}: {error.strerror}. "
            "Finished work is kept, and the same command resumes it."
        ) from None


def write_atomically(path: Path, data: bytes) -> None:
    """Afterwards `path` holds all of `data`, or is as it was before."""
    partial = path.with_name(f".{path.name}{PARTIAL_SUFFIX}")
    with _writing(path):
        try:
            with partial.open("wb") as file:
                file.write(data)
                file.flush()
                os.fsync(file.fileno())
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)


def append_line(path: Path, line: str) -> None:
    # The leading newline keeps this line apart from one that a crash cut short.
    with _writing(path), path.open("a") as file:
        file.write(f"\n{line}")


def is_vacant(folder: Path) -> bool:
    """Whether a folder is absent, or holds no more than an interrupted first write leaves."""
    return not folder.exists() or all(
        entry.name == LOCK_NAME or entry.name.endswith(PARTIAL_SUFFIX) for entry in folder.iterdir()
    )


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Be the only writer of a folder. The system lifts the lock if the process dies."""
    lock = filelock.FileLock(folder / LOCK_NAME, blocking=False)
    with _writing(folder / LOCK_NAME):
        try:
            lock.acquire()
        except filelock.Timeout:
            raise RaycascadeError(f"Another raycascade command is writing to {folder}.") from None
    try:
        yield
    finally:
        lock.release()
