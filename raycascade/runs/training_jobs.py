"""Making artifacts in Ray tasks, side by side, and keeping each as soon as it exists."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial

from raycascade.arrays import Arrays
from raycascade.artifacts import Artifact, Store, arrays_to_bytes
from raycascade.engine.cluster import Cluster
from raycascade.engine.tasks import run_tasks
from raycascade.progress import track
from raycascade.records import digest


@dataclass(frozen=True)
class TrainingJob:
    inputs: object
    """Everything that the result depends on: its digest is the cache key."""
    prepare: Callable[[], Callable[..., Arrays]]
    """Loads the data, and returns the function that a worker calls with its `device`."""
    epochs: int | None = None
    """If so, each call does one, given the last call's result. All but the last have `steps`."""


def train_all(
    cluster: Cluster,
    store: Store,
    label: str,
    jobs: Mapping[str, TrainingJob],
    *,
    on_gpus: bool = True,
) -> dict[str, Artifact]:
    """Work that is not `on_gpus` reserves none, and is not told a device."""
    keys = {name: digest(name, job.inputs) for name, job in jobs.items()}
    made: dict[str, Artifact] = {}
    for name in jobs:
        if stored := store.find(name, keys[name]):
            made[name] = stored
    missing = [name for name in jobs if name not in made]
    if not missing:
        return made

    progress = {name: store.progress(name, keys[name]) for name in missing}
    steps = {name: job.epochs or 1 for name, job in jobs.items()}
    done = sum(steps[name] for name in made)
    done += sum(int(arrays["steps"][0]) for arrays in progress.values() if arrays)
    unit = "epochs" if any(job.epochs for job in jobs.values()) else "fitted"

    def next_call(name: str, state: Arrays | None) -> Callable[..., Arrays]:
        function = jobs[name].prepare()
        return partial(function, state) if jobs[name].epochs else function

    with track(label, sum(steps.values()), unit, done) as advance:

        def keep(name: str, arrays: Arrays) -> Callable[..., Arrays] | None:
            """Store a call's result. Returns the job's next call, if it has one."""
            advance(1)
            if jobs[name].epochs and "steps" in arrays:
                store.keep_progress(name, keys[name], arrays)
                return next_call(name, arrays)
            made[name] = store.put(name, keys[name], arrays_to_bytes(arrays))
            if jobs[name].epochs:
                store.drop_progress(name, keys[name])
            return None

        first_calls = ((name, next_call(name, progress.pop(name))) for name in missing)
        gpu_share = cluster.request.model_gpu if on_gpus else 0
        for _ in run_tasks(cluster, first_calls, gpu_share, then=keep):
            pass
    return {name: made[name] for name in jobs}


def measure_alone[Measured](cluster: Cluster, label: str, job: Callable[..., Measured]) -> Measured:
    """A timing as the only task, with a whole GPU if there is one."""
    with track(label, 1, "measurement") as advance:
        ((_, measured),) = run_tasks(cluster, [(label, job)], gpu_share=1)
        advance(1)
    return measured
