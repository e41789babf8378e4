"""Copying a bank or a run from an archive or an object store, never over a different one."""

import io
import re
import zipfile
from collections.abc import Callable, Collection
from pathlib import PurePosixPath
from typing import IO

from raycascade.artifacts import MAX_FILE_BYTES, SHORT
from raycascade.banks.manifest import MANIFEST_NAME, MAX_SHARD_BYTES, Manifest
from raycascade.errors import RaycascadeError
from raycascade.progress import track
from raycascade.records import MAX_JSON_BYTES, Corruption, printable, sha256
from raycascade.runs.history import RUN_NAME, RunRecord
from raycascade.storage.files import (
    Location,
    is_scratch,
    is_vacant,
    locked,
    overlapped,
    read_limited,
    require_size,
    write_atomically,
)
from raycascade.storage.remote import RemotePath

_ARTIFACT = re.compile(rf"\.[0-9a-f]{{{SHORT}}}\.([0-9a-f]{{{SHORT}}})\.\w+$")

Read = Callable[[str, int], bytes]
"""A file by its name, unless it has more than so many bytes."""


def copy_from_store(source: RemotePath, out: Location) -> None:
    def listing() -> set[str]:
        return {name for name in source.files() if not is_scratch(PurePosixPath(name).name)}

    names = listing()
    damage = _copy(names, lambda name, limit: read_limited(source / name, limit), source, out)
    if listing() != names:
        raise RaycascadeError(
            f"{source} is still being written, so {out} is incomplete. Fetch again."
        )
    _require_none(damage, source, out)


def copy_from_archive(file: IO[bytes], source: object, out: Location) -> None:
    def read(name: str, limit: int) -> bytes:
        require_size(f"{name!r} in {source}", sizes[name], limit)
        return archive.read(name)

    try:
        with zipfile.ZipFile(file) as archive:
            sizes = {e.filename: e.file_size for e in archive.infolist() if not e.is_dir()}
            # The head compresses nothing.
            if sum(sizes.values()) > file.seek(0, io.SEEK_END):
                raise RaycascadeError(f"The archive of {source} claims more than it holds.")
            _require_none(_copy(sizes, read, source, out), source, out)
    except (zipfile.BadZipFile, EOFError):
        raise RaycascadeError(f"The transfer of {source} broke off. Fetch it again.") from None


def _require_none(damage: list[str], source: object, out: Location) -> None:
    if damage:
        heading = f"{source} is damaged, and so is its copy in {out}:"
        raise Corruption("\n  ".join([heading, *map(printable, sorted(damage)[:10])]))


def _copy(names: Collection[str], read: Read, source: object, out: Location) -> list[str]:
    """Returns what is damaged. That is copied too, so that the rest can be saved."""
    index = next((name for name in (RUN_NAME, MANIFEST_NAME) if name in names), None)
    if index is None:
        raise RaycascadeError(f"{source} holds neither a run nor a bank.")
    rest = _files_besides(index, names, source)
    stored = read(index, MAX_JSON_BYTES)
    index_type = RunRecord if index == RUN_NAME else Manifest
    incoming = index_type.from_bytes(stored, f"{source}/{index}")
    shards = _shard_hashes(names, read, source)

    def copy(name: str) -> list[str]:
        data = read(name, MAX_SHARD_BYTES if name in shards else MAX_FILE_BYTES)
        write_atomically(out / name, data)
        expected = shards.get(name, _hash_in_name(name))
        return [] if sha256(data).startswith(expected) else [f"changed file: {name}"]

    damage = [f"missing shard: {name}" for name in shards.keys() - names]
    with locked(out):
        if not is_vacant(out) and not _extends(incoming, out / index):
            raise RaycascadeError(
                f"{out} holds something that {source} does not, and is left as it is. "
                "Fetch the results into a new folder."
            )
        # First, so that a copy which breaks off can be told from a stranger's files and repeated.
        write_atomically(out / index, stored)
        with track("Fetch", len(rest), "files") as advance:
            for found in overlapped(copy, rest):
                damage += found
                advance(1)
    return damage


def _files_besides(index: str, names: Collection[str], source: object) -> list[str]:
    paths = {name: PurePosixPath(name) for name in names if name != index}
    if any(path.is_absolute() or ".." in path.parts for path in paths.values()):
        raise RaycascadeError(f"{source} names a file outside itself.")
    return [name for name, path in paths.items() if not is_scratch(path.name)]


def _hash_in_name(name: str) -> str:
    """How an artifact's SHA-256 begins. Empty for any other file."""
    found = _ARTIFACT.search(name)
    return found[1] if found else ""


def _shard_hashes(names: Collection[str], read: Read, source: object) -> dict[str, str]:
    """Of every finished bank among these files."""
    hashes: dict[str, str] = {}
    for path in map(PurePosixPath, names):
        # A user's own folders may have other files of that name.
        if str(path) == MANIFEST_NAME or path.match(f"banks/*/{MANIFEST_NAME}"):
            manifest = Manifest.from_bytes(read(str(path), MAX_JSON_BYTES), f"{source}/{path}")
            hashes |= {str(path.parent / shard.file): shard.sha256 for shard in manifest.shards}
    return hashes


def _extends(new: RunRecord | Manifest, old: Location) -> bool:
    """Whether a run's record or a bank's manifest has all that the one at `old` has."""
    if not old.is_file():
        return False
    if isinstance(new, RunRecord):
        return _history(RunRecord.load(old)) <= _history(new)
    before = Manifest.load(old)
    return before.digest == new.digest if before.complete else before.spec == new.spec


def _history(record: RunRecord) -> set[object]:
    seals = {(event.digest, time) for event in record.seals for time in (None, event.opened)}
    return {*seals, *record.audits}
