"""Copying a bank or a run from an archive or an object store, never over a different one."""

import tempfile
import zipfile
from collections.abc import Callable, Collection
from pathlib import Path, PurePosixPath
from typing import IO

from raycascade.banks.manifest import MANIFEST_NAME, Manifest
from raycascade.errors import RaycascadeError
from raycascade.progress import track
from raycascade.storage.files import (
    Location,
    is_scratch,
    is_vacant,
    locked,
    overlapped,
    write_atomically,
)
from raycascade.storage.remote import RemotePath
from raycascade.studies.history import RUN_NAME, RunRecord


def copy_from_store(source: RemotePath, out: Location) -> None:
    def listing() -> set[str]:
        return {name for name in source.files() if not is_scratch(PurePosixPath(name).name)}

    _copy(names := listing(), lambda name: (source / name).read_bytes(), source, out)
    if listing() != names:
        raise RaycascadeError(
            f"{source} is still being written, so {out} is incomplete. Fetch again."
        )


def copy_from_archive(file: IO[bytes], source: object, out: Location) -> None:
    try:
        with zipfile.ZipFile(file) as archive:
            names = [entry.filename for entry in archive.infolist() if not entry.is_dir()]
            _copy(names, archive.read, source, out)
    except zipfile.BadZipFile:
        raise RaycascadeError(f"The transfer of {source} broke off. Fetch it again.") from None


def _copy(
    names: Collection[str], read: Callable[[str], bytes], source: object, out: Location
) -> None:
    index = next((name for name in (RUN_NAME, MANIFEST_NAME) if name in names), None)
    if index is None:
        raise RaycascadeError(f"{source} holds neither a run nor a bank.")
    paths = {name: PurePosixPath(name) for name in names if name != index}
    if any(path.is_absolute() or ".." in path.parts for path in paths.values()):
        raise RaycascadeError(f"{source} names a file outside itself.")
    rest = [name for name, path in paths.items() if not is_scratch(path.name)]
    with tempfile.TemporaryDirectory() as scratch, locked(out):
        (incoming := Path(scratch, index)).write_bytes(read(index))
        if not is_vacant(out) and not ((out / index).is_file() and _extends(incoming, out / index)):
            raise RaycascadeError(
                f"{out} holds something that {source} does not, and is left as it is. "
                "Fetch the results into a new folder."
            )
        # First, so that a copy which breaks off can be told from a stranger's files and repeated.
        write_atomically(out / index, incoming.read_bytes())
        with track("Fetch", len(rest), "files") as advance:
            for _ in overlapped(lambda name: write_atomically(out / name, read(name)), rest):
                advance(1)


def _extends(new: Location, old: Location) -> bool:
    """Whether a run's record or a bank's manifest has all that an older one has."""
    if old.name == RUN_NAME:
        return _history(RunRecord.load(old)) <= _history(RunRecord.load(new))
    before, after = Manifest.load(old), Manifest.load(new)
    return before.digest == after.digest if before.complete else before.spec == after.spec


def _history(record: RunRecord) -> set[object]:
    seals = {(event.digest, time) for event in record.seals for time in (None, event.opened)}
    return {*seals, *record.audits}
