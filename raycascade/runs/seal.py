"""What every kind of seal has: the hashes of all that an audit depends on."""

from abc import abstractmethod
from collections.abc import Iterator
from typing import Any, Self

from raycascade.artifacts import SHORT, Artifact, RunPath, Store
from raycascade.errors import RaycascadeError
from raycascade.records import (
    Document,
    Name,
    Record,
    Seed,
    derive_seed,
    differences,
    digest,
    unless_set,
)
from raycascade.storage.files import overlapped
from raycascade.usercode.reference import Reference


class Seal(Document):
    noun = "seal"

    audit: Name
    plan: Record
    """How its audit is analysed and judged."""
    protocol: Record
    """How whatever it audits was made."""
    artifacts: dict[str, Artifact]
    software: dict[str, str]
    first_seeds: dict[str, Seed] = unless_set({})
    """Of each set of fresh states. A seal without them derives them from its digest."""

    @property
    @abstractmethod
    def fresh_sets(self) -> list[str]:
        """The names of the banks or episodes that must not exist before the seal."""

    def design(self, store: Store) -> str:
        """A digest of what decides the audit's outcome, by content and not by any name or path.

        How the outcome is analysed, such as the bootstrap and the gate, is no part of it.
        """
        return digest(self.protocol, sorted(each.sha256 for each in self.artifacts.values()))

    def tests_the_same(self, earlier: Self, store: Store) -> bool:
        """Whether the earlier seal's audit has already tried what this one's gate judges."""
        return self.design(store) == earlier.design(store)

    @property
    def user_code(self) -> list[Reference]:
        return []

    def conditions(self, store: Store) -> object:
        """What also decides the outcome, but is measured and not chosen."""
        return None

    @property
    def label(self) -> str:
        return f"{self.audit}-{self.digest[:SHORT]}"

    @property
    def file(self) -> RunPath:
        return f"seals/{self.label}.json"

    def first_seed(self, name: str) -> int:
        """Of an audit's fresh states, which cannot be known before the seal is made."""
        return self.first_seeds[name] if self.first_seeds else derive_seed(self.digest, name)

    @property
    def fresh_seeds(self) -> dict[str, int]:
        return {name: self.first_seed(name) for name in self.fresh_sets}

    def changes_from(self, earlier: Self) -> list[str]:
        """Software is left out: an upgrade alone must not draw a study a new audit."""
        ignored = {"digest", "format_version", "software", "first_seeds"}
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
