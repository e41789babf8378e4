"""The stages after the seal: fresh banks, their scores, the ledger and the bootstrap."""

from collections.abc import Mapping, Sequence
from functools import cached_property, partial
from pathlib import Path

from raycascade.arrays import Arrays
from raycascade.artifacts import Artifact, arrays_to_bytes
from raycascade.banks.bank import Bank
from raycascade.banks.manifest import BankSpec
from raycascade.banks.shards import to_parquet
from raycascade.banks.writer import existing_manifest
from raycascade.encoders.spec import Weights
from raycascade.engine.building import build_banks, score_banks
from raycascade.engine.cluster import Cluster
from raycascade.engine.fan_out import fan_out
from raycascade.errors import RaycascadeError
from raycascade.models.trial import TIMED_STATES
from raycascade.progress import tracked
from raycascade.records import digest, json_bytes
from raycascade.runs.history import AuditEvent
from raycascade.runs.training_jobs import measure_alone
from raycascade.storage.files import Location
from raycascade.studies.cascade.analysis import analyse
from raycascade.studies.cascade.ledgers import BankLedger, ledger_table
from raycascade.studies.cascade.loop.playing import EpisodeWorker
from raycascade.studies.cascade.loop.results import EPISODES, play_episodes
from raycascade.studies.cascade.replay import replay_audit
from raycascade.studies.cascade.routing.ledger import predicted_losses
from raycascade.studies.cascade.routing.routers import THRESHOLDED, router_outputs
from raycascade.studies.cascade.routing.scoring import MODELS, Scorer
from raycascade.studies.cascade.run import CascadeRun
from raycascade.studies.cascade.seal import BankReference, CascadeSeal, study_software
from raycascade.studies.cascade.serving.cascade import ServedCascade
from raycascade.studies.cascade.serving.loading import (
    SERVED,
    CascadeFactory,
    SealedEncoder,
    cascade_factory,
    sealed_encoder,
    why_not_timed,
)
from raycascade.studies.cascade.user_models import score_user_models


def _bank_folders(
    run: CascadeRun, seal: CascadeSeal, given_banks: Sequence[Location]
) -> dict[str, Location]:
    home = run.folder / "audits" / seal.label / "banks"
    folders = {name: home / name for name in sorted(seal.plan.banks)}
    for folder in given_banks:
        name = seal.name_of(folder, Bank(folder).manifest)
        if folders[name] != home / name:
            raise RaycascadeError(f"{folders[name]} and {folder} are the same bank.")
        folders[name] = folder
    return folders


class Audit:
    def __init__(
        self,
        run: CascadeRun,
        seal: CascadeSeal,
        cluster: Cluster,
        weights_path: Path | None,
        given_banks: Sequence[Location] = (),
    ) -> None:
        """`given_banks` were built elsewhere from this seal. The others are built in the run."""
        self._run = run
        self._seal = seal
        self._cluster = cluster
        self._weights_path = weights_path
        self._artifacts = seal.open(run.store)
        self._software = study_software(seal.protocol.world)
        self._folders = _bank_folders(run, seal, given_banks)

        self._specs: dict[Location, BankSpec] = {}
        self._finished: dict[str, Bank] = {}
        for name, folder in self._folders.items():
            manifest = existing_manifest(folder)
            if manifest is None:
                self._specs[folder] = seal.bank_spec(name)
                continue
            actual = seal.name_of(folder, manifest)
            if actual != name:
                raise RaycascadeError(f"{folder} holds the bank '{actual}', not '{name}'.")
            self._specs[folder] = manifest.spec
            if manifest.complete:
                self._finished[name] = Bank(folder)
                self._finished[name].require_intact()
        self._store = run.begin_audit(seal)

    @cached_property
    def banks(self) -> dict[str, Bank]:
        build_banks(self._cluster, self._specs, self._weights(), self._label)
        return {name: Bank(folder) for name, folder in self._folders.items()}

    @cached_property
    def scores(self) -> dict[str, Artifact]:
        """Predictor actors score each shard as it is written."""
        stored: dict[str, Artifact] = {}
        for name, bank in self._finished.items():
            if found := self._store.find(f"scores-{name}", bank.content_digest):
                stored[name] = found
        missing = {name: folder for name, folder in self._folders.items() if name not in stored}
        if missing:
            scored = self._score({folder: self._specs[folder] for folder in missing.values()})
            for name, folder in missing.items():
                key = Bank(folder).content_digest
                stored[name] = self._store.put(
                    f"scores-{name}", key, arrays_to_bytes(scored[folder])
                )
        return {name: stored[name] for name in self._folders}

    @cached_property
    def ledger(self) -> dict[str, Artifact]:
        """Each bank's decision masks, and the per-state table."""

        def masks(bank: str) -> bytes:
            return arrays_to_bytes(self._ledgers[bank].masks())

        def table() -> bytes:
            return to_parquet(ledger_table(self._ledgers))

        key = digest(self.scores)
        made = {}
        for bank in self._folders:
            name = f"decisions-{bank}"
            made[name] = self._store.ensure(name, key, partial(masks, bank))
        made["ledger"] = self._store.ensure("ledger", key, table, "parquet")
        return made

    @cached_property
    def result(self) -> AuditEvent:
        inputs = {f"scores-{name}": scores for name, scores in self.scores.items()} | self.ledger
        played = {EPISODES: self.episodes} if self.episodes else {}
        make = partial(self._analyse, inputs | played)
        artifact = self._store.ensure("result", digest(self.scores | played), make, "json")
        return self._run.confirmed(self._seal, artifact, self._software, replay_audit)

    @cached_property
    def served(self) -> Artifact:
        """Each policy timed as one call, on the first bank's queries, after all other work."""
        if reason := why_not_timed(self._seal.protocol):
            raise RaycascadeError(f"This run's whole calls cannot be timed: {reason}.")
        _ = self.result
        return self._store.ensure(SERVED, self._seal.digest, self._time_whole, "json")

    @cached_property
    def episodes(self) -> Artifact | None:
        if not self._seal.plan.episodes:
            return None
        return self._store.ensure(EPISODES, self._seal.digest, self._play_episodes)

    def _play_episodes(self) -> bytes:
        bank = next(iter(self.banks.values()))
        factories, encoder = self._cascades(bank)
        worker = partial(EpisodeWorker, self._seal.protocol.task_set, factories, encoder)
        rows = bank.head(self._seal.plan.episodes)
        played = play_episodes(self._cluster, worker, bank.manifest.world, rows, "Closed loops")
        return arrays_to_bytes(played)

    def _cascades(
        self, bank: Bank
    ) -> tuple[list[CascadeFactory[ServedCascade]], SealedEncoder | None]:
        """What builds each pair's cascade, and the encoder that they share."""
        protocol = self._seal.protocol
        factories = [
            cascade_factory(
                ServedCascade, self._artifacts, bank.manifest.world, pair, protocol.price
            )
            for pair in range(len(protocol.pairs))
        ]
        return factories, sealed_encoder(self._seal, self._weights_path)

    def _time_whole(self) -> bytes:
        # Only this stage needs torch here.
        from raycascade.studies.cascade.serving.whole_calls import time_whole

        name, bank = next(iter(self.banks.items()))
        protocol = self._seal.protocol
        decisions = self._ledgers[name].decisions[protocol.price]
        escalated = {kind: decisions[kind] for kind in THRESHOLDED if kind in decisions}
        # Other code may have rounded a near tie the other way.
        is_same_software = self._run.result(self.result)["software"] == self._software
        expected = self._picks(name) if is_same_software else None
        factories, encoder = self._cascades(bank)
        rows = bank.head(TIMED_STATES)
        job = partial(time_whole, factories, encoder, rows, escalated, expected, protocol.timing)
        return json_bytes(measure_alone(self._cluster, "Timing whole calls", job))

    def _picks(self, bank: str) -> Arrays:
        """The candidate that each single model chose for each query."""
        protocol = self._seal.protocol
        scores = self._store.arrays(self.scores[bank])
        losses = {model: predicted_losses(protocol.task_set, scores, model) for model in MODELS}
        losses |= {kind: scores[kind] for kind in protocol.networks if kind not in THRESHOLDED}
        return {name: values.argmin(axis=-1) for name, values in losses.items()}

    def _score(self, specs: Mapping[Location, BankSpec]) -> dict[Location, Arrays]:
        artifacts, protocol = self._artifacts, self._seal.protocol
        tasks = protocol.task_set
        routers = artifacts.routers()
        if protocol.has_user_models:
            banks = [bank for bank in self.banks.values() if bank.folder in specs]
            scored = score_user_models(self._cluster, artifacts, banks, self._label)
            return {
                folder: rows | router_outputs(tasks, routers, rows)
                for folder, rows in scored.items()
            }
        scorer = partial(
            Scorer,
            tasks,
            artifacts.views(),
            artifacts.pairs(),
            routers,
            artifacts.controls(),
            actions_only=artifacts.actions_only(),
        )
        heavy = protocol.has_transformers
        return score_banks(self._cluster, scorer, specs, self._weights(), self._label, heavy=heavy)

    def _analyse(self, inputs: Mapping[str, Artifact]) -> bytes:
        resample = tracked(partial(fan_out, self._cluster), f"Resampling '{self._seal.audit}'")
        banks = {name: Bank(folder).manifest for name, folder in self._folders.items()}
        lineage = {
            "seal": self._seal.digest,
            "banks": {
                name: BankReference.part_of(bank).model_dump() for name, bank in banks.items()
            },
            "artifacts": {name: artifact.model_dump() for name, artifact in inputs.items()},
            "software": self._software,
        }
        return json_bytes(analyse(self._seal, self._artifacts, self._ledgers, resample) | lineage)

    @property
    def _label(self) -> str:
        return f"Audit '{self._seal.audit}'"

    def _weights(self) -> Weights | None:
        if len(self._finished) == len(self._folders):
            return None
        return self._seal.weights(self._weights_path)

    @cached_property
    def _ledgers(self) -> dict[str, BankLedger]:
        scores = {name: self._store.arrays(artifact) for name, artifact in self.scores.items()}
        return self._seal.ledgers(self._store, scores)
