"""Independent functions as Ray tasks."""

from collections import deque
from collections.abc import Callable, Hashable, Iterable, Iterator
from functools import partial
from itertools import chain, islice
from typing import Any

from raycascade.devices.hardware import prepare_device
from raycascade.engine.cluster import RETRIES, Cluster
from raycascade.engine.failures import POLL_S, Shortage, plain_errors
from raycascade.engine.gpus import only_reserved_gpus
from raycascade.engine.lazy_ray import ray
from raycascade.engine.plans import gpu_slots


def _task[Result](function: Callable[[], Result], device: str) -> Iterator[Result | None]:
    yield None  # Tells a task that runs from one that waits for a core.
    with only_reserved_gpus():
        prepare_device(device)
        result = function()
    yield result


def run_tasks[Key: Hashable, Result](
    cluster: Cluster,
    jobs: Iterable[tuple[Key, Callable[..., Result]]],
    gpu_share: float = 0,
    then: Callable[[Key, Result], Callable[..., Result] | None] = lambda *_: None,
) -> Iterator[tuple[Key, Result]]:
    """Call each function on a core of its own. With a `gpu_share`, it is also told its `device`.

    A job is taken from `jobs` only when there is a core for it. If `then` makes another
    function of a result, the job goes on with that, once the others have had a turn.
    """
    gpus = cluster.gpu_share(gpu_share)
    # By default each call on a GPU gets a new process. One that is kept stays on its first GPU.
    max_calls = 1 if gpus and not cluster.has_single_gpu_nodes else 0  # 0 is no limit.
    task: Any = ray.remote(num_gpus=gpus, max_retries=RETRIES, max_calls=max_calls)(_task)
    shortage = Shortage(1, gpus, cluster.request.patience_s)
    device = cluster.device if gpu_share else "cpu"
    keywords = {"device": device} if gpu_share else {}
    running: dict[Any, Key] = {}
    begun: set[Any] = set()
    jobs = iter(jobs)
    follow_ups: deque[tuple[Key, Callable[..., Result]]] = deque()
    while True:
        due = chain(jobs, (follow_ups.popleft() for _ in range(len(follow_ups))))
        slots = cluster.cpus
        if gpus:
            slots = min(slots, gpu_slots(cluster.nodes(), gpus))
        free_slots = max(0, slots - len(running))
        for key, function in islice(due, free_slots):
            call = task.remote(partial(function, **keywords), device)
            running[call] = key
        if not running:
            return
        ready: list[Any] = ray.wait(list(running), timeout=POLL_S)[0]
        is_progressing = ready or (begun and cluster.can_run(1, gpus))
        shortage.note(waiting=not is_progressing)
        for call in ready:
            with plain_errors():
                result = ray.get(next(call))
            if call not in begun:  # A task's first value only says that it has begun.
                begun.add(call)
                continue
            begun.remove(call)
            key = running.pop(call)
            if follow_up := then(key, result):
                follow_ups.append((key, follow_up))
            else:
                yield key, result
