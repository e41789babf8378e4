"""Actors of one class, kept to a plan as they die and as nodes come and go."""

import time
from collections import Counter, deque
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from raycascade.engine.cluster import RETRIES
from raycascade.engine.failures import first_line, is_gpu_fault, plain_errors, root_cause
from raycascade.engine.lazy_ray import ray

CROWDED_AFTER_S = 30.0


@dataclass(frozen=True)
class Shape:
    """What one actor reserves."""

    cpus: int = 0
    gpus: float = 0
    threads: int = 1
    """How many calls it takes at once."""
    node: str | None = None
    """Where it should run. One that reserves nothing could otherwise land on the head."""


@dataclass(eq=False)
class PooledActor:
    handle: Any
    shape: Shape
    node: str | None = None
    """Where it runs, once it has answered."""
    loading_since: float | None = None
    is_loaded: bool = False
    calls: int = 0


class LoadFailed(Exception):
    """Actors keep dying while they load."""


class Pool:
    def __init__(
        self,
        kind: type,
        plan: Callable[[], list[Shape]],
        *arguments: object,
        crowded: Callable[[], list[Shape]] | None = None,
    ) -> None:
        """`crowded` plans smaller actors, for when others' work leaves no room for `plan`'s."""
        self._kind: Any = ray.remote(kind)
        self._plan = plan
        self._crowded_plan = crowded
        self._arguments = arguments
        self._actors: set[PooledActor] = set()
        self._free_slots: dict[str | None, deque[PooledActor]] = {}
        """For each node, an actor once for each further call that it can take."""
        self._failed_starts = 0
        self._last_ready_at = time.monotonic()
        self._replan()
        self.readiness_checks: dict[Any, PooledActor] = {}
        """Pending calls of `node` or `load`. An actor gets no work until its call has returned."""

    @property
    def has_ready_actor(self) -> bool:
        return len(self._actors) > len(self.readiness_checks)

    @property
    def has_started(self) -> bool:
        """Whether the cluster has found room for an actor, which may still be loading."""
        return self.has_ready_actor or any(actor.loading_since for actor in self._actors)

    def loading_for(self, seconds: float) -> list[PooledActor]:
        since = time.monotonic() - seconds
        return [
            actor for actor in self._actors if actor.loading_since and actor.loading_since < since
        ]

    def resize(self) -> None:
        """Plan again, end idle actors that the plan has no place for, and start missing ones."""
        self._switch_plan_if_crowded()
        self._replan()
        missing = Counter(self.shapes)
        for actor in sorted(self._actors, key=_most_useful_first):
            missing[actor.shape] -= 1
            if missing[actor.shape] < 0 and not actor.calls:
                self._kill(actor)
        # The largest first, before smaller ones break up the nodes that they need.
        for shape in sorted(missing.elements(), key=lambda shape: -shape.cpus):
            self._start(shape)

    def finish_check(self, reference: Any) -> None:
        """Take the result of a readiness check: an actor has started, or it has loaded."""
        actor = self.readiness_checks.pop(reference)
        with plain_errors():
            try:
                answer = ray.get(reference)
            except ray.exceptions.RayError as error:
                self._handle_failed_check(actor, error)
                return
        actor.node = actor.node or answer
        if not actor.is_loaded and not actor.loading_since:
            actor.loading_since = time.monotonic()
            self.readiness_checks[actor.handle.load.remote()] = actor
            return
        actor.is_loaded = True
        actor.loading_since = None
        self._failed_starts = 0
        self._free_slots.setdefault(actor.node, deque()).extend([actor] * actor.shape.threads)

    def acquire(self, near: str | None) -> PooledActor | None:
        """An actor with room for a call, on the node `near` if there is one."""
        if not self._free_slots:
            return None
        node = near if near in self._free_slots else next(iter(self._free_slots))
        actor = self._free_slots[node].popleft()
        if not self._free_slots[node]:
            del self._free_slots[node]
        actor.calls += 1
        return actor

    def release(self, actor: PooledActor) -> None:
        actor.calls -= 1
        if actor in self._actors:
            self._free_slots.setdefault(actor.node, deque()).append(actor)

    def replace(self, actor: PooledActor) -> None:
        """End an actor that died or hung. The next `resize` starts another."""
        self._kill(actor)
        # Its node may be gone, and a job should not lose an attempt to each idle actor there.
        idle = {other for other in self._free_slots.get(actor.node, ()) if not other.calls}
        for neighbour in idle:
            self._remove_free_slots(neighbour)
            self.readiness_checks[neighbour.handle.node.remote()] = neighbour

    def close(self) -> None:
        """Idle actors would hold their CPUs."""
        for actor in self._actors:
            ray.kill(actor.handle)

    def _switch_plan_if_crowded(self) -> None:
        if self.has_ready_actor:
            self._last_ready_at = time.monotonic()
        overdue = time.monotonic() - self._last_ready_at > CROWDED_AFTER_S
        if self._crowded_plan and overdue and ray.available_resources().get("CPU", 0) >= 1:
            self._plan = self._crowded_plan

    def _replan(self) -> None:
        self.shapes = self._plan()
        self.slots = sum(shape.threads for shape in self.shapes)

    def _start(self, shape: Shape) -> None:
        strategies = ray.util.scheduling_strategies
        strategy = shape.node and strategies.NodeAffinitySchedulingStrategy(shape.node, soft=True)
        handle = self._kind.options(
            num_cpus=shape.cpus,
            num_gpus=shape.gpus,
            max_concurrency=shape.threads,
            scheduling_strategy=strategy,
        ).remote(*self._arguments)
        actor = PooledActor(handle, shape)
        self._actors.add(actor)
        self.readiness_checks[handle.node.remote()] = actor

    def _handle_failed_check(self, actor: PooledActor, error: Exception) -> None:
        """Raises unless another actor might do better."""
        cause = root_cause(error)
        has_died = isinstance(cause, ray.exceptions.RayError)
        if not has_died and not is_gpu_fault(cause):
            raise error  # It could not load, and the next would fare no better.
        self._kill(actor)
        if not actor.is_loaded:
            self._failed_starts += 1
        if self._failed_starts <= RETRIES * len(self.shapes) or self.has_ready_actor:
            return
        if has_died and actor.loading_since:
            raise LoadFailed(first_line(cause))
        raise error

    def _kill(self, actor: PooledActor) -> None:
        self._actors.discard(actor)
        self._remove_free_slots(actor)
        self.readiness_checks = {
            call: other for call, other in self.readiness_checks.items() if other is not actor
        }
        ray.kill(actor.handle)

    def _remove_free_slots(self, actor: PooledActor) -> None:
        on_node = self._free_slots.pop(actor.node, ())
        others = deque(other for other in on_node if other is not actor)
        if others:
            self._free_slots[actor.node] = others


def _most_useful_first(actor: PooledActor) -> tuple[bool, bool, bool]:
    """A sort key: loaded actors, then started ones, and busy ones before idle ones."""
    return not actor.is_loaded, not actor.node, not actor.calls
