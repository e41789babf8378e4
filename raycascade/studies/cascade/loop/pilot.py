"""The check of a closed loop's goals that comes before its seal."""

import json
from functools import partial

from raycascade.artifacts import Artifact, Store
from raycascade.banks.bank import Bank
from raycascade.engine.cluster import Cluster
from raycascade.errors import RaycascadeError
from raycascade.records import digest, json_bytes
from raycascade.studies.cascade.loop.playing import REFERENCES, EpisodeWorker
from raycascade.studies.cascade.loop.results import PILOT, measures, play_episodes
from raycascade.studies.cascade.protocol import CascadeProtocol

PILOT_EPISODES, LEAST_ORACLE, MOST_RANDOM = 200, 0.8, 0.1


def pilot(cluster: Cluster, store: Store, protocol: CascadeProtocol, bank: Bank) -> Artifact:
    """The references on validation starts. Goals must be within reach, and not by chance."""
    worker = partial(EpisodeWorker, protocol.task_set, [], None)

    def rates() -> bytes:
        rows = bank.head(PILOT_EPISODES)
        played = play_episodes(cluster, worker, protocol.world, rows, "Pilot")
        success = {name: float(measures(played, name)["success"].mean()) for name in REFERENCES}
        return json_bytes(success | {"episodes": len(rows["seed"])})

    artifact = store.ensure(PILOT, digest(bank.manifest.spec), rates, "json")
    success = json.loads(store.read(artifact))
    if success["oracle"] < LEAST_ORACLE or success["random"] > MOST_RANDOM:
        raise RaycascadeError(
            f"On validation starts the oracle succeeds {success['oracle']:.0%} of the time and "
            f"random {success['random']:.0%}, but a seal needs {LEAST_ORACLE:.0%} or more and "
            f"{MOST_RANDOM:.0%} or less. Change the world's candidates or goal_distance."
        )
    return artifact
