"""The stages before the seal. Each is made when first asked for, and kept in the run's store."""

import json
from collections.abc import Callable, Mapping
from functools import cache, cached_property, partial
from itertools import chain, product
from typing import Any

import numpy as np

from raycascade.arrays import Arrays, concatenate
from raycascade.banks.bank import Bank
from raycascade.banks.manifest import BankSpec, default_shard_size
from raycascade.engine.cluster import Cluster
from raycascade.engine.parcel import Parcel, call_opened
from raycascade.errors import RaycascadeError
from raycascade.models import direct_training, training, transformer_training
from raycascade.models.encoder_spec import EncoderSpec, Precision, Weights
from raycascade.models.recipes import (
    DirectRecipe,
    MediumRecipe,
    PoseRecipe,
    RouterRecipe,
    TransformerRecipe,
)
from raycascade.progress import say
from raycascade.records import derive_seed, digest, json_bytes
from raycascade.routing.fitting import fit_actions_only, fit_image_pca, fit_router
from raycascade.routing.scoring import ACTIONS_ONLY, MODELS, UNCHANGED, Scorer, describe
from raycascade.routing.stopwatch import measure_latency
from raycascade.routing.timings import Latency
from raycascade.studies.banking import build_banks, score_banks
from raycascade.studies.closed_loop import (
    LEAST_ORACLE,
    MOST_RANDOM,
    PILOT,
    PILOT_EPISODES,
    measures,
    play_episodes,
)
from raycascade.studies.config import Study
from raycascade.studies.episodes import REFERENCES, Player
from raycascade.studies.fitted import Fitted
from raycascade.studies.fitter import Fit, fit_all, measure_alone
from raycascade.studies.run import Run
from raycascade.studies.seal import BankReference, Seal, study_software
from raycascade.studies.store import SHORT, Artifact, arrays_to_bytes

Artifacts = dict[str, Artifact]


def _fit_latents(frames: Arrays, size: int, *, device: str) -> Arrays:
    rows = frames["features"][:, None]
    if "future_features" in frames:
        rows = np.concatenate([rows, frames["future_features"]], axis=1)
    rows = rows.reshape(rows.shape[0] * rows.shape[1], -1)
    return training.fit_pca(rows, size, whiten=True, device=device).to_arrays()


def _as_json(latency: Latency) -> bytes:
    return json_bytes(latency.model_dump())


class Development:
    def __init__(
        self,
        study: Study,
        run: Run,
        cluster: Cluster,
        weights: Weights | None,
        latency: Latency | None,
    ) -> None:
        self._study, self._run, self._cluster = study, run, cluster
        self._weights, self._given_latency = weights, latency
        self._world, self._tasks = study.world, study.task_set
        self._artifacts: Artifacts = {}
        self._store = run.development_store()
        self._fitted = Fitted(self._store, self._artifacts, study)
        self._described = cache(lambda use: Parcel(self._describe(use)))
        self._has_transformers = study.predictor == "transformer"
        self._software = study_software(study.world)

    @cached_property
    def encoder(self) -> EncoderSpec | None:
        return self._weights.spec(self._precision) if self._weights else None

    @cached_property
    def _precision(self) -> Precision:
        return self._study.precision or self._run.precision(lambda: self._cluster.precision)

    @cached_property
    def banks(self) -> dict[str, Bank]:
        specs, folders = {}, {}
        for bank in chain.from_iterable(self._study.development_banks.values()):
            spec = BankSpec(
                world=bank.world,
                states=bank.states,
                first_seed=derive_seed("development", self._study.seed, bank.name),
                shard_size=default_shard_size(bank.world, bank.encode, bank.states),
                encode=bank.encode,
                encoder=None if bank.encode == "none" else self.encoder,
            )
            folders[bank.name] = self._run.folder / "banks" / f"{bank.name}-{digest(spec)[:SHORT]}"
            specs[folders[bank.name]] = spec
        for encoder in dict.fromkeys(spec.encoder for spec in specs.values()):
            alike = {folder: spec for folder, spec in specs.items() if spec.encoder == encoder}
            build_banks(self._cluster, alike, self._weights, "Development banks")
        return {name: Bank(folder) for name, folder in folders.items()}

    @cached_property
    def pca(self) -> Artifacts:
        bank, size = self.banks["training"], self._study.latent_size
        job = Fit((bank.content_digest, size), lambda: partial(_fit_latents, bank.read(), size))
        return self._ensure("PCA", {"pca": job})

    @cached_property
    def predictors(self) -> Artifacts:
        def fit(train: Any, banks: tuple[str, ...], *settings: object, **more: Any) -> Fit:
            return Fit(
                (self._identity(*banks), *settings[:2]),
                lambda: partial(call_opened, train, *map(self._described, banks), *settings),
                **more,
            )

        def job(model: str, seed: int) -> Fit:
            with_selection = "training", "selection"
            match recipe := getattr(self._study, model):
                case DirectRecipe():
                    return fit(direct_training.train_direct, ("training",), recipe, seed)
                case PoseRecipe():
                    return fit(direct_training.train_pose, ("training", "physics"), recipe, seed)
                case TransformerRecipe():
                    # The banks' digests already tell one precision from another.
                    train, epochs = transformer_training.train_epoch, recipe.epochs
                    return fit(train, with_selection, recipe, seed, self._precision, epochs=epochs)
            return fit(training.train_predictor, with_selection, recipe, seed)

        longest_first = product(reversed(MODELS), self._study.pairs)
        fits = {f"{model}-{seed}": job(model, seed) for model, seed in longest_first}
        if self._study.has(DirectRecipe, PoseRecipe):
            blind = self._tasks, RouterRecipe(hidden=(256, 256), epochs=40)
            fits[ACTIONS_ONLY] = Fit(
                (self._identity("training"), self._tasks.identity, blind[1]),
                lambda: partial(call_opened, fit_actions_only, self._described("training"), *blind),
            )
        return self._ensure("Predictors", fits)

    @cached_property
    def calibrators(self) -> Artifacts:
        def job(name: str, fit: Callable[..., Arrays] = training.fit_calibrator) -> Fit:
            alpha = self._study.ridge_alpha
            return Fit(
                (self.predictors[name], self._identity("calibration"), alpha),
                lambda: partial(
                    call_opened,
                    fit,
                    self._fitted.arrays(name),
                    self._described("calibration"),
                    alpha,
                ),
            )

        recipes = {
            name: getattr(self._study, name.partition("-")[0], None) for name in self.predictors
        }
        of_views = [n for n in recipes if isinstance(recipes[n], MediumRecipe | TransformerRecipe)]
        fits = {f"calibrator-{name}": job(name) for name in of_views}
        if self._has_transformers:
            fits[UNCHANGED] = job(min(self.predictors), transformer_training.fit_unchanged)
        return self._ensure("Calibrators", fits)

    @cached_property
    def predictions(self) -> Artifacts:
        made = {}
        models = self.predictors, self.calibrators, self._study.pairs
        for use in ("router", "validation"):
            name = f"predictions-{use}"
            key = digest(name, (*models, self._identity(use)))
            made[name] = self._store.ensure(name, key, partial(self._predict, use))
        self._artifacts.update(made)
        return made

    @cached_property
    def routers(self) -> Artifacts:
        data: object = self.predictions["predictions-router"]
        scores = cache(lambda: self._scores("router"))
        general, image_pca = self._study.has_general_input, {}
        if general:
            data = data, "general"
        if "image_control" in self._study.networks:
            compressor = Fit(data, lambda: partial(fit_image_pca, self._tasks, scores(), general))
            image_pca = self._ensure("Image control's PCA", {"image_pca": compressor})

        def job(kind: str, pair: int, seed: int) -> Fit:
            recipe = self._study.router
            return Fit(
                (data, image_pca, self._tasks.identity, recipe, seed),
                lambda: partial(
                    fit_router,
                    kind,
                    self._tasks,
                    scores(),
                    pair,
                    self._fitted.image_pca(),
                    recipe,
                    seed,
                    general,
                ),
            )

        networks = product(self._study.networks, enumerate(self._study.pairs))
        jobs = {f"{kind}-{seed}": job(kind, pair, seed) for kind, (pair, seed) in networks}
        return image_pca | self._ensure("Routers", jobs)

    @cached_property
    def latency(self) -> Artifact:
        # Given and measured times share a key, so that a run's own times reproduce its seal.
        key = digest(self.routers, self.calibrators, self._study.timing)
        if self._given_latency:
            artifact = self._store.put("latency", key, _as_json(self._given_latency), "json")
        else:
            artifact = self._store.ensure("latency", key, self._measure_latency, "json")
        self._artifacts["latency"] = artifact
        return artifact

    @cached_property
    def thresholds(self) -> Artifact:
        prices = self._study.prices

        def select() -> bytes:
            states = sum(bank.states for bank in self._study.development_banks["validation"])
            say(f"Thresholds: selecting on {states:,} validation states")
            return arrays_to_bytes(self._fitted.select_thresholds())

        limit = [self._study.escalation_limit] if self._study.escalation_limit < 1 else []
        key = digest(self.routers, self.latency, self.predictions, prices, *limit)
        self._artifacts["thresholds"] = self._store.ensure("thresholds", key, select)
        return self._artifacts["thresholds"]

    @cached_property
    def seals(self) -> list[Seal]:
        """One per audit, all made before any audit's states exist."""
        artifacts = {"thresholds": self.thresholds, **self._artifacts}
        if any(plan.episodes for plan in self._study.audits.values()):
            artifacts[PILOT] = self._pilot()
        drafts = [
            Seal(
                audit=name,
                plan=plan,
                protocol=self._study.protocol,
                tasks_digest=self._tasks.identity,
                encoder=self.encoder,
                development_banks={
                    n: BankReference.part_of(b.manifest) for n, b in self.banks.items()
                },
                artifacts=artifacts,
                software=self._software,
            )
            for name, plan in self._study.audits.items()
        ]
        return self._run.make_current(drafts)

    def _pilot(self) -> Artifact:
        """The references on validation starts. Goals must be within reach, and not by chance."""
        bank, player = self.banks["validation"], partial(Player, self._tasks, [], None)

        def rates() -> bytes:
            rows = bank.head(PILOT_EPISODES)
            played = play_episodes(self._cluster, player, self._world, rows, "Pilot")
            success = {name: float(measures(played, name)["success"].mean()) for name in REFERENCES}
            return json_bytes(success | {"episodes": len(rows["seed"])})

        artifact = self._store.ensure(PILOT, digest(bank.manifest.spec), rates, "json")
        success = json.loads(self._store.read(artifact))
        if success["oracle"] < LEAST_ORACLE or success["random"] > MOST_RANDOM:
            raise RaycascadeError(
                f"On validation starts the oracle succeeds {success['oracle']:.0%} of the time and "
                f"random {success['random']:.0%}, but a seal needs {LEAST_ORACLE:.0%} or more and "
                f"{MOST_RANDOM:.0%} or less. Change the world's candidates or goal_distance."
            )
        return artifact

    def _measure_latency(self) -> bytes:
        """Runs as the only task, after every actor of this run has ended."""
        return _as_json(measure_alone(self._cluster, "Latency", self._timing_job()))

    def _timing_job(self) -> Callable[..., Latency]:
        models = self._fitted.pairs(), self._fitted.routers()
        queries = self._describe("validation") | self._scores("validation")
        return partial(measure_latency, self._tasks, *models, queries, self._study.timing)

    def _banks_for(self, use: str) -> list[Bank]:
        return [self.banks[bank.name] for bank in self._study.development_banks[use]]

    def _identity(self, *uses: str) -> object:
        """What the described rows of these banks depend on. Outcomes need not show the regime."""
        banks = [bank for use in uses for bank in self._banks_for(use)]
        worlds = [[bank.manifest.world for bank in banks]] if self._world.traits.regime else []
        pca = self.pca  # Made now, even if these banks' use does not read it, to keep stage order.
        reads_pca = not self._has_transformers or {"router", "validation"} & set(uses)
        return pca if reads_pca else None, [bank.content_digest for bank in banks], *worlds

    def _describe(self, use: str) -> Arrays:
        pca = self._fitted.dense("pca")
        return concatenate(
            describe(bank.manifest.world, pca, rows, self._study.reads)
            for bank in self._banks_for(use)
            for rows in bank.shards()
        )

    def _predict(self, use: str) -> bytes:
        scorer = partial(
            Scorer, self._tasks, self._fitted.dense("pca"), self._fitted.pairs(), [], {}
        )
        specs = {bank.folder: bank.manifest.spec for bank in self._banks_for(use)}
        label, heavy = f"Predictions for {use} states", self._has_transformers
        scored = score_banks(self._cluster, scorer, specs, None, label, heavy=heavy)
        return arrays_to_bytes(concatenate(scored.values()))

    def _scores(self, use: str) -> Arrays:
        return self._fitted.arrays(f"predictions-{use}")

    def _ensure(self, label: str, fits: Mapping[str, Fit]) -> Artifacts:
        artifacts = fit_all(self._cluster, self._store, label, fits)
        self._artifacts.update(artifacts)
        return artifacts
