"""From a run's artifacts to controllers and dreamers, and playing them on Ray."""

from collections.abc import Callable, Iterator, Mapping
from functools import cache, partial
from typing import TYPE_CHECKING

from raycascade.arrays import Arrays, FloatArray, IntArray, concatenate
from raycascade.artifacts import Artifact, Store
from raycascade.progress import track
from raycascade.studies.occlusion.config import LAST, OcclusionProtocol
from raycascade.studies.occlusion.controllers.contract import (
    EPISODES_AT_ONCE,
    Controller,
    MakeController,
    play_all,
)
from raycascade.studies.occlusion.controllers.references import REFERENCES, RULES
from raycascade.studies.occlusion.dreams import Dreamer
from raycascade.studies.occlusion.tracker.agent import Tracker, TrackerAgent
from raycascade.worlds.occlusion.geometry import Band

if TYPE_CHECKING:
    from raycascade.engine.cluster import Cluster

AUTOENCODER, MEMORYLESS, MODELS = "autoencoder", "memoryless", "models"


def controller_name(name: str, seed: int) -> str:
    return f"controller-{name}-{seed}"


# These import their networks, since nothing else here needs torch.
def _latent_model(v: Arrays, m: Arrays) -> Dreamer:
    from raycascade.studies.occlusion.published.agent import LatentModel

    return LatentModel(v, m)


def _latent_agent(v: Arrays, m: Arrays, weights: FloatArray, _: Band, __: IntArray) -> Controller:
    from raycascade.studies.occlusion.published.agent import LatentAgent, LatentModel

    return LatentAgent(LatentModel(v, m), weights[None])


def _tracker_agent(model: Arrays, weights: FloatArray, _: Band, __: IntArray) -> Controller:
    return TrackerAgent(Tracker(model), weights)


class Agents:
    """A controller comes only with the model that it was trained with."""

    def __init__(
        self, store: Store, artifacts: Mapping[str, Artifact], protocol: OcclusionProtocol
    ) -> None:
        self._protocol = protocol
        self.arrays: Callable[[str], Arrays] = cache(lambda name: store.arrays(artifacts[name]))

    def policy(self, label: str) -> MakeController:
        """A reference or a rule by its name, or `NAME/SEED`, or `NAME/SEED/last`."""
        untrained = REFERENCES | RULES
        if label in untrained:
            return untrained[label]
        name, seed = self._protocol.trained[label.removesuffix(LAST)]
        checkpoint = "last" if label.endswith(LAST) else "best"
        weights = self.arrays(controller_name(name, seed))[checkpoint]
        model = self._protocol.controllers[name].model
        if model == "tracker":
            return partial(_tracker_agent, self.arrays(f"tracker-{seed}"), weights)
        return partial(_latent_agent, *self._networks(model), weights)

    def dreamer(self, model: str, seed: int) -> Callable[[], Dreamer]:
        if model == "tracker":
            return partial(Tracker, self.arrays(f"tracker-{seed}"))
        return partial(_latent_model, *self._networks(model))

    def _networks(self, variant: str) -> tuple[Arrays, Arrays]:
        return self.arrays(AUTOENCODER), self.arrays(f"memory-{variant}")


def play_on(
    cluster: "Cluster", policies: Mapping[str, MakeController], band: Band, seeds: range, label: str
) -> dict[str, Arrays]:
    """Every policy on the same episodes, in Ray tasks."""
    from raycascade.engine.tasks import run_tasks

    firsts = range(0, len(seeds), EPISODES_AT_ONCE)

    def jobs() -> Iterator[tuple[tuple[str, int], Callable[[], Arrays]]]:
        for name, make in policies.items():
            for first in firsts:
                batch = seeds[first : first + EPISODES_AT_ONCE]
                yield (name, first), partial(play_all, make, band, batch)

    parts = {}
    with track(label, len(policies) * len(seeds), "episodes") as advance:
        for key, played in run_tasks(cluster, jobs()):
            parts[key] = played
            advance(len(played["start"]))
    return {name: concatenate(parts[name, first] for first in firsts) for name in policies}
