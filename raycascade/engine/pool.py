"""Bounded streams of remote calls."""

from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import Any, Self, TypeVar

import ray

from raycascade.engine.cluster import Cluster, fetch

Job = TypeVar("Job")
Key = TypeVar("Key", bound=Hashable)
Result = TypeVar("Result")

# Every call is a pure function of its arguments, so running one twice is harmless.
RETRIES = 2


def as_completed(
    jobs: Iterable[Job], submit: Callable[[Job], Any], limit: int
) -> Iterator[tuple[Job, Any]]:
    """(job, result) as results come in. With `limit` jobs in flight, no more are submitted."""
    in_flight: dict[Any, Job] = {}

    def next_result() -> tuple[Job, Any]:
        (ready,), _ = ray.wait(list(in_flight))
        return in_flight.pop(ready), fetch(ready)

    for job in jobs:
        in_flight[submit(job)] = job
        if len(in_flight) >= limit:
            yield next_result()
    while in_flight:
        yield next_result()


class Parcel:
    """A large value, stored in the cluster once and kept there while this object lives."""

    def __init__(self, value: object) -> None:
        self._reference = ray.put(value)

    def open(self) -> Any:
        return ray.get(self._reference)


class Pool:
    """Actors of one class, which end with the `with` block: idle actors would hold their CPUs."""

    def __init__(self, kind: type, size: int, *arguments: object, **options: Any) -> None:
        remote: Any = ray.remote(max_restarts=RETRIES, max_task_retries=RETRIES, **options)(kind)
        self._actors = [remote.remote(*arguments) for _ in range(size)]
        self._loads = [0] * size
        self._assigned: dict[Hashable, int] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for actor in self._actors:
            ray.kill(actor)

    def assign(self, job: Hashable) -> Any:
        """The least busy actor, which counts as busier until the job is released."""
        slot = self._assigned[job] = self._loads.index(min(self._loads))
        self._loads[slot] += 1
        return self._actors[slot]

    def release(self, job: Hashable) -> None:
        self._loads[self._assigned.pop(job)] -= 1


def _call(function: Callable[..., Result], keywords: dict[str, str]) -> Result:
    return function(**keywords)


def run_tasks(
    cluster: Cluster, jobs: Iterable[tuple[Key, Callable[..., Result]]], gpu_share: float = 0
) -> Iterator[tuple[Key, Result]]:
    """Call each function on a core of its own. With a `gpu_share`, it is also told its `device`."""
    capacity = cluster.capacity
    task: Any = ray.remote(num_gpus=capacity.gpu_share(gpu_share), max_retries=RETRIES)(_call)
    keywords = {"device": capacity.device} if gpu_share else {}
    results = as_completed(jobs, lambda job: task.remote(job[1], keywords), capacity.workers)
    return ((key, result) for (key, _), result in results)
