"""A sealed run's policy as a model, so that runs can be compared on one bank."""

from functools import partial
from typing import Any

import numpy as np

from raycascade.arrays import Arrays, take
from raycascade.banks.bank import Bank
from raycascade.banks.shards import from_parquet
from raycascade.errors import RaycascadeError
from raycascade.evaluation.entrant import Entrant
from raycascade.models.live.contract import Label, model_fields
from raycascade.models.live.guest import COSTS
from raycascade.records import Record, differences
from raycascade.routing.served import ServedCascade
from raycascade.routing.timings import TIMED_STATES
from raycascade.seeds import counted, overlap
from raycascade.sims import in_regime
from raycascade.sims.contract import Tasks
from raycascade.sims.world import regime_of
from raycascade.storage.files import locate
from raycascade.studies.history import RUN_NAME
from raycascade.studies.recommendation import recommend
from raycascade.studies.run import Run
from raycascade.studies.serving import blueprint, inputs_of, sealed_encoder


class SealedPolicy(Record):
    label: Label
    method: Label | None = None
    place: str
    policy: str = "recommended"
    pair: int | None = None

    @classmethod
    def of(cls, text: str, settings: dict[str, Any]) -> "SealedPolicy | None":
        """None, if `text` does not name a run's folder."""
        place, fields = model_fields(text)
        if ":" in place.replace("://", "") or not ((folder := locate(place)) / RUN_NAME).is_file():
            return None
        return cls.parse(
            {"label": folder.resolve().name, "place": place} | fields | settings, place
        )

    def read(self, bank: Bank, tasks: Tasks) -> Entrant:
        from raycascade.routing.stopwatch import milliseconds

        run, manifest = Run(locate(self.place)), bank.manifest
        seal = run.served_seal()
        protocol, fitted = seal.protocol, seal.open(run.store)
        regime = regime_of(manifest.world) if manifest.world.name == protocol.world.name else {}
        world = in_regime(protocol.world, regime)
        sealed = {"world": world, "encoder": seal.encoder, "tasks": seal.tasks_digest}
        present = {"world": manifest.world, "encoder": manifest.encoder, "tasks": tasks.identity}
        for name, _, _ in differences(sealed, present):
            raise RaycascadeError(
                f"{self.place} was sealed with other {name} than this evaluation's."
            )
        for name, used in seal.development_banks.items():
            if overlap(used.seed_range, counted(manifest.first_seed, manifest.states)):
                raise RaycascadeError(
                    f"{bank.folder} shares seeds with {self.place}'s {name} bank."
                )
        pair = protocol.pair_index(self.pair)
        build = blueprint(ServedCascade, fitted, world, pair, protocol.price)
        cascade = build(partial(sealed_encoder, seal, None, "cpu"), "cpu")
        policy = recommend(fitted)["policy"] if self.policy == "recommended" else self.policy
        decide: Any = partial(cascade.decide, policy=policy)

        def outputs(index: int) -> Arrays:
            given = inputs_of(cascade, from_parquet(bank.shard_bytes(index)))
            picks = np.stack(
                [decide(task, **given).candidate for task in range(len(tasks))], axis=1
            )
            return {COSTS: 1 - np.eye(world.candidate_count)[picks]}

        first = inputs_of(cascade, bank.head(TIMED_STATES))
        rows = range(min(TIMED_STATES, manifest.states))
        calls = [partial(decide, row % len(tasks), **take(first, row)) for row in rows]
        milliseconds(calls, len(calls))
        facts = {
            "latency_ms": float(milliseconds(calls, len(calls)).mean()),
            "device": "cpu",
            "source": self.place,
            "arguments": {"policy": policy, "pair": protocol.pairs[pair]},
            "seal_sha256": seal.digest,
        }
        return Entrant(self.label, self.method, outputs, facts)
