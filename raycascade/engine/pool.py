"""Actors of one class, kept to a plan as they die and as nodes come and go."""

import time
from collections import Counter, deque
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import ray
from ray.exceptions import RayError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from raycascade.engine.cluster import RETRIES
from raycascade.engine.failures import first_line, is_gpu_fault, plain_errors, root_cause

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
class Member:
    actor: Any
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
        self._plan, self._arguments = plan, arguments
        self._members: set[Member] = set()
        self._free: dict[str | None, deque[Member]] = {}
        """For each node, a member once for each further call that it can take."""
        self._failed_starts = 0
        self._crowded, self._last_staffed = crowded, time.monotonic()
        self._replan()
        self.roll_call: dict[Any, Member] = {}
        """Members that get no work until this call of theirs has come back."""

    @property
    def is_staffed(self) -> bool:
        return len(self._members) > len(self.roll_call)

    @property
    def has_started(self) -> bool:
        """Whether the cluster has found room for a member, which may still be loading."""
        return self.is_staffed or any(member.loading_since for member in self._members)

    def loading_for(self, seconds: float) -> list[Member]:
        since = time.monotonic() - seconds
        return [m for m in self._members if m.loading_since and m.loading_since < since]

    def resize(self) -> None:
        if self.is_staffed:
            self._last_staffed = time.monotonic()
        overdue = time.monotonic() - self._last_staffed > CROWDED_AFTER_S
        if self._crowded and overdue and ray.available_resources().get("CPU", 0) >= 1:
            self._plan = self._crowded
        self._replan()
        missing = Counter(self.shapes)
        # Of more than the plan has, those that never started go first.
        for member in sorted(
            self._members, key=lambda m: (not m.is_loaded, not m.node, not m.calls)
        ):
            missing[member.shape] -= 1
            if missing[member.shape] < 0 and not member.calls:
                self._dismiss(member)
        # The largest first, before smaller ones break up the nodes that they need.
        for shape in sorted(missing.elements(), key=lambda shape: -shape.cpus):
            strategy = shape.node and NodeAffinitySchedulingStrategy(shape.node, soft=True)
            actor = self._kind.options(
                num_cpus=shape.cpus,
                num_gpus=shape.gpus,
                max_concurrency=shape.threads,
                scheduling_strategy=strategy,
            ).remote(*self._arguments)
            self._members.add(member := Member(actor, shape))
            self.roll_call[actor.node.remote()] = member

    def hear(self, reference: Any) -> None:
        """Take the answer to a roll call: a member has started, or it has loaded."""
        member = self.roll_call.pop(reference)
        with plain_errors():
            try:
                answer = ray.get(reference)
            except RayError as error:
                self._lose(member, error)
                return
        member.node = member.node or answer
        if not member.is_loaded and not member.loading_since:
            member.loading_since = time.monotonic()
            self.roll_call[member.actor.load.remote()] = member
            return
        member.is_loaded, member.loading_since = True, None
        self._failed_starts = 0
        self._free.setdefault(member.node, deque()).extend([member] * member.shape.threads)

    def take(self, near: str | None) -> Member | None:
        """A member with room for a call, on the node `near` if there is one."""
        if not self._free:
            return None
        node = near if near in self._free else next(iter(self._free))
        member = self._free[node].popleft()
        if not self._free[node]:
            del self._free[node]
        member.calls += 1
        return member

    def give_back(self, member: Member) -> None:
        member.calls -= 1
        if member in self._members:
            self._free.setdefault(member.node, deque()).append(member)

    def replace(self, member: Member) -> None:
        """End a member that died or hung. The next `resize` starts another."""
        self._dismiss(member)
        # Its node may be gone, and a job should not be blamed for each idle actor there.
        for neighbour in {m for m in self._free.get(member.node, ()) if not m.calls}:
            self._withdraw(neighbour)
            self.roll_call[neighbour.actor.node.remote()] = neighbour

    def close(self) -> None:
        """Idle actors would hold their CPUs."""
        for member in self._members:
            ray.kill(member.actor)

    def _lose(self, member: Member, error: RayError) -> None:
        """Raises unless another member might do better."""
        cause = root_cause(error)
        has_died = isinstance(cause, RayError)
        if not has_died and not is_gpu_fault(cause):
            raise error  # It could not load, and the next would fare no better.
        self._dismiss(member)
        self._failed_starts += not member.is_loaded
        if self._failed_starts <= RETRIES * len(self.shapes) or self.is_staffed:
            return
        if has_died and member.loading_since:
            raise LoadFailed(first_line(cause))
        raise error

    def _replan(self) -> None:
        self.shapes = self._plan()
        self.slots = sum(shape.threads for shape in self.shapes)

    def _dismiss(self, member: Member) -> None:
        self._members.discard(member)
        self._withdraw(member)
        self.roll_call = {call: m for call, m in self.roll_call.items() if m is not member}
        ray.kill(member.actor)

    def _withdraw(self, member: Member) -> None:
        if others := deque(m for m in self._free.pop(member.node, ()) if m is not member):
            self._free[member.node] = others
