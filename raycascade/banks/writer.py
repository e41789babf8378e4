"""Writing a bank so that it can be interrupted at any moment and resumed."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from threading import Lock

from pydantic import ValidationError

from raycascade.arrays import Arrays, take
from raycascade.banks.bank import DamagedShard, read_manifest, read_shard
from raycascade.banks.manifest import MANIFEST_NAME, BankSpec, Manifest, ShardEntry, shard_file
from raycascade.banks.shards import PHYSICAL_COLUMNS, Receipt, Shard, bank_digests, from_parquet
from raycascade.encoders.spec import HARDWARE_KEY
from raycascade.errors import RaycascadeError
from raycascade.records import differences
from raycascade.storage.files import (
    Journal,
    Location,
    is_vacant,
    locked,
    overlapped,
    write_atomically,
)

JOURNAL_NAME = "journal.jsonl"


def existing_manifest(folder: Location) -> Manifest | None:
    """The manifest of the bank in `folder`, or None if a new bank may go there."""
    if is_vacant(folder):
        return None
    if not (folder / MANIFEST_NAME).is_file():
        raise RaycascadeError(f"{folder} holds other files and is not a bank. Choose a new folder.")
    return read_manifest(folder)


def require_same_settings(folder: Location, manifest: Manifest, spec: BankSpec) -> None:
    found = differences(manifest.spec.model_dump(mode="json"), spec.model_dump(mode="json"))
    # Another `encode` brings another encoder and shard size with it: name the cause alone.
    named = [
        f"{key} is {_brief(old)}, not {_brief(new)}"
        for key, old, new in found
        if manifest.encode == spec.encode or key not in ("encoder", "shard_size")
    ]
    if named:
        raise RaycascadeError(
            f"{folder} holds a bank with other settings: its {'; its '.join(named)}. "
            "Repeat those settings, or choose a new folder."
        )


def _brief(value: object) -> str:
    if isinstance(value, dict):
        return " ".join(f"{key}={_brief(inner)}" for key, inner in value.items())
    return "unset" if value is None else str(value)


def read_journal(folder: Location) -> dict[int, Receipt]:
    """Receipts of the shards that an unfinished build has written, and that are still whole."""

    def whole(line: bytes) -> Receipt | None:
        try:
            receipt = Receipt.model_validate_json(line)
            read_shard(folder, receipt.index, receipt.sha256)
        except (ValidationError, DamagedShard):
            return None  # A line cut short by a crash, or a damaged shard: it is made again.
        # So is one from a release with another forward pass, which named no hardware.
        has_other_features = receipt.sums.features and HARDWARE_KEY not in receipt.software
        return None if has_other_features else receipt

    receipts = overlapped(whole, Journal(folder / JOURNAL_NAME).lines())
    return {receipt.index: receipt for receipt in receipts if receipt}


def stored_shards(folder: Location, manifest: Manifest) -> Mapping[int, ShardEntry | Receipt]:
    """Those that are written so far, in order."""
    if manifest.complete:
        return dict(enumerate(manifest.shards))
    return dict(sorted(read_journal(folder).items()))


def stored_rows(folder: Location, index: int, shard: ShardEntry | Receipt) -> Arrays:
    return from_parquet(read_shard(folder, index, shard.sha256), PHYSICAL_COLUMNS)


class BankWriter:
    def __init__(
        self, folder: Location, spec: BankSpec, manifest: Manifest | None, given: Arrays
    ) -> None:
        self.folder = folder
        self.spec = spec
        self._given = given
        self._started = manifest is not None
        self._starting = Lock()
        self._journal = Journal(folder / JOURNAL_NAME)
        self._complete = manifest is not None and manifest.complete
        self._receipts = {} if self._complete else read_journal(folder)

    @property
    def pending(self) -> list[int]:
        if self._complete:
            return []
        return [index for index in range(self.spec.shard_count) if index not in self._receipts]

    @property
    def states_done(self) -> int:
        written = sum(receipt.states for receipt in self._receipts.values())
        return self.spec.states if self._complete else written

    @property
    def software(self) -> dict[str, set[str]]:
        """Every version and device that has made a shard so far."""
        versions: dict[str, set[str]] = {}
        for receipt in self._receipts.values():
            for name, version in receipt.software.items():
                versions.setdefault(name, set()).add(version)
        return versions

    def given(self, index: int) -> Arrays:
        """A shard's rows of the world's file of starts, if it has one."""
        return take(self._given, self.spec.shard_seeds(index) - self.spec.first_seed)

    def add(self, shard: Shard) -> None:
        """Several threads may add at once."""
        with self._starting:
            # Only now, so that a build which fails at once does not tie the folder to its settings.
            if not self._started:
                Manifest(**dict(self.spec)).save(self.folder / MANIFEST_NAME)
                self._started = True
        write_atomically(self.folder / shard_file(shard.receipt.index), shard.data)
        self._journal.append(shard.receipt.model_dump_json())
        self._receipts[shard.receipt.index] = shard.receipt

    def finish(self) -> None:
        if self._complete:
            return
        receipts = [self._receipts[index] for index in range(self.spec.shard_count)]
        shards = tuple(
            ShardEntry(
                file=shard_file(receipt.index),
                states=receipt.states,
                sha256=receipt.sha256,
                view_sums=receipt.view_sums,
            )
            for receipt in receipts
        )
        software = {name: ", ".join(sorted(seen)) for name, seen in sorted(self.software.items())}
        manifest = Manifest(
            **dict(self.spec),
            **bank_digests([receipt.sums for receipt in receipts]),
            complete=True,
            replayed_states=sum(receipt.replayed_states for receipt in receipts),
            software=software,
            shards=shards,
        )
        manifest.save(self.folder / MANIFEST_NAME)
        self._journal.remove()
        self._complete = True


@contextmanager
def open_writer(
    folder: Location, spec: BankSpec, given: Arrays | None = None
) -> Iterator[BankWriter]:
    """Start, resume or, if it is finished, leave alone the bank in `folder`."""
    with locked(folder):
        manifest = existing_manifest(folder)
        if manifest:
            require_same_settings(folder, manifest, spec)
        yield BankWriter(folder, spec, manifest, given or {})
