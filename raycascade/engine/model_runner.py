"""Checking, scoring and timing one user's model: on this machine, or on Ray if that pays."""

import math
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from functools import cached_property, partial
from itertools import chain
from time import perf_counter
from typing import Any, Self

from raycascade.arrays import Arrays, FloatArray, concatenate, take
from raycascade.engine.cluster import Cluster
from raycascade.engine.local_models import InOwnProcess, InThisProcess, start_locally
from raycascade.engine.model_actors import Call, ModelActors
from raycascade.engine.own_process import ProcessFailed
from raycascade.engine.scheduler import JobFailed
from raycascade.errors import RESUMABLE, RaycascadeError
from raycascade.models.loaded import TIMING_S
from raycascade.models.observation_cache import ObservationCache
from raycascade.models.observations import Observations, Reading
from raycascade.models.spec import ModelSpec
from raycascade.models.trial import TIMED_STATES, TRIAL_STATES, ModelWorker, Profile
from raycascade.progress import say
from raycascade.sims.contract import Tasks
from raycascade.sims.world import World

PIECE_S, PIECE_BYTES = 0.5, 64_000_000
# A worker imports what the model's caller already has.
WORKER_IMPORTS_S = 3.0
# The check's few states take longer each than those of a whole batch.
CHECK_SLOWNESS = 4


class ModelRunner:
    def __init__(
        self, cluster: Cluster, spec: ModelSpec, tasks: Tasks, world: World, rows: Arrays
    ) -> None:
        """The model is checked on the first of `rows`."""
        self._cluster, self._reference = cluster, spec.reference
        self._name = f"model '{spec.label}'"
        self._trial = Observations(world, take(rows, slice(TRIAL_STATES))).rows
        self._make_worker = partial(ModelWorker, spec, tasks, world, self._trial)
        self._actors = ModelActors(cluster, self._name, self._make_worker)
        self._local: InThisProcess | InOwnProcess | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._end_local()
        self._actors.close()

    def begin_without_ray(self, cache: ObservationCache | None) -> None:
        """If the request allows it. Long work, a crash or a hang then still goes to Ray."""
        self._local = start_locally(self._cluster, self._reference, self._make_worker, cache)

    @property
    def is_in_this_process(self) -> bool:
        return isinstance(self._local, InThisProcess)

    @cached_property
    def profile(self) -> Profile:
        seeds = self._trial["seed"]
        return self._call_once("examine", f"in its check on the seeds {seeds[0]} to {seeds[-1]}")

    def outputs[Key: Hashable](
        self,
        shards: Iterable[tuple[Key, World, Arrays]],
        states: int,
        advance: Callable[[int], None],
        *,
        futures: bool = False,
    ) -> Iterator[tuple[Key, Arrays]]:
        """Each shard's outputs once they are complete. `states` is how many there are in all."""
        profile = self.profile
        self._move_to_ray_if_quicker(states * profile.state_s / CHECK_SLOWNESS)
        readings: dict[Reading, int] = {}
        if profile.device != "cpu":
            readings = self._call_once("readings", "on its first state", futures)
        size = _piece_size(profile, sum(readings.values()))
        # Another actor is worth starting only for more work than its start takes.
        start_s = max(PIECE_S, profile.load_s)
        self._actors.wanted = max(1, math.ceil(states * profile.state_s / start_s))
        parts: dict[Key, dict[int, Arrays | None]] = {}

        def calls() -> Iterator[Call]:
            for key, world, rows in shards:
                visible = Observations(world, rows).rows
                parts[key] = dict.fromkeys(range(0, len(rows["seed"]), size))
                for start in parts[key]:
                    piece = take(visible, slice(start, start + size))
                    yield Call((key, start), "outputs", (world, piece, futures))

        started, done = perf_counter(), 0
        try:
            for call, (outputs, first) in self._run(calls(), list(readings)):
                self._require_same_model(first)
                key, start = call.key
                parts[key][start] = outputs
                count = len(outputs[profile.kind])
                advance(count)
                done += count
                if (took := perf_counter() - started) > PIECE_S:
                    self._move_to_ray_if_quicker(took * (states - done) / done)
                if all(parts[key].values()):
                    yield key, concatenate(filter(None, parts.pop(key).values()))
        except JobFailed as failure:
            raise RaycascadeError(f"{self._describe_failure(failure)}. {RESUMABLE}") from None

    def milliseconds(self, world: World, rows: Arrays, seconds: float = TIMING_S) -> FloatArray:
        """Timed in the only worker that is left."""
        self._actors.keep_one()
        visible = Observations(world, take(rows, slice(TIMED_STATES))).rows
        return self._call_once("milliseconds", "while it was timed", world, visible, seconds)

    def _require_same_model(self, first: FloatArray) -> None:
        if not self.profile.agrees_with(first):
            raise RaycascadeError(
                f"The {self._name} differs from one actor to the next, or between its "
                "first call and later ones. Seed whatever it initialises at random."
            )

    def _move_to_ray_if_quicker(self, remaining_s: float) -> None:
        if not self._local:
            return
        load_s = self.profile.load_s + (WORKER_IMPORTS_S if self.is_in_this_process else 0)
        if self._cluster.is_quicker(remaining_s, load_s) and self._local.can_move(self.profile):
            self._end_local()

    def _end_local(self) -> None:
        local, self._local = self._local, None
        if local:
            local.close()

    def _run(
        self, calls: Iterable[Call], readings: Sequence[Reading] = ()
    ) -> Iterator[tuple[Call, Any]]:
        remaining = iter(calls)
        for call in remaining:
            if self._local:
                try:
                    yield call, self._local.call(call.method, call.arguments)
                    continue
                except ProcessFailed as failure:
                    say(f"The {self._name} {failure}. Trying it again in an actor.")
                    self._end_local()
            self._reference.require_portable()
            yield from self._actors.run(chain([call], remaining), readings)

    def _call_once(self, method: str, when: str, *arguments: object) -> Any:
        try:
            ((_, result),) = self._run([Call(None, method, arguments)])
        except JobFailed as failure:
            raise RaycascadeError(f"{failure} {when}.") from None
        return result

    def _describe_failure(self, failure: JobFailed) -> str:
        """A crash or a hang leaves no message, so the states are tried one by one."""
        world, rows, futures = failure.job.arguments
        seeds = rows["seed"]
        self._actors.close()
        self._actors.wanted = 1
        singles = [
            Call(seed, "outputs", (world, take(rows, [row]), futures))
            for row, seed in enumerate(seeds)
        ]
        try:
            list(self._run(singles))
        except JobFailed as single:
            return f"{single} on seed {single.job.key}"
        return f"{failure} on the seeds {seeds[0]} to {seeds[-1]}, but on none of them alone"


def _piece_size(profile: Profile, observed_bytes: int) -> int:
    """States for one call: whole batches, so that their edges do not depend on the clock."""
    states = min(PIECE_S / profile.state_s, PIECE_BYTES / max(1, observed_bytes))
    return profile.batch_size * math.ceil(states / profile.batch_size)
