"""The actors: thin shells around classes that work without Ray.

Constructors only keep their arguments, since Ray flattens what they raise into text. A pool first
calls `node`, which shows that the actor has started, and then `load`.
"""

import gc
from collections.abc import Callable
from typing import Any

from raycascade.arrays import Arrays
from raycascade.banks import production
from raycascade.banks.manifest import BankSpec
from raycascade.banks.shards import Shard, from_parquet
from raycascade.devices.hardware import prepare_device
from raycascade.encoders.spec import EncoderSpec
from raycascade.engine.gpus import hide_unreserved_gpus
from raycascade.engine.lazy_ray import ray
from raycascade.engine.shared import Shared, call_with_values
from raycascade.models.observations import Observations, Reading
from raycascade.sims.world import World, simulator_of

ScorerFactory = Callable[[str], Callable[[World, Arrays], Arrays]]


class _Actor:
    def node(self) -> str:
        hide_unreserved_gpus()
        return ray.get_runtime_context().get_node_id()

    def load(self) -> None:
        """Whatever is slow and needed once."""


class SimulatorActor(_Actor):
    def draft(self, spec: BankSpec, index: int, given: Arrays) -> Shared:
        """The frames stay on this node until an encoder asks for them."""
        return Shared(self._simulate(spec, index, given))

    def shard(self, spec: BankSpec, index: int, given: Arrays) -> Shard:
        return production.pack(self._simulate(spec, index, given))

    def simulate_only(self, spec: BankSpec, index: int, given: Arrays) -> None:
        self._simulate(spec, index, given)

    def _simulate(self, spec: BankSpec, index: int, given: Arrays) -> production.Draft:
        return production.simulate(simulator_of(spec.world), spec, index, given)


class ObserverActor(_Actor):
    def observe(self, world: World, rows: Arrays, readings: list[Reading]) -> Shared:
        """What a model will ask of these rows. It stays on this node until the model does."""
        observations = Observations(world, rows)
        return Shared({reading: observations.view(reading) for reading in readings})


class EncoderActor(_Actor):
    def __init__(self, spec: EncoderSpec, weights: Shared, device: str) -> None:
        self._spec, self._weights, self._device = spec, weights, device

    def load(self) -> None:
        gc.disable()  # Looking for garbage is a seventh of the time that torch takes to import.
        self._encoder = self._make_encoder()
        self._software = self._encoder.software
        gc.freeze()
        gc.enable()

    def _make_encoder(self) -> Any:
        from raycascade.encoders.encoder import Encoder  # Other actors need no torch.

        prepare_device(self._device)
        return Encoder(self._spec, self._weights.get(), self._device)

    def shard(self, draft: Shared) -> Shard:
        return production.pack(production.encode(draft.get(), self._encoder, self._software))


class PredictorActor(_Actor):
    def __init__(self, make_scorer: Shared, device: str) -> None:
        self._make_scorer, self._device = make_scorer, device

    def load(self) -> None:
        prepare_device(self._device)
        self._scorer = self._make_scorer.get()(self._device)

    def score(self, world: World, shard: bytes) -> Arrays:
        return self._scorer(world, from_parquet(shard))


class ModelActor(_Actor):
    def __init__(self, make_worker: Shared, device: str) -> None:
        self._make_worker, self._device = make_worker, device

    def load(self) -> None:
        prepare_device(self._device)
        self._worker = self._make_worker.get()(self._device)

    def call(self, method: str, *arguments: object) -> Any:
        return call_with_values(getattr(self._worker, method), *arguments)
