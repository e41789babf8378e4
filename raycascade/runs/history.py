"""A run's folder, and its record of every seal and audit ever made there."""

import json
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from typing import Any, ClassVar, Self

from pydantic import Field

from raycascade.artifacts import Artifact, RunPath, Store
from raycascade.devices.hardware import Precision
from raycascade.errors import RaycascadeError
from raycascade.progress import say
from raycascade.records import Document, Name, Record, Sha256, digest, unless_set
from raycascade.runs.fresh_states import unchanged_seals, with_first_seeds
from raycascade.runs.seal import Seal
from raycascade.storage.files import Location, is_vacant, locked
from raycascade.usercode.reference import trust

RUN_NAME = "run.json"


class SealEvent(Record):
    audit: Name
    digest: Sha256
    file: RunPath
    time: str
    opened: str | None = None
    """When its audit or a build of its bank began. From then on, its states may have been seen."""

    @property
    def build_note(self) -> str:
        """A build cannot write the run's record while an audit holds it, so it leaves this file."""
        return f"builds/{self.digest}.json"


class BankBuild(Document):
    time: str


class AuditEvent(Record):
    audit: Name
    seal: Sha256
    passed: bool
    result: Artifact
    time: str


class RunRecord(Document):
    kind: Name = unless_set("cascade")
    """The first kind of study is stored as none."""
    precision: Precision | None = None
    """Chosen once, so that a run resumed on other hardware keeps its encoder."""
    device: str | None = None
    """Where its work was last done."""
    current: dict[Name, Sha256] = Field(default_factory=dict)
    """The seal of each audit in the study that was last run."""
    seals: tuple[SealEvent, ...] = ()
    audits: tuple[AuditEvent, ...] = ()


def _now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")


def read_record(folder: Location, hint: str = "") -> RunRecord:
    if not (folder / RUN_NAME).is_file():
        raise RaycascadeError(f"{folder} is not a run: it has no {RUN_NAME}.{hint}")
    record = RunRecord.load(folder / RUN_NAME)

    def with_build(event: SealEvent) -> SealEvent:
        note = folder / event.build_note
        if event.opened or not note.is_file():
            return event
        return event.model_copy(update={"opened": BankBuild.load(note).time})

    return record.model_copy(update={"seals": tuple(map(with_build, record.seals))})


class Run[S: Seal]:
    kind: ClassVar[str]
    seal_type: type[S]

    def __init__(self, folder: Location) -> None:
        self.folder = folder
        self.store = Store(folder)
        self.record = read_record(folder)
        if self.record.kind != self.kind:
            raise RaycascadeError(
                f"{folder} is a run of kind '{self.record.kind}', but this needs '{self.kind}'."
            )

    @classmethod
    @contextmanager
    def held(cls, folder: Location, *, create: bool = False) -> Iterator[Self]:
        """For writing."""
        if not (create and is_vacant(folder)):
            read_record(folder, " Choose a new folder." if create else "")
        with locked(folder):
            if is_vacant(folder):
                RunRecord(kind=cls.kind).save(folder / RUN_NAME)
            yield cls(folder)

    def development_store(self) -> Store:
        sealed = (artifact for seal in self.seals() for artifact in seal.artifacts.values())
        return Store(self.folder, sealed=sealed)

    def precision(self, choose: Callable[[], Precision]) -> Precision:
        precision = self.record.precision
        if precision is None:
            precision = choose()
            self.update(precision=precision)
        return precision

    def update(self, **changes: object) -> None:
        updated = self.record.model_copy(update=changes)
        if updated != self.record:
            updated.save(self.folder / RUN_NAME)
            self.record = updated

    def _event(self, digest: str) -> SealEvent:
        event = next((event for event in self.record.seals if event.digest == digest), None)
        if event is None:
            raise RaycascadeError(f"The seal {digest} was not made in {self.folder}.")
        return event

    def seal(self, digest: str) -> S:
        path = self.folder / self._event(digest).file
        if not path.is_file():
            raise RaycascadeError(f"The seal {path} is missing.")
        seal = self.seal_type.load(path)
        if seal.digest != digest:
            raise RaycascadeError(f"{path} is not the seal that was made here, {digest}.")
        return seal

    def current_seals(self) -> list[S]:
        return [self.seal(digest) for digest in self.record.current.values()]

    def trust_code(self) -> None:
        """Let this process run whatever any of its seals names."""
        for seal in self.seals():
            trust(seal.user_code)

    def served_seal(self) -> S:
        """Any current one, since all have the same artifacts."""
        seals = self.current_seals()
        if not seals:
            raise RaycascadeError(f"{self.folder} has no seal yet.")
        return seals[0]

    def seals(self) -> list[S]:
        """Every seal made here: the current ones, then the rest from newest to oldest."""
        earlier = (event.digest for event in reversed(self.record.seals))
        digests = dict.fromkeys([*self.record.current.values(), *earlier])
        return [self.seal(each) for each in digests]

    def make_current(self, drafts: Iterable[S], *, conditions_given: bool = False) -> list[S]:
        """For each, the seal already made here with the same content, or else a new one.

        Measuring its conditions again gives a study no fresh states, but giving others does.
        """
        drafts = list(drafts)
        earlier = self.seals()
        seals = unchanged_seals(drafts, earlier)
        if new := [draft for draft in drafts if draft.audit not in seals]:
            conditions = new[0].conditions(self.store)  # The audits of one study share them.
            origin = digest(min(draft.design(self.store) for draft in new), conditions)
            alike = [
                seal
                for seal in earlier
                if any(draft.tests_the_same(seal, self.store) for draft in new)
            ]
            if conditions_given:
                alike = [seal for seal in alike if seal.conditions(self.store) == conditions]
            for draft in with_first_seeds(new, seals.values(), alike, origin):
                seals[draft.audit] = self._add(draft, earlier)
        self.update(current={draft.audit: seals[draft.audit].digest for draft in drafts})
        return [seals[draft.audit] for draft in drafts]

    def _add(self, draft: S, earlier: list[S]) -> S:
        previous = next((seal for seal in earlier if seal.audit == draft.audit), None)
        if previous:
            changes = draft.changes_from(previous) or ["first_seeds"]
            more = f" and {len(changes) - 4} more" if len(changes) > 4 else ""
            say(f"Audit '{draft.audit}' needs a new seal. Changed: {', '.join(changes[:4])}{more}")
        seal = draft.signed()
        seal.save(self.folder / seal.file)
        event = SealEvent(audit=seal.audit, digest=seal.digest, file=seal.file, time=_now())
        self.update(seals=(*self.record.seals, event))
        if self.seen_under(seal):
            say(f"Audit '{seal.audit}' keeps states seen before: its policy has not changed.")
        return seal

    def seen_under(self, seal: S) -> list[str]:
        """The other seals whose audits had begun on some of its states before it was made."""
        if not seal.first_seeds:
            return []
        own_seeds = set(seal.first_seeds.values())
        made = self._event(seal.digest)
        before = self.record.seals[: self.record.seals.index(made)]
        begun = [event.digest for event in before if event.opened and event.opened <= made.time]
        return [each for each in begun if own_seeds & set(self.seal(each).fresh_seeds.values())]

    def is_opened(self, seal: S) -> bool:
        return self._event(seal.digest).opened is not None

    def note_build(self, seal: S) -> None:
        """Of one of its audit's banks. The run need not be held."""
        BankBuild(time=_now()).save(self.folder / self._event(seal.digest).build_note)

    def audit_store(self, seal: S) -> Store:
        return Store(self.folder, f"audits/{seal.label}")

    def begin_audit(self, seal: S) -> Store:
        """Notes that its states may have been seen from now on, and gives the audit's store."""

        def opened(event: SealEvent) -> SealEvent:
            if event.digest != seal.digest or event.opened:
                return event
            return event.model_copy(update={"opened": _now()})

        self.update(seals=tuple(map(opened, self.record.seals)))
        return self.audit_store(seal)

    def confirmed(
        self,
        seal: S,
        result: Artifact,
        software: dict[str, str],
        replay: Callable[[Self, AuditEvent], object],
    ) -> AuditEvent:
        """Numbers that other code stored are handed out again only if this code agrees."""
        event = self.note_audit(seal, result)
        if self.result(event)["software"] != software:
            replay(self, event)
        return event

    def note_audit(self, seal: S, result: Artifact) -> AuditEvent:
        for event in self.record.audits:
            if event.result == result:
                return event
        passed = json.loads(self.store.read(result))["gate"]["passed"]
        event = AuditEvent(
            audit=seal.audit, seal=seal.digest, passed=passed, result=result, time=_now()
        )
        self.update(audits=(*self.record.audits, event))
        return event

    def result(self, event: AuditEvent) -> dict[str, Any]:
        return json.loads(self.store.read(event.result))

    def artifact(self, event: AuditEvent, name: str) -> Artifact:
        return Artifact.parse(self.result(event)["artifacts"][name], event.result.file)

    def current_audits(self) -> dict[str, AuditEvent]:
        """The first audit of each current seal that is still here. A repeat is only listed."""
        kept = [
            event for event in self.record.audits if (self.folder / event.result.file).is_file()
        ]
        first = {event.seal: event for event in reversed(kept)}
        return {name: first[seal] for name, seal in self.record.current.items() if seal in first}
