"""Reading a bank. Every shard is checked against its hash as it is read."""

from collections.abc import Iterator
from pathlib import Path

from raycascade.arrays import Arrays
from raycascade.banks.manifest import MANIFEST_NAME, Manifest, shard_file
from raycascade.banks.shards import RowSums, bank_digests, concatenate, from_parquet
from raycascade.errors import RaycascadeError
from raycascade.records import digest, sha256


def read_manifest(folder: Path) -> Manifest:
    if not (folder / MANIFEST_NAME).is_file():
        raise RaycascadeError(f"{folder} is not a bank: it has no {MANIFEST_NAME}.")
    return Manifest.load(folder / MANIFEST_NAME)


def read_shard(folder: Path, index: int, expected_sha256: str) -> bytes:
    path = folder / shard_file(index)
    if not path.is_file():
        raise RaycascadeError(f"missing shard: {path}")
    data = path.read_bytes()
    if sha256(data) != expected_sha256:
        raise RaycascadeError(f"changed shard: {path}")
    return data


class Bank:
    """A finished bank."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.manifest = folder, read_manifest(folder)
        if not self.manifest.complete:
            raise RaycascadeError(
                f"{folder} is unfinished. Resume it with the command that started it."
            )

    @property
    def content_digest(self) -> str:
        return digest(self.manifest.outcome_digest, self.manifest.feature_digest)

    def shard_bytes(self, index: int) -> bytes:
        return read_shard(self.folder, index, self.manifest.shards[index].sha256)

    def shards(self) -> Iterator[Arrays]:
        for index in range(self.manifest.shard_count):
            yield from_parquet(self.shard_bytes(index))

    def read(self) -> Arrays:
        return concatenate(self.shards())

    def problems(self) -> list[str]:
        """Every missing, changed or extra shard, and any digest that the rows do not give."""
        problems, sums = [], []
        for index in range(self.manifest.shard_count):
            try:
                rows = from_parquet(self.shard_bytes(index))
            except RaycascadeError as error:
                problems.append(str(error))
                continue
            sums.append(RowSums.of(rows))
            if rows["seed"].tolist() != self.manifest.shard_seeds(index).tolist():
                problems.append(f"wrong seeds in shard: {self.folder / shard_file(index)}")
        if not problems:
            problems += [
                f"the rows do not give the manifest's {name}"
                for name, value in bank_digests(sums).items()
                if value != getattr(self.manifest, name)
            ]
        listed = {self.folder / shard.file for shard in self.manifest.shards}
        for path in sorted(set(self.folder.glob("shards/*")) - listed):
            # File managers leave hidden files, such as .DS_Store, that no Parquet reader picks up.
            if path.suffix == ".parquet" or not path.name.startswith("."):
                problems.append(f"extra shard: {path}")
        return problems

    def require_intact(self) -> None:
        if problems := self.problems():
            raise RaycascadeError("\n  ".join([f"{self.folder} is damaged:", *problems]))
