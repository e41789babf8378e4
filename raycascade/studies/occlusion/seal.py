"""The occlusion study's seal, and its kind of run."""

from typing import Self

from raycascade.artifacts import Store
from raycascade.errors import RaycascadeError
from raycascade.records import digest
from raycascade.runs.history import Run
from raycascade.runs.seal import Seal
from raycascade.seeds import counted, overlap
from raycascade.software import software
from raycascade.studies.occlusion.agents import AUTOENCODER, controller_name
from raycascade.studies.occlusion.config import LAST, OcclusionPlan, OcclusionProtocol
from raycascade.studies.occlusion.controllers.references import REFERENCES
from raycascade.worlds.occlusion.geometry import Band

_DREAMS = "*dreams"  # No set of episodes can have this name.


def occlusion_software() -> dict[str, str]:
    return software("torch", "cma")


class OcclusionSeal(Seal):
    plan: OcclusionPlan
    protocol: OcclusionProtocol

    @property
    def fresh_sets(self) -> list[str]:
        fresh = [name for name, each in self.plan.episodes.items() if each.first_seed is None]
        return [*fresh, _DREAMS]

    def design(self, store: Store) -> str:
        return digest(sorted(self._gated), self.protocol.band)

    def tests_the_same(self, earlier: Self, store: Store) -> bool:
        played = {each.sha256 for each in earlier.artifacts.values()}
        return self.protocol.band == earlier.protocol.band and self._gated <= played

    @property
    def _gated(self) -> set[str]:
        """The hashes of the gated controller's seeds, and of the models that they read."""
        name, seeds = self.plan.gate.controller, self.protocol.seeds
        model = self.protocol.controllers[name].model
        names = [controller_name(name, seed) for seed in seeds]
        if model == "tracker":
            names += [f"tracker-{seed}" for seed in seeds]
        else:
            names += [AUTOENCODER, f"memory-{model}"]
        return {self.artifacts[each].sha256 for each in names}

    def episodes(self, name: str) -> tuple[range, Band]:
        """The seeds and the band of one of the audit's sets."""
        chosen = self.plan.episodes[name]
        first = self.first_seed(name) if chosen.first_seed is None else chosen.first_seed
        seeds = counted(first, chosen.count)
        self.require_unused(seeds)
        return seeds, self.protocol.bands[chosen.band]

    def players(self, name: str, rival: str) -> list[str]:
        """Who plays a set. `rival` is the strongest memoryless policy."""
        trained = list(self.protocol.trained)
        last = [label + LAST for label in trained] if self.plan.episodes[name].last else []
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


class OcclusionRun(Run[OcclusionSeal]):
    kind, seal_type = "occlusion", OcclusionSeal
