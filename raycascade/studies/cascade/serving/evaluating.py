"""A sealed run's policy as a model, so that runs can be compared on one bank."""

from functools import partial
from typing import Any

from raycascade.arrays import Arrays, take
from raycascade.banks.bank import Bank
from raycascade.errors import RaycascadeError
from raycascade.evaluation.outputs import ModelOutputs, StoredModel, is_privileged
from raycascade.models.answers import COSTS
from raycascade.models.observations import Observations
from raycascade.models.query import Query
from raycascade.models.trial import TIMED_STATES
from raycascade.records import differences
from raycascade.seeds import counted, overlap
from raycascade.sims.contract import Tasks
from raycascade.sims.world import in_regime, regime_of
from raycascade.storage.files import locate
from raycascade.studies.cascade.artifacts import CascadeArtifacts
from raycascade.studies.cascade.recorded import RecordedModel
from raycascade.studies.cascade.routing.scoring import MODELS
from raycascade.studies.cascade.run import CascadeRun
from raycascade.studies.cascade.seal import CascadeSeal
from raycascade.studies.cascade.serving.cascade import ServedCascade
from raycascade.studies.cascade.serving.loading import inputs_of, open_cascade


class SealedPolicy(StoredModel):
    policy: str = "recommended"
    pair: int | None = None

    def trust_code(self) -> None:
        CascadeRun(locate(self.place)).trust_code()

    def read(self, bank: Bank, tasks: Tasks) -> ModelOutputs:
        run = CascadeRun(locate(self.place))
        seal = run.served_seal()
        protocol, world = seal.protocol, bank.manifest.world
        self._require_fair(seal, bank, tasks)
        cascade = open_cascade(
            ServedCascade, run.store, seal, world, policy=self.policy, pair=self.pair
        )

        def outputs(index: int) -> Arrays:
            query = Query(Observations(world, bank.rows(index)))
            return {COSTS: cascade.score(query, cascade.tasks)}

        pair = protocol.pairs[protocol.pair_index(self.pair)]
        facts = {
            "latency_ms": _latency_ms(cascade, bank.head(TIMED_STATES)),
            "device": "cpu",
            "source": self.place,
            "arguments": {"policy": cascade.policy, "pair": pair},
            "seal_sha256": seal.digest,
        }
        if protocol.has_user_models:
            inputs = self._inputs(seal.open(run.store), cascade.policy)
            facts |= {"inputs": inputs, "privileged": is_privileged(world, inputs)}
        return ModelOutputs(self.label, self.method, outputs, facts)

    def _inputs(self, artifacts: CascadeArtifacts, policy: str) -> list[str]:
        """What the user's models behind a policy read of a query."""
        pair = artifacts.protocol.pair_index(self.pair)
        asked = [policy] if policy in MODELS else MODELS
        recorded = [RecordedModel.of(artifacts, model, pair) for model in asked]
        return sorted({name for each in recorded for name in each.facts["inputs"]})

    def _require_fair(self, seal: CascadeSeal, bank: Bank, tasks: Tasks) -> None:
        """The bank must be of the sealed kind, and new to the run."""
        manifest, own = bank.manifest, seal.protocol.world
        world = in_regime(own, regime_of(manifest.world) if manifest.world.name == own.name else {})
        sealed = {"world": world, "encoder": seal.encoder, "tasks": seal.tasks_digest}
        theirs = manifest.world.with_rules_of(world)
        present = {
            "world": theirs,
            "encoder": seal.encoder and manifest.encoder,
            "tasks": tasks.identity,
        }
        for name, _, _ in differences(sealed, present):
            raise RaycascadeError(
                f"{self.place} was sealed with other {name} than this evaluation's."
            )
        for name, used in seal.development_banks.items():
            if overlap(used.seed_range, counted(manifest.first_seed, manifest.states)):
                raise RaycascadeError(
                    f"{bank.folder} shares seeds with {self.place}'s {name} bank."
                )


def _latency_ms(cascade: ServedCascade, rows: Arrays) -> float:
    from raycascade.studies.cascade.routing.latency import milliseconds  # It imports torch.

    states, tasks = range(len(rows["seed"])), len(cascade.tasks)
    inputs: list[dict[str, Any]]
    if cascade.views and not cascade.tasks.needs_start:
        given = inputs_of(cascade, rows)
        inputs = [take(given, row) for row in states]
    else:  # The first call renders what the models read, and the query keeps that.
        inputs = [
            {"query": Query(Observations(cascade.world, take(rows, [row])))} for row in states
        ]
    calls = [partial(cascade.decide, row % tasks, **inputs[row]) for row in states]
    milliseconds(calls, len(calls))
    return float(milliseconds(calls, len(calls)).mean())
