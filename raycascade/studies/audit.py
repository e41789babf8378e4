"""The stages after the seal: fresh banks, their scores, the ledger and the bootstrap."""

from collections.abc import Callable, Sequence
from contextlib import closing
from functools import cached_property, partial
from pathlib import Path

from raycascade.banks.bank import Bank
from raycascade.banks.manifest import BankSpec
from raycascade.banks.shards import concatenate, to_parquet
from raycascade.banks.writer import existing_manifest
from raycascade.engine.cluster import Cluster
from raycascade.engine.fan_out import fan_out
from raycascade.engine.streaming import score_shards
from raycascade.errors import RaycascadeError
from raycascade.models.encoder_spec import Weights
from raycascade.progress import track
from raycascade.records import digest, json_bytes
from raycascade.routing.scoring import Scorer
from raycascade.software import software
from raycascade.studies.analysis import analyse
from raycascade.studies.banking import build_banks, stream_banks
from raycascade.studies.ledgers import BankLedger, ledger_table
from raycascade.studies.run import AuditEvent, Run
from raycascade.studies.seal import BankReference, Seal
from raycascade.studies.store import Artifact, Store, arrays_to_bytes


class Audit:
    def __init__(
        self,
        run: Run,
        seal: Seal,
        cluster: Cluster,
        load_weights: Callable[[], Weights],
        given_banks: Sequence[Path] = (),
    ) -> None:
        """`given_banks` were built elsewhere from this seal. The others are built in the run."""
        self._run, self._seal, self._cluster, self._load_weights = run, seal, cluster, load_weights
        self._fitted = seal.open(run.store)
        self._store = Store(run.folder, f"audits/{seal.label}")
        home = run.folder / "audits" / seal.label / "banks"
        self._folders = {name: home / name for name in sorted(seal.plan.banks)}
        for folder in given_banks:
            name = seal.name_of(folder, Bank(folder).manifest)
            if self._folders[name] != home / name:
                raise RaycascadeError(f"{self._folders[name]} and {folder} are the same bank.")
            self._folders[name] = folder

        self._specs: dict[Path, BankSpec] = {}
        self._finished: dict[str, Bank] = {}
        for name, folder in self._folders.items():
            manifest = existing_manifest(folder)
            if manifest and (actual := seal.name_of(folder, manifest)) != name:
                raise RaycascadeError(f"{folder} holds the bank '{actual}', not '{name}'.")
            self._specs[folder] = manifest.spec if manifest else seal.bank_spec(name)
            if manifest and manifest.complete:
                self._finished[name] = Bank(folder)
                self._finished[name].require_intact()

    @cached_property
    def banks(self) -> dict[str, Bank]:
        build_banks(self._cluster, self._specs, self._weights(), self._label)
        return {name: Bank(folder) for name, folder in self._folders.items()}

    @cached_property
    def scores(self) -> dict[str, Artifact]:
        """Predictor actors score each shard as it is written."""
        stored = {
            name: found
            for name, bank in self._finished.items()
            if (found := self._store.find(f"scores-{name}", bank.content_digest))
        }
        missing = {name: folder for name, folder in self._folders.items() if name not in stored}
        if missing:
            fitted, specs = (
                self._fitted,
                {folder: self._specs[folder] for folder in missing.values()},
            )
            models = fitted.dense("pca"), fitted.pairs(), fitted.routers()
            scorer = partial(Scorer, self._seal.protocol.world, *models)
            with closing(
                stream_banks(self._cluster, specs, self._weights(), self._label)
            ) as shards:
                scored = score_shards(self._cluster, scorer, shards)
            for name, folder in missing.items():
                rows = concatenate(scored[folder, i] for i in range(specs[folder].shard_count))
                key = Bank(folder).content_digest
                stored[name] = self._store.put(f"scores-{name}", key, arrays_to_bytes(rows))
        return {name: stored[name] for name in self._folders}

    @cached_property
    def ledger(self) -> dict[str, Artifact]:
        """Each bank's decision masks, and the per-state table."""
        key = digest(self.scores)

        def stored(name: str, make: Callable[[], bytes], kind: str) -> Artifact:
            return self._store.find(name, key) or self._store.put(name, key, make(), kind)

        def masks(bank: str) -> bytes:
            return arrays_to_bytes(self._ledgers[bank].masks())

        artifacts = {
            f"decisions-{bank}": stored(f"decisions-{bank}", partial(masks, bank), "safetensors")
            for bank in self._folders
        }
        return artifacts | {
            "ledger": stored("ledger", lambda: to_parquet(ledger_table(self._ledgers)), "parquet")
        }

    @cached_property
    def result(self) -> AuditEvent:
        seal, key = self._seal, digest(self.scores)
        artifacts = {f"scores-{name}": scores for name, scores in self.scores.items()} | self.ledger
        if not (artifact := self._store.find("result", key)):
            with track(f"Bootstrap '{seal.audit}'", seal.plan.draws, "draws") as advance:
                ledgers, spread = list(self._ledgers.values()), partial(fan_out, self._cluster)
                statistics = analyse(seal, self._fitted.latency(), ledgers, spread)
                advance(seal.plan.draws)
            lineage = {
                "seal": seal.digest,
                "banks": {
                    name: BankReference.to(Bank(folder).manifest).model_dump()
                    for name, folder in self._folders.items()
                },
                "artifacts": {name: value.model_dump() for name, value in artifacts.items()},
                "software": software(*Seal.LIBRARIES),
            }
            artifact = self._store.put("result", key, json_bytes(statistics | lineage), "json")
        return self._run.note_audit(seal, artifact)

    @property
    def _label(self) -> str:
        return f"Audit '{self._seal.audit}'"

    def _weights(self) -> Weights | None:
        if len(self._finished) == len(self._folders):
            return None
        weights = self._load_weights()
        self._seal.require_encoder(weights)
        return weights

    @cached_property
    def _ledgers(self) -> dict[str, BankLedger]:
        sealed = self._seal.protocol, self._fitted.latency(), self._fitted.arrays("thresholds")
        return {
            name: BankLedger(*sealed, self._store.arrays(scores))
            for name, scores in self.scores.items()
        }
