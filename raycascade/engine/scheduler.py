"""Jobs through a series of pools, with bounds on the work in flight, on retries and on waiting.

An actor gets a call only when it can start it. So a call's time is its own, and an actor's death
counts only against the jobs that were running on it.
"""

import time
from collections import Counter, deque
from collections.abc import Callable, Generator, Iterable, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

from raycascade.engine.cluster import RETRIES
from raycascade.engine.failures import (
    POLL_S,
    Shortage,
    first_line,
    is_gpu_fault,
    plain_errors,
    root_cause,
)
from raycascade.engine.lazy_ray import ray
from raycascade.engine.pool import LoadFailed, Pool, PooledActor
from raycascade.errors import RESUMABLE, RaycascadeError
from raycascade.progress import say

# Calls are pure, so one that raised would raise again. The other failures may be bad luck.
ATTEMPTS = {"raised": 1, "hung": 2, "died": 1 + RETRIES, "lost": 20}
# A user's model makes its first call as part of loading.
_LOADING = "while loading or in its first call"


@dataclass(frozen=True)
class Step[Job]:
    name: str
    pool: Pool
    call: Callable[[Any, Job, Any], Any]
    """(actor, job, the previous step's result) -> the reference of a remote call."""
    timeout_s: float


class JobFailed(Exception):
    def __init__(self, job: Any, step: str, reason: str) -> None:
        super().__init__(f"The {step} {reason}")
        self.job = job
        self.step = step


@dataclass
class _JobState[Job]:
    job: Job
    step: int = 0
    value: Any = None
    """The previous step's result."""
    node: str | None = None
    """Where the previous step ran."""
    failures: Counter[str] = field(default_factory=Counter)
    """By their names in ATTEMPTS."""


@dataclass(frozen=True)
class _RunningCall[Job]:
    state: _JobState[Job]
    actor: PooledActor
    deadline: float


class Scheduler[Job]:
    def __init__(self, steps: Sequence[Step[Job]], patience_s: float, backlog: int = 0) -> None:
        """`backlog` jobs are taken beyond those that the pools have room for."""
        self._steps = steps
        self._backlog = backlog
        self._queues: list[deque[_JobState[Job]]] = [deque() for _ in steps]
        self._running: dict[Any, _RunningCall[Job]] = {}
        self._finished: deque[tuple[Job, Any]] = deque()
        needs = [min(step.pool.shapes, key=lambda shape: shape.cpus) for step in steps]
        self._shortages = [Shortage(need.cpus, need.gpus, patience_s) for need in needs]
        self._hung_loads: Counter[str] = Counter()
        self._supervise_at = 0.0

    def run(
        self, jobs: Iterable[Job], *, keep_pools: bool = False
    ) -> Generator[tuple[Job, Any], None, None]:
        """(job, the last step's result), as they finish. The pools end with it, unless kept."""
        source = iter(jobs)
        exhausted = False
        try:
            while not exhausted or self._in_flight or self._finished:
                # A generator may be slow to yield, and the actors need work in the meantime.
                wanted = self._room if isinstance(jobs, Sequence) else min(1, self._room)
                admitted = [_JobState(job) for job in islice(source, wanted)]
                exhausted = exhausted or len(admitted) < wanted
                self._queues[0] += admitted
                self._dispatch()
                while self._finished:
                    yield self._finished.popleft()
                if self._in_flight:
                    can_admit = not exhausted and self._room > 0
                    # Until `_supervise` has started the actors, there is nothing to wait for.
                    self._collect(block=self._supervise_at > 0 and not can_admit)
                    self._supervise()
                    self._dispatch()
        finally:
            if not keep_pools:
                for step in self._steps:
                    step.pool.close()

    @property
    def _in_flight(self) -> int:
        return len(self._running) + sum(map(len, self._queues))

    @property
    def _room(self) -> int:
        first, *later = (step.pool for step in self._steps)
        # Work ahead of a pool that is still loading would take its cores.
        ahead = sum(2 * pool.slots for pool in later if pool.has_ready_actor)
        return max(0, first.slots + ahead + self._backlog - self._in_flight)

    def _dispatch(self) -> None:
        for step, queue in zip(self._steps, self._queues, strict=True):
            while queue:
                actor = step.pool.acquire(near=queue[0].node)
                if actor is None:
                    break
                state = queue.popleft()
                reference = step.call(actor.handle, state.job, state.value)
                deadline = time.monotonic() + step.timeout_s
                self._running[reference] = _RunningCall(state, actor, deadline)

    def _collect(self, *, block: bool) -> None:
        step_of_check = {call: step for step in self._steps for call in step.pool.readiness_checks}
        pending = [*self._running, *step_of_check]
        if not pending:
            self._supervise_at = 0
            return
        if block:
            ray.wait(pending, timeout=POLL_S)
        ready, _ = ray.wait(pending, num_returns=len(pending), timeout=0)
        for reference in ready:
            if reference in self._running:
                self._receive(reference)
            else:
                self._finish_readiness_check(step_of_check[reference], reference)

    def _finish_readiness_check(self, step: Step[Job], reference: Any) -> None:
        if reference not in step.pool.readiness_checks:
            return  # Its actor has been killed since.
        try:
            step.pool.finish_check(reference)
        except LoadFailed as failure:
            raise RaycascadeError(
                f"The {step.name} died {_LOADING} ({failure}). {RESUMABLE}"
            ) from None

    def _receive(self, reference: Any) -> None:
        call = self._running.pop(reference)
        state = call.state
        pool = self._steps[state.step].pool
        pool.release(call.actor)
        errors = ray.exceptions
        with plain_errors():
            try:
                state.value = ray.get(reference)
            except errors.RayError as error:
                cause = root_cause(error)
                if isinstance(cause, RaycascadeError | ModuleNotFoundError | errors.OutOfDiskError):
                    raise
                if isinstance(cause, errors.ObjectLostError):
                    self._retry(state, "lost", f"lost its data ({first_line(cause)})")
                elif isinstance(cause, errors.RayError) or is_gpu_fault(cause):
                    pool.replace(call.actor)
                    self._retry(state, "died", f"died ({first_line(cause)})")
                else:
                    self._retry(state, "raised", f"raised {cause!r}")
                return
        state.node = call.actor.node
        state.step += 1
        if state.step < len(self._steps):
            self._queues[state.step].append(state)
        else:
            self._finished.append((state.job, state.value))

    def _supervise(self) -> None:
        """Follows `_collect` at once, so time spent outside this loop counts against no call."""
        now = time.monotonic()
        if now < self._supervise_at:
            return
        self._supervise_at = now + POLL_S
        for reference, call in list(self._running.items()):
            if now > call.deadline:
                del self._running[reference]
                step = self._steps[call.state.step]
                step.pool.replace(call.actor)
                self._retry(call.state, "hung", f"gave no result in {step.timeout_s:g} s")
        stages = list(zip(self._steps, self._queues, self._shortages, strict=True))
        # The last step takes longest to load, so it gets the workers that Ray has started ahead.
        for step, queue, shortage in reversed(stages):
            self._replace_hung_loaders(step)
            step.pool.resize()
            shortage.note(waiting=bool(queue) and not step.pool.has_started)

    def _replace_hung_loaders(self, step: Step[Job]) -> None:
        if step.pool.has_ready_actor:
            self._hung_loads[step.name] = 0
        for actor in step.pool.loading_for(step.timeout_s):
            step.pool.replace(actor)
            self._hung_loads[step.name] += 1
            is_last_attempt = self._hung_loads[step.name] >= ATTEMPTS["hung"]
            if is_last_attempt and not step.pool.has_ready_actor:
                raise RaycascadeError(
                    f"The {step.name} hung {_LOADING}: it gave no result in {step.timeout_s:g} s. "
                    f"If it is only slow, raise --timeout. {RESUMABLE}"
                )
            say(f"The {step.name} hung {_LOADING}. Starting it again.")

    def _retry(self, state: _JobState[Job], failure: str, reason: str) -> None:
        name = self._steps[state.step].name
        state.failures[failure] += 1
        if state.failures[failure] >= ATTEMPTS[failure]:
            raise JobFailed(state.job, name, reason)
        happened = "lost its data" if failure == "lost" else failure
        say(f"One {name} call {happened}. Trying it again.")
        # From the first step, since a step's result lives only as long as the actor that made it.
        self._queues[0].appendleft(_JobState(state.job, failures=state.failures))
        self._supervise_at = min(self._supervise_at, time.monotonic())
