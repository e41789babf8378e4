"""A cascade study's run."""

from raycascade.arrays import Arrays
from raycascade.runs.history import RUN_NAME, AuditEvent, Run
from raycascade.storage.files import Location
from raycascade.studies.cascade.loop.results import EPISODES
from raycascade.studies.cascade.seal import CascadeSeal


class CascadeRun(Run[CascadeSeal]):
    kind, seal_type = "cascade", CascadeSeal

    def scores(self, event: AuditEvent) -> dict[str, Arrays]:
        banks = self.result(event)["banks"]
        return {bank: self.store.arrays(self.artifact(event, f"scores-{bank}")) for bank in banks}

    def episodes(self, event: AuditEvent) -> Arrays | None:
        played = EPISODES in self.result(event)["artifacts"]
        return self.store.arrays(self.artifact(event, EPISODES)) if played else None


def run_of(file: Location, seal: CascadeSeal) -> CascadeRun | None:
    """The run that made this seal, if `file` lies in its folder of seals."""
    folder = file.resolve().parent.parent
    if not (folder / RUN_NAME).is_file():
        return None
    run = CascadeRun(folder)
    return run if any(event.digest == seal.digest for event in run.record.seals) else None
