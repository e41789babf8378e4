"""One user's model in actors of its own, so that no other model's modules can stand in for its.

A model on a GPU does not draw its own frames: simulators on the cores do so ahead of it.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from typing import Any, NamedTuple

from raycascade.engine import plans
from raycascade.engine.actors import ModelActor, ObserverActor
from raycascade.engine.cluster import Cluster
from raycascade.engine.pool import Pool, Shape
from raycascade.engine.scheduler import Scheduler, Step
from raycascade.engine.shared import Shared
from raycascade.models.observations import Reading
from raycascade.models.trial import ModelWorker


class Call(NamedTuple):
    """A call of a ModelWorker's method. The key tells its result from the others."""

    key: Any
    method: str
    arguments: tuple[Any, ...]


class ModelActors:
    def __init__(
        self, cluster: Cluster, name: str, make_worker: Callable[[str], ModelWorker]
    ) -> None:
        self._cluster, self._name, self._make_worker = cluster, name, make_worker
        self.wanted = 1
        """At most so many of a kind are started."""

    def run(
        self, calls: Iterable[Call], readings: Sequence[Reading] = ()
    ) -> Iterator[tuple[Call, Any]]:
        """With `readings`, the calls are of `outputs`, and those are observed for them."""

        def call_model(actor: Any, call: Call, observed: Shared | None) -> Any:
            arguments = (*call.arguments, observed) if observed else call.arguments
            return actor.call.remote(call.method, *arguments)

        def observe(actor: Any, call: Call, _: object) -> Any:
            world, rows, _futures = call.arguments
            return actor.observe.remote(world, rows, list(readings))

        request = self._cluster.request
        steps = [Step(self._name, self._pool, call_model, request.network_timeout_s)]
        if readings:
            observers = Pool(ObserverActor, self._observer_plan)
            steps.insert(0, Step("simulator", observers, observe, request.network_timeout_s))
        try:
            yield from Scheduler(steps, request.patience_s).run(calls, keep_pools=True)
        finally:
            for step in steps[:-1]:
                step.pool.close()

    def keep_one(self) -> None:
        self.wanted = 1
        if "_pool" in vars(self):
            self._pool.resize()

    def close(self) -> None:
        """The next call starts new ones."""
        if "_pool" in vars(self):
            vars(self).pop("_pool").close()

    @cached_property
    def _pool(self) -> Pool:
        device = self._cluster.device  # Connects, which Shared needs.
        return Pool(ModelActor, self._model_plan, Shared(self._make_worker), device)

    def _model_plan(self) -> list[Shape]:
        nodes, share = self._cluster.nodes(), self._cluster.request.model_gpu
        on_gpus = [Shape(gpus=share)] * plans.gpu_slots(nodes, share)
        return (on_gpus or plans.one_per_core(nodes))[: self.wanted]

    def _observer_plan(self) -> list[Shape]:
        return plans.one_per_core(self._cluster.nodes())[: self.wanted]
