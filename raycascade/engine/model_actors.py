"""One user's model in actors of its own, so that no other model's modules can stand in for its."""

import math
from collections.abc import Callable, Hashable, Iterable, Iterator
from functools import cached_property, partial
from typing import Any, NamedTuple, Self

from raycascade.arrays import Arrays, FloatArray, concatenate, take
from raycascade.engine import plans
from raycascade.engine.actors import ModelActor
from raycascade.engine.cluster import Cluster
from raycascade.engine.pool import Pool, Shape
from raycascade.engine.scheduler import JobFailed, Scheduler, Step
from raycascade.engine.shared import Shared
from raycascade.engine.streaming import NETWORK_TIMEOUTS
from raycascade.errors import RESUMABLE, RaycascadeError
from raycascade.models.observations import Observations
from raycascade.models.spec import ModelSpec
from raycascade.models.trial import TIMED_STATES, TRIAL_STATES, ModelWorker, Profile
from raycascade.sims.contract import Tasks
from raycascade.sims.world import World

PIECE_S = 0.5


class _Call(NamedTuple):
    """A call of a ModelWorker's method. The key tells its result from the others."""

    key: Any
    method: str
    arguments: tuple[Any, ...]


class ModelActors:
    def __init__(
        self, cluster: Cluster, spec: ModelSpec, tasks: Tasks, world: World, rows: Arrays
    ) -> None:
        """The model is checked on the first of `rows`."""
        self._cluster = cluster
        self._name = f"model '{spec.label}'"
        self._wanted_actors = 1
        self._trial = Observations(world, take(rows, slice(TRIAL_STATES))).rows
        self._make_worker = partial(ModelWorker, spec, tasks, world, self._trial)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if "_pool" in vars(self):
            self._pool.close()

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
        # Another actor is worth starting only for more work than its start takes.
        self._wanted_actors = math.ceil(states * profile.state_s / max(PIECE_S, profile.load_s))
        # Whole batches, so that their edges do not depend on the clock.
        size = profile.batch_size * math.ceil(PIECE_S / (profile.batch_size * profile.state_s))
        parts: dict[Key, dict[int, Arrays | None]] = {}

        def calls() -> Iterator[_Call]:
            for key, world, rows in shards:
                visible = Observations(world, rows).rows
                parts[key] = dict.fromkeys(range(0, len(rows["seed"]), size))
                for start in parts[key]:
                    piece = take(visible, slice(start, start + size))
                    yield _Call((key, start), "outputs", (world, piece, futures))

        try:
            for call, (outputs, first) in self._run(calls()):
                if not profile.agrees_with(first):
                    raise RaycascadeError(
                        f"The {self._name} differs from one actor to the next, or between its "
                        "first call and later ones. Seed whatever it initialises at random."
                    )
                key, start = call.key
                parts[key][start] = outputs
                advance(len(outputs[profile.kind]))
                if all(parts[key].values()):
                    yield key, concatenate(filter(None, parts.pop(key).values()))
        except JobFailed as failure:
            raise RaycascadeError(f"{self._describe_failure(failure)}. {RESUMABLE}") from None

    def milliseconds(self, world: World, rows: Arrays) -> FloatArray:
        """Timed in the only actor that is left."""
        self._wanted_actors = 1
        self._pool.resize()
        visible = Observations(world, take(rows, slice(TIMED_STATES))).rows
        return self._call_once("milliseconds", "while it was timed", world, visible)

    @cached_property
    def _pool(self) -> Pool:
        cluster = self._cluster

        def plan() -> list[Shape]:
            nodes = cluster.nodes()
            share = cluster.request.model_gpu
            on_gpus = [Shape(gpus=share)] * plans.gpu_slots(nodes, share)
            shapes = on_gpus or plans.one_per_core(nodes)
            return shapes[: max(1, self._wanted_actors)]

        device = cluster.device  # Connects, which Shared needs.
        return Pool(ModelActor, plan, Shared(self._make_worker), device)

    def _run(self, calls: Iterable[_Call]) -> Iterator[tuple[_Call, Any]]:
        request = self._cluster.request
        step: Step[_Call] = Step(
            self._name,
            self._pool,
            lambda actor, call, _: actor.call.remote(call.method, *call.arguments),
            NETWORK_TIMEOUTS * request.timeout,
        )
        return Scheduler([step], request.patience_s).run(calls, keep_pools=True)

    def _call_once(self, method: str, when: str, *arguments: object) -> Any:
        try:
            ((_, result),) = self._run([_Call(None, method, arguments)])
        except JobFailed as failure:
            raise RaycascadeError(f"{failure} {when}.") from None
        return result

    def _describe_failure(self, failure: JobFailed) -> str:
        """A crash or a hang leaves no message, so the states are tried one by one."""
        world, rows, futures = failure.job.arguments
        seeds = rows["seed"]
        self._wanted_actors = 1
        vars(self).pop("_pool").close()  # Its next use starts a new one.
        singles = [
            _Call(seed, "outputs", (world, take(rows, [row]), futures))
            for row, seed in enumerate(seeds)
        ]
        try:
            list(self._run(singles))
        except JobFailed as single:
            return f"{single} on seed {single.job.key}"
        return f"{failure} on the seeds {seeds[0]} to {seeds[-1]}, but on none of them alone"
