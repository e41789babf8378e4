"""Running a user's model over a bank, and keeping its outputs shard by shard."""

import numpy as np

from raycascade.arrays import Arrays
from raycascade.artifacts import SHORT, Store
from raycascade.banks.bank import Bank
from raycascade.engine.cluster import Cluster
from raycascade.engine.model_runner import ModelRunner
from raycascade.errors import RaycascadeError
from raycascade.evaluation.kept import kept
from raycascade.evaluation.outputs import ModelOutputs, is_privileged
from raycascade.models.loaded import TIMING_S
from raycascade.models.observation_cache import ObservationCache
from raycascade.models.spec import ModelSpec
from raycascade.models.trial import TIMED_STATES, TRIAL_STATES, Profile
from raycascade.progress import track
from raycascade.records import digest
from raycascade.sims.contract import Tasks
from raycascade.storage.files import Location, children, overlapped

# A training loop wants the regret, and should not wait for a precise latency.
BRIEF_TIMING_S = 0.01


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
    cluster: Cluster,
    bank: Bank,
    spec: ModelSpec,
    tasks: Tasks,
    folder: Location,
    *,
    has_report: bool,
) -> ModelOutputs:
    manifest = bank.manifest
    world = manifest.world
    head = bank.head(TRIAL_STATES if world.traits.has_image_states else TIMED_STATES)
    arguments = spec.reference.arguments
    with ModelRunner(cluster, spec, tasks, world, head) as runner:
        # A user's simulator may draw otherwise by the next call.
        cache = None if world.simulator_code else kept(bank, "observations", ObservationCache)
        runner.begin_without_ray(cache)
        profile = runner.profile
        renderer = [reference.present_sha256 for reference in world.simulator_code]
        setting = manifest.spec, tasks.identity, renderer, profile.device
        identity = spec.reference.name, arguments, profile.hashes, profile.settings_sha256, setting
        stored = StoredOutputs(folder, spec.label, identity, profile)
        _run_missing_shards(runner, bank, stored, spec.label)
        if not profile.agrees_with(stored.read(0)[profile.kind]):
            raise RaycascadeError(
                f"The model '{spec.label}' is not consistent: on seed {head['seed'][0]} or those "
                f"after it, its {profile.kind} changed in a batch of {profile.batch_size}."
            )
        is_brief = runner.is_in_this_process and not has_report
        times = runner.milliseconds(world, head, BRIEF_TIMING_S if is_brief else TIMING_S)
    median, p90 = np.quantile(times, [0.5, 0.9]).tolist()
    facts = {
        "latency_ms": median,
        "latency_p90_ms": p90,
        "device": profile.device,
        "source": spec.reference.target,
        "arguments": arguments,
        "inputs": list(profile.inputs),
        "privileged": is_privileged(world, profile.inputs),
        "stochastic": profile.stochastic,
        **profile.hashes,
    }
    return ModelOutputs(spec.label, spec.method, stored.read, facts)


def _run_missing_shards(runner: ModelRunner, bank: Bank, stored: StoredOutputs, label: str) -> None:
    manifest = bank.manifest
    indices = range(manifest.shard_count)
    found = overlapped(lambda index: stored.get(index) is not None, indices)
    missing = [index for index, is_found in zip(indices, found, strict=True) if not is_found]
    states = sum(manifest.shards[index].states for index in missing)
    shards = zip(missing, overlapped(bank.rows, missing), strict=True)
    jobs = ((index, manifest.world, rows) for index, rows in shards)
    with track(label, manifest.states, "states", manifest.states - states) as advance:
        done = runner.outputs(jobs, states, advance, futures=True)
        for _ in overlapped(lambda shard: stored.put(*shard), done):
            pass
