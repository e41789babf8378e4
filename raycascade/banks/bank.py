"""Reading a bank. Every shard is checked against its hash as it is read."""

from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

from raycascade.arrays import Arrays, concatenate, take
from raycascade.banks.layout import layout_problem
from raycascade.banks.manifest import MANIFEST_NAME, MAX_SHARD_BYTES, Manifest, shard_file
from raycascade.banks.shards import RowSums, bank_digests, from_parquet
from raycascade.errors import RaycascadeError
from raycascade.records import Corruption, digest, printable, sha256
from raycascade.storage.files import (
    Location,
    TooLarge,
    children,
    leads_outside,
    overlapped,
    read_limited,
)


def read_manifest(folder: Location) -> Manifest:
    if not (folder / MANIFEST_NAME).is_file():
        raise RaycascadeError(f"{folder} is not a bank: it has no {MANIFEST_NAME}.")
    return Manifest.load(folder / MANIFEST_NAME)


class DamagedShard(Corruption):
    """As opposed to one that cannot be reached just now."""


def read_shard(folder: Location, index: int, expected_sha256: str) -> bytes:
    path = folder / shard_file(index)
    if leads_outside(path, folder):
        raise DamagedShard(f"shard that links out of its bank (copy it with cp -rL): {path}")
    try:
        if isinstance(path, Path) and not path.is_file():  # Opening a pipe would wait for ever.
            raise FileNotFoundError
        data = read_limited(path, MAX_SHARD_BYTES)
    except FileNotFoundError:
        raise DamagedShard(f"missing shard: {path}") from None
    except TooLarge as error:
        raise DamagedShard(f"changed shard: {error}") from None
    if sha256(data) != expected_sha256:
        raise DamagedShard(f"changed shard: {path}")
    return data


class Bank:
    """A finished bank."""

    def __init__(self, folder: Location) -> None:
        self.folder = folder
        self.manifest = read_manifest(folder)
        if not self.manifest.complete:
            raise RaycascadeError(
                f"{folder} is unfinished. Resume it with the command that started it."
            )

    @property
    def content_digest(self) -> str:
        return digest(self.manifest.outcome_digest, self.manifest.feature_digest)

    def shard_bytes(self, index: int) -> bytes:
        data = read_shard(self.folder, index, self.manifest.shards[index].sha256)
        if problem := layout_problem(self.manifest, index, data):
            raise DamagedShard(f"{problem} in shard: {self.folder / shard_file(index)}")
        return data

    def rows(self, index: int, columns: Sequence[str] | None = None) -> Arrays:
        """One shard's."""
        return from_parquet(self.shard_bytes(index), columns)

    def shards(self, columns: Sequence[str] | None = None) -> Iterator[Arrays]:
        return overlapped(partial(self.rows, columns=columns), range(self.manifest.shard_count))

    def read(self, columns: Sequence[str] | None = None) -> Arrays:
        return concatenate(self.shards(columns))

    def head(self, states: int) -> Arrays:
        needed = -(-states // self.manifest.shard_size)  # Rounded up.
        indices = range(min(self.manifest.shard_count, needed))
        rows = concatenate(map(self.rows, indices))
        return take(rows, slice(states))

    def problems(self) -> list[str]:
        """Every missing, changed or extra shard, and any digest that the rows do not give."""
        problems = []
        sums = []
        for data in overlapped(self._bytes_or_damage, range(self.manifest.shard_count)):
            if isinstance(data, DamagedShard):
                problems.append(str(data))
                continue
            sums.append(RowSums.of(from_parquet(data)))
        if not problems:
            problems += [
                f"the rows do not give the manifest's {name}"
                for name, value in bank_digests(sums).items()
                if value != getattr(self.manifest, name)
            ]
        listed = {self.folder / shard.file for shard in self.manifest.shards}
        for path in children(self.folder / "shards"):
            # File managers leave hidden files, such as .DS_Store, that no Parquet reader picks up.
            hidden = path.name.startswith(".") and not path.name.endswith(".parquet")
            if path not in listed and not hidden:
                problems.append(f"extra shard: {printable(str(path))}")
        return problems

    def _bytes_or_damage(self, index: int) -> bytes | DamagedShard:
        try:
            return self.shard_bytes(index)
        except DamagedShard as damage:
            return damage

    def require_intact(self) -> None:
        if problems := self.problems():
            raise Corruption("\n  ".join([f"{self.folder} is damaged:", *problems]))
