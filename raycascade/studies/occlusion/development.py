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
from raycascade.studies.occlusion.recipes import ControllerRecipe, Variant
from raycascade.studies.occlusion.seal import OcclusionRun, OcclusionSeal, occlusion_software
from raycascade.studies.occlusion.tracker import training as tracking
from raycascade.studies.occlusion.visits import strongest
from raycascade.worlds.occlusion.geometry import Band
from raycascade.worlds.occlusion.render import render

_TRAIN, _HELD_OUT = ("train", "train_mix"), ("val", "val_mix")
_OTHER_TRAIN, _OTHER_HELD_OUT = ("train_short", "train_long"), ("short", "long")


def _collect(split: Split) -> bytes:
    return arrays_to_bytes(play_all(COLLECTORS[split.policy], split.band, split.seeds))


def _render_and_fit(episodes: Arrays, band: Band, seed: int) -> Arrays:
    frames = render(states_of(episodes), band)
    return tracking.fit_tracker(frames, episodes["actions"], seed)


def _training_splits(variant: Variant) -> tuple[str, ...]:
    return _TRAIN + _OTHER_TRAIN if variant == "allbands" else _TRAIN


class OcclusionDevelopment:
    """Networks' modules are imported by the stages that use them: the tracker needs no torch."""

    def __init__(self, study: OcclusionStudy, run: OcclusionRun, cluster: Cluster) -> None:
        self._study, self._run, self._cluster = study, run, cluster
        self._store = run.development_store()
        self._splits = study.splits
        self._made: dict[str, Artifact] = {}
        self._arrays = cache(self._read_arrays)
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
        train_splits = _TRAIN + _OTHER_TRAIN
        held_out_splits = _HELD_OUT + _OTHER_HELD_OUT

        @cache
        def prepare() -> Callable[..., Arrays]:
            from raycascade.studies.occlusion.published.autoencoder import Footage, train_epoch

            train = Footage.of([self._episodes(name) for name in train_splits])
            held_out = Footage.of([self._episodes(name) for name in held_out_splits])
            seed = derive_seed(study.seed, AUTOENCODER)
            return partial(train_epoch, train, held_out, study.autoencoder, seed, self._precision)

        used = [(data[name], self._splits[name].band) for name in train_splits + held_out_splits]
        inputs = used, study.autoencoder, study.seed, self._precision
        job = TrainingJob(inputs, prepare, study.autoencoder.epochs)
        return self._train("Autoencoder", {AUTOENCODER: job})

    @cached_property
    def _latents(self) -> dict[str, Artifact]:
        def prepare(split: str) -> Callable[..., Arrays]:
            from raycascade.studies.occlusion.published.autoencoder import encode_split

            episodes, band = self._episodes(split)
            return partial(encode_split, self._arrays(AUTOENCODER), episodes, band)

        jobs = {}
        for variant in self._study.variants:
            for split in _training_splits(variant) + _HELD_OUT:
                inputs = self.autoencoder, self.data[split]
                jobs[f"latents-{split}"] = TrainingJob(inputs, partial(prepare, split))
        return self._train("Latents", jobs, on_gpus=False)

    @cached_property
    def models(self) -> dict[str, Artifact]:
        """Each variant of M, and each seed's tracker."""
        memories = {f"memory-{each}": self._memory_job(each) for each in self._study.variants}
        trackers = {
            name: self._tracker_job(name) for name in self.data if name.startswith("tracker-")
        }
        return self._train("Memory", memories) | self._train("Trackers", trackers, on_gpus=False)

    def _memory_job(self, variant: Variant) -> TrainingJob:
        study = self._study
        splits = _training_splits(variant)

        @cache
        def prepare() -> Callable[..., Arrays]:
            from raycascade.studies.occlusion.published.memory import train_epoch

            train = self._sequences(splits)
            held_out = self._sequences(_HELD_OUT)
            seed = derive_seed(study.seed, "memory")
            return partial(
                train_epoch, train, held_out, study.memory, variant, seed, self._precision
            )

        used = [self._latents[f"latents-{name}"] for name in splits + _HELD_OUT]
        inputs = used, study.memory, study.seed, self._precision
        return TrainingJob(inputs, prepare, study.memory.epochs)

    def _tracker_job(self, split: str) -> TrainingJob:
        study = self._study

        def prepare() -> Callable[..., Arrays]:
            episodes, band = self._episodes(split)
            return partial(_render_and_fit, episodes, band, derive_seed(study.seed, split))

        return TrainingJob((self.data[split], study.band, study.seed), prepare)

    @cached_property
    def controllers(self) -> dict[str, Artifact]:
        # The slowest first, so that no core is left with one at the end.
        order = sorted(self._study.trained.values(), key=self._is_dreamed)
        jobs = {
            controller_name(name, seed): self._controller_job(name, seed) for name, seed in order
        }
        return self._train("Controllers", jobs, on_gpus=False)

    def _is_dreamed(self, trained: tuple[str, int]) -> bool:
        name, _ = trained
        return self._study.controllers[name].trained_in == "dream"

    def _controller_job(self, name: str, seed: int) -> TrainingJob:
        recipe = self._study.controllers[name]
        search_seed = derive_seed(self._study.seed, "controller", seed)
        if recipe.model == "tracker":
            return self._tracker_controller_job(f"tracker-{seed}", search_seed)
        return self._latent_controller_job(recipe, seed, search_seed)

    def _tracker_controller_job(self, tracker: str, search_seed: int) -> TrainingJob:
        recipe = self._study.tracker

        def prepare() -> Callable[..., Arrays]:
            return partial(tracking.train_controller, self._arrays(tracker), recipe, search_seed)

        return TrainingJob((self.models[tracker], recipe, search_seed), prepare)

    def _latent_controller_job(
        self, recipe: ControllerRecipe, seed: int, search_seed: int
    ) -> TrainingJob:
        study = self._study
        memory = f"memory-{recipe.model}"
        search = study.search if recipe.trained_in == "dream" else study.real_search
        first_seeds = study.used_seeds["checks"].start, study.used_seeds[f"real-{seed}"].start

        def prepare() -> Callable[..., Arrays]:
            from raycascade.studies.occlusion.published.training import train_controller

            train = self._sequences(_TRAIN)
            warm_ups = {"means": train["posteriors"][:, :, 0], "actions": train["actions"]}
            v, m = self._arrays(AUTOENCODER), self._arrays(memory)
            return partial(
                train_controller,
                v,
                m,
                warm_ups,
                recipe,
                search,
                study.band,
                first_seeds,
                search_seed,
            )

        settings = recipe, search, study.band, first_seeds, search_seed
        return TrainingJob((self.autoencoder, self.models[memory], settings), prepare)

    @cached_property
    def memoryless(self) -> Artifact:
        """Each memoryless policy's share of visits with a contact, on development episodes."""
        study = self._study
        seeds = study.used_seeds["development"]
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
            if self._study.variants:
                jobs = self._diagnostic_jobs()
                measured = dict(run_tasks(self._cluster, jobs.items()))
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
        train, held_out = self._sequences(_TRAIN), self._sequences(_HELD_OUT)
        for variant in self._study.variants:
            weights = self._arrays(f"memory-{variant}")
            jobs["memory", variant] = partial(
                prediction, weights, train, held_out, self._study.band
            )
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
        protocol = self._study.protocol
        software = occlusion_software()
        return self._run.make_current(
            OcclusionSeal(
                audit=name, plan=plan, protocol=protocol, artifacts=artifacts, software=software
            )
            for name, plan in self._study.audits.items()
        )

    @property
    def _precision(self) -> Precision:
        return self._study.precision or self._run.precision(lambda: self._cluster.precision)

    def _train(
        self, label: str, jobs: Mapping[str, TrainingJob], on_gpus: bool = True
    ) -> dict[str, Artifact]:
        made = train_all(self._cluster, self._store, label, jobs, on_gpus=on_gpus)
        self._made |= made
        return made

    def _read_arrays(self, name: str) -> Arrays:
        return self._store.arrays(self._made[name])

    def _episodes(self, split: str) -> tuple[Arrays, Band]:
        return self._arrays(f"data-{split}"), self._splits[split].band

    def _join_sequences(self, splits: tuple[str, ...]) -> Arrays:
        from raycascade.studies.occlusion.published.memory import sequences

        return sequences(
            [(self._arrays(f"data-{name}"), self._arrays(f"latents-{name}")) for name in splits]
        )
