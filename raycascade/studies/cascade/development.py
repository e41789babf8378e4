"""The stages before the seal. Each is made when first asked for, and kept in the run's store."""

from collections.abc import Callable, Mapping
from functools import cache, cached_property, partial

from raycascade.arrays import Arrays, concatenate
from raycascade.artifacts import Artifact, arrays_to_bytes
from raycascade.banks.bank import Bank
from raycascade.devices.hardware import Precision
from raycascade.encoders.spec import EncoderSpec, Weights
from raycascade.engine.building import score_banks
from raycascade.engine.cluster import Cluster
from raycascade.engine.shared import Shared
from raycascade.progress import say
from raycascade.records import digest, json_bytes
from raycascade.runs.training_jobs import TrainingJob, measure_alone, train_all
from raycascade.studies.cascade import training_jobs
from raycascade.studies.cascade.artifacts import CascadeArtifacts
from raycascade.studies.cascade.config import CascadeStudy
from raycascade.studies.cascade.development_banks import build_development_banks
from raycascade.studies.cascade.loop.pilot import pilot
from raycascade.studies.cascade.loop.results import PILOT
from raycascade.studies.cascade.routing.latency import measure_latency
from raycascade.studies.cascade.routing.scoring import Scorer, describe
from raycascade.studies.cascade.routing.timings import Latency
from raycascade.studies.cascade.run import CascadeRun
from raycascade.studies.cascade.seal import BankReference, CascadeSeal, study_software
from raycascade.studies.cascade.unchanged import require_recorded_code

Artifacts = dict[str, Artifact]


def _as_json(latency: Latency) -> bytes:
    return json_bytes(latency.model_dump())


class Development:
    def __init__(
        self,
        study: CascadeStudy,
        run: CascadeRun,
        cluster: Cluster,
        weights: Weights | None,
        latency: Latency | None,
    ) -> None:
        self._study = study
        self._run = run
        self._cluster = cluster
        self._weights = weights
        self._given_latency = latency
        self._tasks = study.task_set
        self._store = run.development_store()
        self._made: Artifacts = {}
        # It reads `_made`, and so sees each stage's artifacts as they are added.
        self._artifacts = CascadeArtifacts(self._store, self._made, study)
        load_rows = cache(lambda use: Shared(self._describe(use)))
        self._rows = training_jobs.BankRows(self._identity, load_rows)
        self._has_transformers = study.has_transformers
        self._software = study_software(study.world)

    @cached_property
    def encoder(self) -> EncoderSpec | None:
        return self._weights.spec(self._precision) if self._weights else None

    @cached_property
    def _precision(self) -> Precision:
        return self._study.precision or self._run.precision(lambda: self._cluster.precision)

    @cached_property
    def banks(self) -> dict[str, Bank]:
        return build_development_banks(
            self._cluster, self._study, self._run.folder, self.encoder, self._weights
        )

    @cached_property
    def pca(self) -> Artifacts:
        job = training_jobs.pca(self.banks["training"], self._study.latent_size)
        return self._train("PCA", {"pca": job})

    @cached_property
    def predictors(self) -> Artifacts:
        jobs = training_jobs.predictors(self._study, self._rows, lambda: self._precision)
        return self._train("Predictors", jobs)

    @cached_property
    def calibrators(self) -> Artifacts:
        jobs = training_jobs.calibrators(self._artifacts, self.predictors, self._rows)
        return self._train("Calibrators", jobs)

    @cached_property
    def predictions(self) -> Artifacts:
        made = {}
        models = self.predictors, self.calibrators, self._study.pairs
        for use in ("router", "validation"):
            name = f"predictions-{use}"
            key = digest(name, (*models, self._identity(use)))
            stored = self._store.find(name, key)
            made[name] = stored or self._store.put(name, key, self._predict(use))
            self._made.update(made)
            banks = self._banks_for(use)
            require_recorded_code(self._cluster, self._artifacts, use, banks, is_new=not stored)
        return made

    @cached_property
    def routers(self) -> Artifacts:
        rows = training_jobs.RouterRows(self._artifacts, self.predictions["predictions-router"])
        image_pca = {}
        if "image_control" in self._study.networks:
            job = training_jobs.image_pca(rows)
            image_pca = self._train("Image control's PCA", {"image_pca": job})
        return image_pca | self._train("Routers", training_jobs.routers(rows, image_pca))

    @cached_property
    def latency(self) -> Artifact:
        # Given and measured times share a key, so that a run's own times reproduce its seal.
        key = digest(self.routers, self.calibrators, self._study.timing)
        if self._given_latency:
            artifact = self._store.put("latency", key, _as_json(self._given_latency), "json")
        else:
            artifact = self._store.ensure("latency", key, self._measure_latency, "json")
        self._made["latency"] = artifact
        return artifact

    @cached_property
    def thresholds(self) -> Artifact:
        def select() -> bytes:
            states = sum(bank.states for bank in self._study.development_banks["validation"])
            say(f"Thresholds: selecting on {states:,} validation states")
            return arrays_to_bytes(self._artifacts.select_thresholds())

        inputs: list[object] = [self.routers, self.latency, self.predictions, self._study.prices]
        if self._study.escalation_limit < 1:
            inputs.append(self._study.escalation_limit)
        key = digest(*inputs)
        self._made["thresholds"] = self._store.ensure("thresholds", key, select)
        return self._made["thresholds"]

    @cached_property
    def seals(self) -> list[CascadeSeal]:
        """One per audit, all made before any audit's states exist."""
        artifacts = {"thresholds": self.thresholds, **self._made}
        if any(plan.episodes for plan in self._study.audits.values()):
            artifacts[PILOT] = pilot(
                self._cluster, self._store, self._study, self.banks["validation"]
            )
        banks = {name: BankReference.part_of(bank.manifest) for name, bank in self.banks.items()}
        drafts = [
            CascadeSeal(
                audit=name,
                plan=plan,
                protocol=self._study.protocol,
                tasks_digest=self._tasks.identity,
                encoder=self.encoder,
                development_banks=banks,
                artifacts=artifacts,
                software=self._software,
            )
            for name, plan in self._study.audits.items()
        ]
        return self._run.make_current(drafts, conditions_given=bool(self._given_latency))

    def _measure_latency(self) -> bytes:
        """Runs as the only task, after every actor of this run has ended."""
        return _as_json(measure_alone(self._cluster, "Latency", self._timing_job()))

    def _timing_job(self) -> Callable[..., Latency]:
        views = self._artifacts.views()
        pairs = self._artifacts.pairs()
        routers = self._artifacts.routers()
        queries = self._describe("validation") | self._scores("validation")
        return partial(
            measure_latency, self._tasks, views, pairs, routers, queries, self._study.timing
        )

    def _banks_for(self, use: str) -> list[Bank]:
        return [self.banks[bank.name] for bank in self._study.development_banks[use]]

    def _identity(self, *uses: str) -> object:
        """What the described rows of these banks depend on. Outcomes need not show the regime."""
        banks = [bank for use in uses for bank in self._banks_for(use)]
        pca = self.pca  # Made now, even if these banks' use does not read it, to keep stage order.
        reads_pca = not self._has_transformers or "router" in uses or "validation" in uses
        identity = (pca if reads_pca else None, [bank.content_digest for bank in banks])
        if self._study.world.traits.regime:
            return (*identity, [bank.manifest.world for bank in banks])
        return identity

    def _describe(self, use: str) -> Arrays:
        pca = self._artifacts.dense("pca")
        return concatenate(
            describe(bank.manifest.world, pca, rows, self._study.reads)
            for bank in self._banks_for(use)
            for rows in bank.shards()
        )

    def _predict(self, use: str) -> bytes:
        scorer = partial(
            Scorer, self._tasks, self._artifacts.views(), self._artifacts.pairs(), [], {}
        )
        specs = {bank.folder: bank.manifest.spec for bank in self._banks_for(use)}
        label = f"Predictions for {use} states"
        scored = score_banks(
            self._cluster, scorer, specs, None, label, heavy=self._has_transformers
        )
        return arrays_to_bytes(concatenate(scored.values()))

    def _scores(self, use: str) -> Arrays:
        return self._artifacts.arrays(f"predictions-{use}")

    def _train(self, label: str, jobs: Mapping[str, TrainingJob]) -> Artifacts:
        artifacts = train_all(self._cluster, self._store, label, jobs)
        self._made.update(artifacts)
        return artifacts
