"""Jobs through a series of pools, with bounds on the work in flight, on retries and on waiting.

An actor gets a call only when it can start it. So a call's time is its own, and a death is laid
at the door of the jobs that were running.
"""

import time
from collections import Counter, deque
from collections.abc import Callable, Generator, Iterable, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import Any, Generic, TypeVar

import ray
from ray.exceptions import ObjectLostError, OutOfDiskError, RayError

from raycascade.engine.cluster import RETRIES
from raycascade.engine.failures import (
    POLL_S,
    Shortage,
    first_line,
    is_gpu_fault,
    plain_errors,
    root_cause,
)
from raycascade.engine.pool import LoadFailed, Member, Pool
from raycascade.errors import RESUMABLE, RaycascadeError
from raycascade.progress import say

Job = TypeVar("Job")

# Calls are pure, so one that raised would raise again. The other mishaps may be bad luck.
ATTEMPTS = {"raised": 1, "hung": 2, "died": 1 + RETRIES, "lost": 20}
# A user's model makes its first call as part of loading.
_LOADING = "while loading or in its first call"


@dataclass(frozen=True)
class Step(Generic[Job]):
    name: str
    pool: Pool
    call: Callable[[Any, Job, Any], Any]
    """(actor, job, the previous step's result) -> the reference of a remote call."""
    timeout_s: float


class JobFailed(Exception):
    def __init__(self, job: Any, step: str, reason: str) -> None:
        super().__init__(f"The {step} {reason}")
        self.job, self.step = job, step


@dataclass
class _Flight(Generic[Job]):
    job: Job
    step: int = 0
    value: Any = None
    node: str | None = None
    mishaps: Counter[str] = field(default_factory=Counter)


class Scheduler(Generic[Job]):
    def __init__(self, steps: Sequence[Step[Job]], patience_s: float, backlog: int = 0) -> None:
        """`backlog` jobs are taken beyond those that the pools have room for."""
        self._steps, self._backlog = steps, backlog
        self._queues: list[deque[_Flight[Job]]] = [deque() for _ in steps]
        self._running: dict[Any, tuple[_Flight[Job], Member, float]] = {}
        self._finished: deque[tuple[Job, Any]] = deque()
        needs = [min(step.pool.shapes, key=lambda shape: shape.cpus) for step in steps]
        self._shortages = [Shortage(need.cpus, need.gpus, patience_s) for need in needs]
        self._hung_loads: Counter[str] = Counter()
        self._next_check = 0.0

    def run(
        self, jobs: Iterable[Job], *, keep_pools: bool = False
    ) -> Generator[tuple[Job, Any], None, None]:
        """(job, the last step's result), as they finish. The pools end with it, unless kept."""
        source, exhausted = iter(jobs), False
        try:
            while not exhausted or self._in_flight or self._finished:
                # A generator may be slow to yield, and the actors need work in the meantime.
                wanted = self._room if isinstance(jobs, Sequence) else min(1, self._room)
                admitted = [_Flight(job) for job in islice(source, wanted)]
                exhausted = exhausted or len(admitted) < wanted
                self._queues[0] += admitted
                self._dispatch()
                while self._finished:
                    yield self._finished.popleft()
                if self._in_flight:
                    self._collect(block=self._next_check > 0 and (exhausted or not self._room))
                    self._check()
                    self._dispatch()
        finally:
            for step in () if keep_pools else self._steps:
                step.pool.close()

    @property
    def _in_flight(self) -> int:
        return len(self._running) + sum(map(len, self._queues))

    @property
    def _room(self) -> int:
        first, *later = (step.pool.slots for step in self._steps)
        return max(0, first + 2 * sum(later) + self._backlog - self._in_flight)

    def _dispatch(self) -> None:
        for step, queue in zip(self._steps, self._queues, strict=True):
            while queue and (member := step.pool.take(queue[0].node)):
                flight = queue.popleft()
                reference = step.call(member.actor, flight.job, flight.value)
                self._running[reference] = flight, member, time.monotonic() + step.timeout_s

    def _collect(self, *, block: bool) -> None:
        roll_calls = {call: step for step in self._steps for call in step.pool.roll_call}
        pending = [*self._running, *roll_calls]
        if not pending:
            self._next_check = 0
            return
        if block:
            ray.wait(pending, timeout=POLL_S)
        for reference in ray.wait(pending, num_returns=len(pending), timeout=0)[0]:
            if reference in self._running:
                self._receive(reference)
            elif reference in roll_calls[reference].pool.roll_call:
                self._hear(roll_calls[reference], reference)

    def _hear(self, step: Step[Job], reference: Any) -> None:
        try:
            step.pool.hear(reference)
        except LoadFailed as failure:
            raise RaycascadeError(
                f"The {step.name} died {_LOADING} ({failure}). {RESUMABLE}"
            ) from None

    def _receive(self, reference: Any) -> None:
        flight, member, _ = self._running.pop(reference)
        pool = self._steps[flight.step].pool
        pool.give_back(member)
        with plain_errors():
            try:
                flight.value, flight.node = ray.get(reference), member.node
            except RayError as error:
                cause = root_cause(error)
                if isinstance(cause, RaycascadeError | ModuleNotFoundError | OutOfDiskError):
                    raise
                if isinstance(cause, ObjectLostError):
                    self._retry(flight, "lost", f"lost its data ({first_line(cause)})")
                elif isinstance(cause, RayError) or is_gpu_fault(cause):
                    pool.replace(member)
                    self._retry(flight, "died", f"died ({first_line(cause)})")
                else:
                    self._retry(flight, "raised", f"raised {cause!r}")
                return
        flight.step += 1
        if flight.step < len(self._steps):
            self._queues[flight.step].append(flight)
        else:
            self._finished.append((flight.job, flight.value))

    def _check(self) -> None:
        """Follows `_collect` at once, so time spent outside this loop counts against no call."""
        now = time.monotonic()
        if now < self._next_check:
            return
        self._next_check = now + POLL_S
        for reference, (flight, member, deadline) in list(self._running.items()):
            if now > deadline:
                del self._running[reference]
                step = self._steps[flight.step]
                step.pool.replace(member)
                self._retry(flight, "hung", f"gave no result in {step.timeout_s:g} s")
        for step, queue, shortage in zip(self._steps, self._queues, self._shortages, strict=True):
            self._replace_hung_loaders(step)
            step.pool.resize()
            shortage.note(waiting=bool(queue) and not step.pool.has_started)

    def _replace_hung_loaders(self, step: Step[Job]) -> None:
        if step.pool.is_staffed:
            self._hung_loads[step.name] = 0
        for member in step.pool.loading_for(step.timeout_s):
            step.pool.replace(member)
            self._hung_loads[step.name] += 1
            if self._hung_loads[step.name] >= ATTEMPTS["hung"] and not step.pool.is_staffed:
                raise RaycascadeError(
                    f"The {step.name} hung {_LOADING}: it gave no result in {step.timeout_s:g} s. "
                    f"If it is only slow, raise --timeout. {RESUMABLE}"
                )
            say(f"The {step.name} hung {_LOADING}. Starting it again.")

    def _retry(self, flight: _Flight[Job], mishap: str, reason: str) -> None:
        name = self._steps[flight.step].name
        flight.mishaps[mishap] += 1
        if flight.mishaps[mishap] >= ATTEMPTS[mishap]:
            raise JobFailed(flight.job, name, reason)
        say(f"One {name} call {mishap.replace('lost', 'lost its data')}. Trying it again.")
        # From the first step, since a step's result lives only as long as the actor that made it.
        self._queues[0].appendleft(_Flight(flight.job, mishaps=flight.mishaps))
        self._next_check = min(self._next_check, time.monotonic())
