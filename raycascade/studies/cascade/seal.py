"""A cascade's seal: the hashes of what its audit depends on, fixed before its states exist."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

from raycascade.arrays import Arrays
from raycascade.artifacts import SHORT, Store
from raycascade.banks.manifest import BankSpec, Encode, Manifest, SealLink, default_shard_size
from raycascade.devices.hardware import Precision
from raycascade.encoders.spec import EncoderSpec, Weights, load_weights
from raycascade.errors import RaycascadeError
from raycascade.records import Name, Record, Sha256, arrays_digest, differences, digest
from raycascade.runs.seal import Seal
from raycascade.seeds import counted, overlap
from raycascade.sims.world import World, in_regime
from raycascade.software import software
from raycascade.storage.files import Location
from raycascade.studies.cascade.artifacts import CascadeArtifacts
from raycascade.studies.cascade.config import AuditPlan
from raycascade.studies.cascade.ledgers import BankLedger
from raycascade.studies.cascade.protocol import CascadeProtocol
from raycascade.studies.cascade.routing.routers import costs_key
from raycascade.studies.cascade.routing.scoring import MODELS
from raycascade.studies.cascade.routing.timings import Timings
from raycascade.usercode.reference import Reference


def study_software(world: World) -> dict[str, str]:
    world.require_installed()
    return software("torch", "timm", *world.traits.libraries)


def _digests_by_pair(predictions: Arrays, pairs: int) -> list[str]:
    by_pair = {*MODELS, *map(costs_key, MODELS)} & predictions.keys()
    return [
        arrays_digest(predictions | {name: predictions[name][:, pair] for name in by_pair})
        for pair in range(pairs)
    ]


class BankReference(Record):
    first_seed: int
    states: int
    outcome_digest: Sha256
    feature_digest: Sha256 | None

    @property
    def seed_range(self) -> range:
        return counted(self.first_seed, self.states)


class CascadeSeal(Seal):
    plan: AuditPlan
    protocol: CascadeProtocol
    tasks_digest: Sha256
    encoder: EncoderSpec | None
    development_banks: dict[Name, BankReference]

    @classmethod
    def parse(cls, data: Any, source: object) -> Self:
        protocol = data.get("protocol")
        if isinstance(protocol, dict) and "kind" in protocol:
            raise RaycascadeError(
                f"{source} seals a study of kind '{protocol['kind']}', which has no banks."
            )
        return super().parse(data, source)

    @property
    def fresh_sets(self) -> list[str]:
        return list(self.plan.banks)

    def design(self, store: Store) -> str:
        return digest(self._contents(store), self.protocol.price, self.protocol.escalation_limit)

    def tests_the_same(self, earlier: Self, store: Store) -> bool:
        ours, theirs = self.protocol, earlier.protocol
        if ours.price != theirs.price or self._contents(store) != earlier._contents(store):
            return False
        is_same_limit = ours.escalation_limit == theirs.escalation_limit
        return is_same_limit or self._thresholds(store) == earlier._thresholds(store)

    def _contents(self, store: Store) -> list[str]:
        """The predictions hold the development states and outcomes, and so stand for the world."""
        protocol = self.protocol
        checkpoints = [f"{model}-{seed}" for model in MODELS for seed in protocol.pairs]
        predictions = [name for name in self.artifacts if name.startswith("predictions-")]
        # The first two follow from measured times, and the pilot is only a check.
        ignored = {"latency", "thresholds", "pilot", *predictions}
        if protocol.has_user_models:  # Their records hold file names and hashes of code.
            ignored |= {*checkpoints, *(f"trial-{name}" for name in checkpoints)}
        contents = [each.sha256 for name, each in self.artifacts.items() if name not in ignored]
        for name in predictions:
            contents += _digests_by_pair(store.arrays(self.artifacts[name]), len(protocol.pairs))
        return sorted(contents)

    def _thresholds(self, store: Store) -> dict[str, list[float]]:
        """At the sealed price, in any order of the pairs."""
        row = self.protocol.prices.index(self.protocol.price)
        selected = store.arrays(self.artifacts["thresholds"])
        return {kind: sorted(values[row].tolist()) for kind, values in selected.items()}

    @property
    def user_code(self) -> list[Reference]:
        return self.protocol.user_code

    def conditions(self, store: Store) -> Timings:
        return Timings.part_of(CascadeArtifacts(store, self.artifacts, self.protocol).latency())

    def open(self, store: Store) -> CascadeArtifacts:
        """The sealed artifacts, having checked that none of them has changed."""
        self.require_intact(store)
        if self.protocol.task_set.identity != self.tasks_digest:
            raise RaycascadeError(f"The tasks, or their code, are not those sealed in {self.file}.")
        return CascadeArtifacts(store, self.artifacts, self.protocol)

    def ledgers(self, store: Store, scores: Mapping[str, Arrays]) -> dict[str, BankLedger]:
        """Each scored bank's ledger, under the sealed times and thresholds."""
        artifacts = self.open(store)
        latency = artifacts.latency()
        thresholds = artifacts.arrays("thresholds")
        return {
            bank: BankLedger(self.protocol, latency, thresholds, rows)
            for bank, rows in scores.items()
        }

    def bank_spec(
        self, name: str | None, encode: Encode | None = None, shard_size: int | None = None
    ) -> BankSpec:
        """One of the audit's banks. Its seeds are the seal's."""
        banks = self.plan.banks
        encode = encode or self.protocol.encode
        if encode != "none" and self.encoder is None:
            raise RaycascadeError("This seal has no encoder, so its banks have no features.")
        if name is None and len(banks) == 1:
            (name,) = banks
        if name is None or name not in banks:
            raise RaycascadeError(
                f"Choose one of the seal's banks with --bank: {', '.join(banks)}."
            )
        world = in_regime(self.protocol.world, self.plan.regimes.get(name, {}))
        self._require_own_seeds(name)
        settings = {
            "world": world,
            "states": banks[name],
            "first_seed": self.first_seed(name),
            "shard_size": shard_size or default_shard_size(world, encode, banks[name]),
            "encode": encode,
            "encoder": None if encode == "none" else self.encoder,
            "seal": SealLink(digest=self.digest, bank=name),
        }
        return BankSpec.parse(settings, "Cannot build this bank")

    def _require_own_seeds(self, name: str) -> None:
        seeds = {key: counted(self.first_seed(key), size) for key, size in self.plan.banks.items()}
        own = seeds.pop(name)
        development = [(key, bank.seed_range) for key, bank in self.development_banks.items()]
        for other, used in [*development, *seeds.items()]:
            if overlap(own, used):
                raise RaycascadeError(f"The audit bank '{name}' would share seeds with '{other}'.")

    def weights(self, path: Path | None, precision: Precision | None = None) -> Weights | None:
        """The sealed encoder's, from `path` or else from the cache."""
        if self.encoder is None:
            return None
        weights = load_weights(path, self.encoder.name)
        if weights.sha256 != self.encoder.weights_sha256:
            raise RaycascadeError(
                f"The seal expects encoder weights with SHA-256 {self.encoder.weights_sha256}, "
                f"but these have {weights.sha256}."
            )
        if precision not in (None, self.encoder.precision):
            raise RaycascadeError(f"The seal expects {self.encoder.precision}, not {precision}.")
        return weights

    def name_of(self, folder: Location, manifest: Manifest) -> str:
        """Which of the audit's banks this is. Any other bank is refused."""
        link = manifest.seal
        if link is None or link.digest != self.digest:
            origin = f"belongs to seal {link.digest[:SHORT]}" if link else "was built with no seal"
            problem = f"{origin}, but this audit is under seal {self.digest[:SHORT]}"
        elif manifest.encoder is None and self.encoder:
            problem = "has no image features, which an audit needs"
        else:
            expected = self.bank_spec(link.bank, manifest.encode, manifest.shard_size)
            found = list(differences(manifest.spec.model_dump(), expected.model_dump()))
            if not found:
                return link.bank
            setting, actual, sealed = found[0]
            problem = f"has {setting} {actual}, but the seal expects {sealed}"
        raise RaycascadeError(
            f"{folder} {problem}.\n"
            f"Build the right one with: raycascade bank build --seal RUN/{self.file} --out NEW"
        )
