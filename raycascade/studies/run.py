"""A cascade study's run."""

from raycascade.arrays import Arrays
from raycascade.studies.closed_loop import EPISODES
from raycascade.studies.history import AuditEvent, BaseRun
from raycascade.studies.seal import Seal


class Run(BaseRun[Seal]):
    kind, seal_kind = "cascade", Seal

    def scores(self, event: AuditEvent) -> dict[str, Arrays]:
        banks = self.result(event)["banks"]
        return {bank: self.store.arrays(self.artifact(event, f"scores-{bank}")) for bank in banks}

    def episodes(self, event: AuditEvent) -> Arrays | None:
        played = EPISODES in self.result(event)["artifacts"]
        return self.store.arrays(self.artifact(event, EPISODES)) if played else None
