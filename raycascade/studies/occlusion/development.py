"""The stages up to the seal. Each is made once, and found again by the digest of its inputs."""

from collections.abc import Callable, Mapping
from functools import cache, cached_property, partial
from typing import Any

from raycascade.arrays import Arrays, concatenate
from raycascade.artifacts import Artifact, arrays_to_bytes
from raycascade.devices.hardware import Precision
from raycascade.engine.cluster import Cluster
from raycascade.engine.tasks import run_tasks
from raycascade.records import derive_seed, digest, json_bytes
from raycascade.runs.training_jobs import TrainingJob, train_all
from raycascade.sims.occlusion.geometry import Band
from raycascade.sims.occlusion.render import render
from raycascade.studies.occlusion.agents import (
    AUTOENCODER,
    MEMORYLESS,
    MODELS,
    Agents,
    controller_name,
    play_on,
)
from raycascade.studies.occlusion.config import OcclusionStudy, Split
from raycascade.studies.occlusion.controllers.contract import play_all, states_of
from raycascade.studies.occlusion.controllers.references import COLLECTORS, RULES
from raycascade.studies.occlusion.recipes import Variant
from raycascade.studies.occlusion.seal import OcclusionRun, OcclusionSeal, occlusion_software
from raycascade.studies.occlusion.tracker import training as tracking
from raycascade.studies.occlusion.visits import strongest

_TRAIN, _HELD_OUT = ("train", "train_mix"), ("val", "val_mix")
_OTHER_TRAIN, _OTHER_HELD_OUT = ("train_short", "train_long"), ("short", "long")


def _collect(split: Split) -> bytes:
    return arrays_to_bytes(play_all(COLLECTORS[split.policy], split.band, split.seeds))


def _film_and_fit(episodes: Arrays, band: Band, seed: int) -> Arrays:
    return tracking.fit_tracker(render(states_of(episodes), band), episodes["actions"], seed)


def _training_splits(variant: Variant) -> tuple[str, ...]:
    return _TRAIN + _OTHER_TRAIN * (variant == "allbands")


class OcclusionDevelopment:
    """Networks' modules are imported by the stages that use them: the tracker needs no torch."""

    def __init__(self, study: OcclusionStudy, run: OcclusionRun, cluster: Cluster) -> None:
        self._study, self._run, self._cluster = study, run, cluster
        self._store, self._splits = run.development_store(), study.splits
        self._arrays: Callable[[str], Arrays] = cache(
            lambda name: self._store.arrays(self._made[name])
        )
        self._made: dict[str, Artifact] = {}
        self._sequences = cache(self._join_sequences)

    @cached_property
    def data(self) -> dict[str, Artifact]:
        """Each episode's start and actions. Frames are drawn from them when they are wanted."""
        for name, split in self._splits.items():
            key = digest(split.seeds.start, len(split.seeds), split.band, split.policy)
            self._made[f"data-{name}"] = self._store.ensure(
                f"data-{name}", key, partial(_collect, split)
            )
        return {name: self._made[f"data-{name}"] for name in self._splits}

    @cached_property
    def autoencoder(self) -> dict[str, Artifact]:
        study, data = self._study, self.data
        if not study.variants:
            return {}
        groups = _TRAIN + _OTHER_TRAIN, _HELD_OUT + _OTHER_HELD_OUT

        @cache
        def prepare() -> Callable[..., Arrays]:
            from raycascade.studies.occlusion.published.autoencoder import Footage, train_epoch

            train, held_out = (Footage.of([self._episodes(n) for n in names]) for names in groups)
            seed = derive_seed(study.seed, AUTOENCODER)
            return partial(train_epoch, train, held_out, study.autoencoder, seed, self._precision)

        used = [(data[name], self._splits[name].band) for names in groups for name in names]
        inputs = used, study.autoencoder, study.seed, self._precision
        return self._fit(
            "Autoencoder", {AUTOENCODER: TrainingJob(inputs, prepare, study.autoencoder.epochs)}
        )

    @cached_property
    def _latents(self) -> dict[str, Artifact]:
        def prepare(name: str) -> Callable[..., Arrays]:
            from raycascade.studies.occlusion.published.autoencoder import encode_split

            return partial(encode_split, self._arrays(AUTOENCODER), *self._episodes(name))

        names = (
            name for each in self._study.variants for name in _training_splits(each) + _HELD_OUT
        )
        fits = {
            f"latents-{name}": TrainingJob(
                (self.autoencoder, self.data[name]), partial(prepare, name)
            )
            for name in names
        }
        return self._fit("Latents", fits, on_gpus=False)

    @cached_property
    def models(self) -> dict[str, Artifact]:
        """Each variant of M, and each seed's tracker."""
        study, latents, data = self._study, self._latents, self.data

        @cache
        def memory(variant: Variant) -> Callable[..., Arrays]:
            from raycascade.studies.occlusion.published.memory import train_epoch

            sets = self._sequences(_training_splits(variant)), self._sequences(_HELD_OUT)
            seed = derive_seed(study.seed, "memory")
            return partial(train_epoch, *sets, study.memory, variant, seed, self._precision)

        def tracker(name: str) -> Callable[..., Arrays]:
            return partial(_film_and_fit, *self._episodes(name), derive_seed(study.seed, name))

        memories = {}
        for variant in study.variants:
            used = [latents[f"latents-{name}"] for name in _training_splits(variant) + _HELD_OUT]
            inputs = used, study.memory, study.seed, self._precision
            memories[f"memory-{variant}"] = TrainingJob(
                inputs, partial(memory, variant), study.memory.epochs
            )
        trackers = {
            name: TrainingJob((data[name], study.band, study.seed), partial(tracker, name))
            for name in data
            if name.startswith("tracker-")
        }
        return self._fit("Memory", memories) | self._fit("Trackers", trackers, on_gpus=False)

    @cached_property
    def controllers(self) -> dict[str, Artifact]:
        # The slowest first, so that no core is left with one at the end.
        order = sorted(self._study.trained.values(), key=self._is_dreamed)
        fits = {controller_name(*each): self._controller(*each) for each in order}
        return self._fit("Controllers", fits, on_gpus=False)

    def _is_dreamed(self, trained: tuple[str, int]) -> bool:
        return self._study.controllers[trained[0]].trained_in == "dream"

    def _controller(self, name: str, seed: int) -> TrainingJob:
        study, recipe = self._study, self._study.controllers[name]
        search_seed = derive_seed(study.seed, "controller", seed)
        if recipe.model == "tracker":

            def in_tracker() -> Callable[..., Arrays]:
                model = self._arrays(f"tracker-{seed}")
                return partial(tracking.train_controller, model, study.tracker, search_seed)

            return TrainingJob(
                (self.models[f"tracker-{seed}"], study.tracker, search_seed), in_tracker
            )

        memory = f"memory-{recipe.model}"
        search = study.search if recipe.trained_in == "dream" else study.real_search
        firsts = study.used_seeds["checks"].start, study.used_seeds[f"real-{seed}"].start
        settings: Any = recipe, search, study.band, firsts, search_seed

        def in_latents() -> Callable[..., Arrays]:
            from raycascade.studies.occlusion.published.training import train_controller

            train = self._sequences(_TRAIN)
            warm_ups = {"means": train["posteriors"][:, :, 0], "actions": train["actions"]}
            networks = self._arrays(AUTOENCODER), self._arrays(memory)
            return partial(train_controller, *networks, warm_ups, *settings)

        return TrainingJob((self.autoencoder, self.models[memory], settings), in_latents)

    @cached_property
    def memoryless(self) -> Artifact:
        """Each memoryless policy's share of visits with a contact, on development episodes."""
        study, seeds = self._study, self._study.used_seeds["development"]
        learned = {
            label: self.controllers[controller_name(name, seed)]
            for label, (name, seed) in study.trained.items()
            if not study.controllers[name].has_memory
        }

        def choose() -> bytes:
            agents = Agents(self._store, self._made, study)
            policies = {label: agents.policy(label) for label in [*learned, *RULES]}
            played = play_on(self._cluster, policies, study.band, seeds, "Memoryless policies")
            rival, shares = strongest(played, study.band)
            return json_bytes({"episodes": len(seeds), "contact": shares, "strongest": rival})

        key = digest(learned, list(RULES), study.band, seeds.start, len(seeds))
        return self._store.ensure(MEMORYLESS, key, choose, "json")

    @cached_property
    def _diagnostics(self) -> Artifact:
        def measure() -> bytes:
            result: dict[str, Any] = {"autoencoder": {}, "memory": {}}
            jobs = self._diagnostic_jobs() if self._study.variants else {}
            measured = dict(run_tasks(self._cluster, jobs.items())) if jobs else {}
            for part, name in jobs:
                result[part][name] = measured[part, name]
            return json_bytes(result)

        return self._store.ensure(MODELS, digest(self.autoencoder, self.models), measure, "json")

    def _diagnostic_jobs(self) -> dict[tuple[str, str], Callable[[], Any]]:
        from raycascade.studies.occlusion.published.diagnostics import prediction, reconstruction

        jobs: dict[tuple[str, str], Callable[[], Any]] = {}
        for name, band in self._study.bands.items():
            splits = _HELD_OUT if name == "own" else (name,)
            episodes = concatenate(self._episodes(each)[0] for each in splits)
            jobs[AUTOENCODER, name] = partial(
                reconstruction, self._arrays(AUTOENCODER), episodes, band
            )
        sets = self._sequences(_TRAIN), self._sequences(_HELD_OUT)
        for variant in self._study.variants:
            weights = self._arrays(f"memory-{variant}")
            jobs["memory", variant] = partial(prediction, weights, *sets, self._study.band)
        return jobs

    @cached_property
    def seals(self) -> list[OcclusionSeal]:
        """One per audit, all made before any audit's episode is played."""
        artifacts = {
            **{f"data-{name}": artifact for name, artifact in self.data.items()},
            **self.autoencoder,
            **self.models,
            **self.controllers,
            MEMORYLESS: self.memoryless,
            MODELS: self._diagnostics,
        }
        shared: Any = {"artifacts": artifacts, "software": occlusion_software()}
        return self._run.make_current(
            OcclusionSeal(audit=name, plan=plan, protocol=self._study.protocol, **shared)
            for name, plan in self._study.audits.items()
        )

    @property
    def _precision(self) -> Precision:
        return self._study.precision or self._run.precision(lambda: self._cluster.precision)

    def _fit(
        self, label: str, fits: Mapping[str, TrainingJob], on_gpus: bool = True
    ) -> dict[str, Artifact]:
        made = train_all(self._cluster, self._store, label, fits, on_gpus=on_gpus)
        self._made |= made
        return made

    def _episodes(self, split: str) -> tuple[Arrays, Band]:
        return self._arrays(f"data-{split}"), self._splits[split].band

    def _join_sequences(self, splits: tuple[str, ...]) -> Arrays:
        from raycascade.studies.occlusion.published.memory import sequences

        return sequences([(self._episodes(n)[0], self._arrays(f"latents-{n}")) for n in splits])
