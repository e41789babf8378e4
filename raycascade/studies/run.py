"""A cascade study's run."""

from raycascade.arrays import Arrays
from raycascade.storage.files import Location
from raycascade.studies.closed_loop import EPISODES
from raycascade.studies.history import RUN_NAME, AuditEvent, BaseRun
from raycascade.studies.seal import Seal


class Run(BaseRun[Seal]):
    kind, seal_kind = "cascade", Seal

    def scores(self, event: AuditEvent) -> dict[str, Arrays]:
        banks = self.result(event)["banks"]
        return {bank: self.store.arrays(self.artifact(event, f"scores-{bank}")) for bank in banks}

    def episodes(self, event: AuditEvent) -> Arrays | None:
        played = EPISODES in self.result(event)["artifacts"]
        return self.store.arrays(self.artifact(event, EPISODES)) if played else None


def run_of(file: Location, seal: Seal) -> Run | None:
    """The run that made this seal, if `file` lies in its folder of seals."""
    folder = file.resolve().parent.parent
    if not (folder / RUN_NAME).is_file():
        return None
    run = Run(folder)
    return run if any(event.digest == seal.digest for event in run.record.seals) else None
