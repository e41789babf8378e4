"""What every kind of seal has: the hashes of all that an audit depends on."""

from collections.abc import Iterator
from typing import Any, Self

from raycascade.errors import RaycascadeError
from raycascade.records import Document, Name, derive_seed, differences
from raycascade.storage.files import overlapped
from raycascade.studies.store import SHORT, Artifact, RunPath, Store


class Sealed(Document):
    audit: Name
    artifacts: dict[str, Artifact]
    software: dict[str, str]

    @property
    def label(self) -> str:
        return f"{self.audit}-{self.digest[:SHORT]}"

    @property
    def file(self) -> RunPath:
        return f"seals/{self.label}.json"

    def first_seed(self, name: str) -> int:
        """Of an audit's fresh states, which cannot be known before the seal is made."""
        return derive_seed(self.digest, name)

    def changes_from(self, earlier: Self) -> list[str]:
        """Software is left out: an upgrade alone must not draw a study a new audit."""
        ignored = {"digest", "format_version", "software"}
        old, new = (seal.model_dump(exclude=ignored) for seal in (earlier, self))
        keys = (".".join(key.split(".")[:2]) for key, _, _ in differences(old, new))
        return list(dict.fromkeys(keys))

    def require_intact(self, store: Store) -> None:
        for _ in overlapped(store.read, self.artifacts.values()):
            pass


def changed_values(stored: Any, recomputed: Any) -> Iterator[str]:
    """A later release may add results, so only those that were stored are compared."""
    for key, old, new in differences(stored, recomputed):
        if old is not None:
            yield f"{key} is stored as {old!r:.80}, but comes out as {new!r:.80}"


def require_no_difference(audit: str, found: list[str]) -> None:
    if found:
        heading = f"Audit '{audit}' does not replay. {len(found):,} differences, first:"
        raise RaycascadeError("\n  ".join([heading, *found[:10]]))
