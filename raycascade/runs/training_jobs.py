"""Making artifacts in Ray tasks, side by side, and keeping each as soon as it exists."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

from raycascade.arrays import Arrays
from raycascade.artifacts import Artifact, Store, arrays_to_bytes
from raycascade.engine.cluster import Cluster
from raycascade.engine.tasks import run_tasks
from raycascade.progress import track
from raycascade.records import digest

Measured = TypeVar("Measured")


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
    fits: Mapping[str, TrainingJob],
    *,
    on_gpus: bool = True,
) -> dict[str, Artifact]:
    """Work that is not `on_gpus` reserves none, and is not told a device."""
    keys = {name: digest(name, fit.inputs) for name, fit in fits.items()}
    made = {name: found for name in fits if (found := store.find(name, keys[name]))}
    progress = {name: store.progress(name, keys[name]) for name in fits if name not in made}
    if progress:
        steps = {name: fit.epochs or 1 for name, fit in fits.items()}
        done = sum(steps[name] for name in made)
        done += sum(int(arrays["steps"][0]) for arrays in progress.values() if arrays)
        unit = "epochs" if any(fit.epochs for fit in fits.values()) else "fitted"

        def call(name: str, state: Arrays | None) -> Callable[..., Arrays]:
            function = fits[name].prepare()
            return partial(function, state) if fits[name].epochs else function

        with track(label, sum(steps.values()), unit, done) as advance:

            def keep(name: str, arrays: Arrays) -> Callable[..., Arrays] | None:
                advance(1)
                if fits[name].epochs and "steps" in arrays:
                    store.keep_progress(name, keys[name], arrays)
                    return call(name, arrays)
                made[name] = store.put(name, keys[name], arrays_to_bytes(arrays))
                if fits[name].epochs:
                    store.drop_progress(name, keys[name])
                return None

            first_calls = ((name, call(name, progress.pop(name))) for name in list(progress))
            for _ in run_tasks(
                cluster, first_calls, on_gpus * cluster.request.model_gpu, then=keep
            ):
                pass
    return {name: made[name] for name in fits}


def measure_alone(cluster: Cluster, label: str, job: Callable[..., Measured]) -> Measured:
    """A timing as the only task, with a whole GPU if there is one."""
    with track(label, 1, "measurement") as advance:
        ((_, measured),) = run_tasks(cluster, [(label, job)], gpu_share=1)
        advance(1)
    return measured
