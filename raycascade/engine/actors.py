"""The actors: thin shells around classes that work without Ray.

Weights come with each call, as a parcel that is opened once. Ray cannot promise to restart an
actor that had them in its constructor.
"""

from collections.abc import Callable
from functools import cache, partial
from threading import Lock

from raycascade.arrays import Arrays
from raycascade.banks import production
from raycascade.banks.manifest import BankSpec
from raycascade.banks.shards import Shard, from_parquet
from raycascade.engine.pool import Parcel
from raycascade.models.encoder_spec import EncoderSpec
from raycascade.software import software

ScorerFactory = Callable[[str], Callable[[Arrays], Arrays]]


class SimulatorActor:
    def __init__(self) -> None:
        self._simulator_of = cache(lambda world: world.simulator())

    def draft(self, spec: BankSpec, index: int) -> production.Draft:
        return production.simulate(self._simulator_of(spec.world), spec, index)

    def shard(self, spec: BankSpec, index: int) -> Shard:
        return production.pack(self.draft(spec, index))


class EncoderActor:
    def __init__(self, spec: EncoderSpec, device: str) -> None:
        from raycascade.models.encoder import Encoder  # No other actor pays for timm.

        self._load = partial(Encoder, spec, device=device)
        self._encoder: Encoder | None = None
        self._loading = Lock()
        self._software = software(*Encoder.libraries) | {"encoder_device": device}

    def shard(self, draft: production.Draft, weights: Parcel) -> Shard:
        with self._loading:
            self._encoder = self._encoder or self._load(weights.open())
        return production.pack(production.encode(draft, self._encoder, self._software))


class PredictorActor:
    def __init__(self, device: str) -> None:
        self._device = device
        self._scorer: Callable[[Arrays], Arrays] | None = None

    def score(self, shard: bytes, make_scorer: Parcel) -> Arrays:
        self._scorer = self._scorer or make_scorer.open()(self._device)
        return self._scorer(from_parquet(shard))
