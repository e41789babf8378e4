"""Running a user's model over a bank, and keeping its outputs shard by shard."""

import numpy as np

from raycascade.arrays import Arrays
from raycascade.artifacts import SHORT, Store
from raycascade.banks.bank import Bank
from raycascade.banks.shards import from_parquet
from raycascade.engine.cluster import Cluster
from raycascade.engine.model_actors import ModelActors
from raycascade.errors import RaycascadeError
from raycascade.evaluation.outputs import ModelOutputs, is_privileged
from raycascade.models.spec import ModelSpec
from raycascade.models.trial import TIMED_STATES, TRIAL_STATES, Profile
from raycascade.progress import track
from raycascade.records import digest
from raycascade.sims.contract import Tasks
from raycascade.storage.files import Location, children, overlapped


def _outputs_folder(label: str) -> str:
    return f"outputs/{digest(label)[:SHORT]}"


def discard_outputs(folder: Location, label: str) -> None:
    """No hash sees all that a model reads, so outputs are reused only at the user's word."""
    for file in children(folder / _outputs_folder(label)):
        file.unlink(missing_ok=True)


class StoredOutputs:
    """One model's outputs, by shard. Those of a model that has visibly changed are not found."""

    def __init__(self, folder: Location, label: str, identity: object, profile: Profile) -> None:
        self._store, self._key = Store(folder, _outputs_folder(label)), digest(identity)
        trial = self.get("trial")
        if trial is None or not profile.agrees_with(trial["outputs"]):
            discard_outputs(folder, label)
            self.put("trial", {"outputs": profile.outputs})

    def get(self, name: object) -> Arrays | None:
        return self._store.progress(str(name), self._key)

    def put(self, name: object, arrays: Arrays) -> None:
        self._store.keep_progress(str(name), self._key, arrays)

    def read(self, name: object) -> Arrays:
        if (arrays := self.get(name)) is None:
            raise RaycascadeError("Stored outputs were changed or removed. Run the command again.")
        return arrays


def run_model(
    cluster: Cluster, bank: Bank, spec: ModelSpec, tasks: Tasks, folder: Location
) -> ModelOutputs:
    manifest = bank.manifest
    world = manifest.world
    head = bank.head(TRIAL_STATES if world.traits.has_image_states else TIMED_STATES)
    arguments = spec.reference.arguments
    with ModelActors(cluster, spec, tasks, world, head) as actors:
        profile = actors.profile
        renderer = [reference.present_sha256 for reference in world.simulator_code]
        setting = manifest.spec, tasks.identity, renderer, cluster.device
        identity = spec.reference.name, arguments, profile.hashes, profile.settings_sha256, setting
        kept = StoredOutputs(folder, spec.label, identity, profile)
        _run_missing_shards(actors, bank, kept, spec.label)
        if not profile.agrees_with(kept.read(0)[profile.kind]):
            raise RaycascadeError(
                f"The model '{spec.label}' is not consistent: on seed {head['seed'][0]} or those "
                f"after it, its {profile.kind} changed in a batch of {profile.batch_size}."
            )
        median, p90 = np.quantile(actors.milliseconds(world, head), [0.5, 0.9]).tolist()
    facts = {
        "latency_ms": median,
        "latency_p90_ms": p90,
        "device": cluster.device,
        "source": spec.reference.target,
        "arguments": arguments,
        "inputs": list(profile.inputs),
        "privileged": is_privileged(world, profile.inputs),
        "stochastic": profile.stochastic,
        **profile.hashes,
    }
    return ModelOutputs(spec.label, spec.method, kept.read, facts)


def _run_missing_shards(actors: ModelActors, bank: Bank, kept: StoredOutputs, label: str) -> None:
    manifest = bank.manifest
    indices = range(manifest.shard_count)
    stored = overlapped(lambda index: kept.get(index) is not None, indices)
    missing = [index for index, found in zip(indices, stored, strict=True) if not found]
    states = sum(manifest.shards[index].states for index in missing)
    shards = zip(missing, overlapped(bank.shard_bytes, missing), strict=True)
    jobs = ((index, manifest.world, from_parquet(data)) for index, data in shards)
    with track(label, manifest.states, "states", manifest.states - states) as advance:
        done = actors.outputs(jobs, states, advance, futures=True)
        for _ in overlapped(lambda shard: kept.put(*shard), done):
            pass
