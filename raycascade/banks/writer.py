"""Writing a bank so that it can be interrupted at any moment and resumed."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from pydantic import ValidationError

from raycascade.banks.bank import read_manifest, read_shard
from raycascade.banks.manifest import MANIFEST_NAME, BankSpec, Manifest, ShardEntry, shard_file
from raycascade.banks.shards import Receipt, Shard, bank_digests
from raycascade.errors import RaycascadeError
from raycascade.files import append_line, is_vacant, locked, write_atomically
from raycascade.records import differences

JOURNAL_NAME = "journal.jsonl"


def existing_manifest(folder: Path) -> Manifest | None:
    """The manifest of the bank in `folder`, or None if a new bank may go there."""
    if is_vacant(folder):
        return None
    if not (folder / MANIFEST_NAME).exists():
        raise RaycascadeError(f"{folder} holds other files and is not a bank. Choose a new folder.")
    return read_manifest(folder)


def require_same_settings(folder: Path, manifest: Manifest, spec: BankSpec) -> None:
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


def read_journal(folder: Path) -> dict[int, Receipt]:
    """Receipts of the shards that an unfinished build has written, and that are still whole."""
    journal, receipts = folder / JOURNAL_NAME, {}
    for line in journal.read_bytes().splitlines() if journal.exists() else ():
        # A line cut short by a crash, or a damaged shard, just means that shard is made again.
        with suppress(ValidationError, RaycascadeError):
            receipt = Receipt.model_validate_json(line)
            read_shard(folder, receipt.index, receipt.sha256)
            receipts[receipt.index] = receipt
    return receipts


class BankWriter:
    def __init__(self, folder: Path, spec: BankSpec, manifest: Manifest | None) -> None:
        self.folder, self.spec = folder, spec
        self._started = manifest is not None
        self._complete = manifest is not None and manifest.complete
        self._receipts = {} if self._complete else read_journal(folder)

    @property
    def pending(self) -> list[int]:
        indices = range(0 if self._complete else self.spec.shard_count)
        return [index for index in indices if index not in self._receipts]

    @property
    def states_done(self) -> int:
        written = sum(receipt.states for receipt in self._receipts.values())
        return self.spec.states if self._complete else written

    def add(self, shard: Shard) -> None:
        if not self._started:
            # Only now, so that a build which fails at once does not tie the folder to its settings.
            Manifest(**dict(self.spec)).save(self.folder / MANIFEST_NAME)
            self._started = True
        write_atomically(self.folder / shard_file(shard.receipt.index), shard.data)
        append_line(self.folder / JOURNAL_NAME, shard.receipt.model_dump_json())
        self._receipts[shard.receipt.index] = shard.receipt

    def finish(self) -> None:
        if self._complete:
            return
        receipts = [self._receipts[index] for index in range(self.spec.shard_count)]
        versions: dict[str, set[str]] = {}
        for receipt in receipts:
            for name, version in receipt.software.items():
                versions.setdefault(name, set()).add(version)
        Manifest(
            **dict(self.spec) | bank_digests([receipt.sums for receipt in receipts]),
            complete=True,
            replayed_states=sum(receipt.replayed_states for receipt in receipts),
            software={name: ", ".join(sorted(seen)) for name, seen in sorted(versions.items())},
            shards=tuple(
                ShardEntry(file=shard_file(r.index), states=r.states, sha256=r.sha256)
                for r in receipts
            ),
        ).save(self.folder / MANIFEST_NAME)
        (self.folder / JOURNAL_NAME).unlink()
        self._complete = True


@contextmanager
def open_writer(folder: Path, spec: BankSpec) -> Iterator[BankWriter]:
    """Start, resume or, if it is finished, leave alone the bank in `folder`."""
    with locked(folder):
        manifest = existing_manifest(folder)
        if manifest:
            require_same_settings(folder, manifest, spec)
        yield BankWriter(folder, spec, manifest)
