"""The occlusion study's seal, and its kind of run."""

from raycascade.control.references import REFERENCES
from raycascade.errors import RaycascadeError
from raycascade.records import digest
from raycascade.seeds import counted, overlap
from raycascade.sims.occlusion.geometry import Band
from raycascade.software import software
from raycascade.studies.history import BaseRun
from raycascade.studies.occlusion.config import LAST, OcclusionPlan, OcclusionProtocol
from raycascade.studies.sealing import Sealed

_DREAMS = "*dreams"  # No set of episodes can have this name.
_TRAINED = ("autoencoder", "memory-", "tracker-", "controller-")


def occlusion_software() -> dict[str, str]:
    return software("torch", "cma")


class OcclusionSeal(Sealed):
    plan: OcclusionPlan
    protocol: OcclusionProtocol

    @property
    def fresh_sets(self) -> list[str]:
        fresh = [name for name, each in self.plan.episodes.items() if each.first_seed is None]
        return [*fresh, _DREAMS]

    @property
    def design(self) -> str:
        trained = [
            each.sha256 for name, each in self.artifacts.items() if name.startswith(_TRAINED)
        ]
        return digest(sorted(trained), self.protocol.band)

    def episodes(self, name: str) -> tuple[range, Band]:
        """The seeds and the band of one of the audit's sets."""
        chosen = self.plan.episodes[name]
        first = self.first_seed(name) if chosen.first_seed is None else chosen.first_seed
        self.require_unused(seeds := counted(first, chosen.count))
        return seeds, self.protocol.bands[chosen.band]

    def players(self, name: str, rival: str) -> list[str]:
        """Who plays a set. `rival` is the strongest memoryless policy."""
        trained = list(self.protocol.trained)
        last = [label + LAST for label in trained if self.plan.episodes[name].last]
        return list(dict.fromkeys([*REFERENCES, rival, *trained, *last]))

    @property
    def dream_seeds(self) -> range:
        return counted(self.first_seed(_DREAMS), self.plan.dreams)

    def require_unused(self, seeds: range) -> None:
        for use, used in self.protocol.used_seeds.items():
            if shared := overlap(seeds, used):
                raise RaycascadeError(
                    f"{len(shared):,} of these episodes, from seed {shared[0]}, were used in "
                    f"development ('{use}'). Choose other seeds."
                )


class OcclusionRun(BaseRun[OcclusionSeal]):
    kind, seal_kind = "occlusion", OcclusionSeal
