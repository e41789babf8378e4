"""What an occlusion study will do and store, worked out without doing any of it."""

from collections.abc import Iterator
from math import ceil

from raycascade.runs.plan import PlannedStage
from raycascade.studies.occlusion.config import OcclusionStudy
from raycascade.studies.occlusion.controllers.contract import STEPS
from raycascade.studies.occlusion.controllers.references import REFERENCES
from raycascade.studies.occlusion.dreams import DREAM_STEPS

_EPISODE_BYTES, _AUTOENCODER_BYTES, _TRACKER_BYTES, _REPORT_BYTES = 256, 1.8e6, 6e5, 3e6


def planned_stages(study: OcclusionStudy) -> Iterator[PlannedStage]:
    """States are steps of the real world. Frames are those that V encodes."""
    yield _data(study)
    if study.variants:
        yield _autoencoder(study)
    yield _models(study)
    yield _controllers(study)
    yield PlannedStage("memoryless", f"a choice on {study.development_episodes:,} episodes")
    yield PlannedStage("seal", ", ".join(study.audits))
    yield _episodes(study)
    dreams = sum(plan.dreams for plan in study.audits.values())
    yield PlannedStage("dreams", f"{dreams:,} in each of {len(study.dreamers)} models")
    draws = sum(plan.draws for plan in study.audits.values())
    report_bytes = int(_REPORT_BYTES * len(study.audits))
    yield PlannedStage("bootstrap", f"{draws:,} draws", bytes=report_bytes)


def _data(study: OcclusionStudy) -> PlannedStage:
    episodes = sum(len(split.seeds) for split in study.splits.values())
    work = f"{episodes:,} episodes"
    return PlannedStage("data", work, states=episodes * STEPS, bytes=episodes * _EPISODE_BYTES)


def _autoencoder(study: OcclusionStudy) -> PlannedStage:
    recipe = study.autoencoder
    frames = (STEPS + 1) * sum(count for _, count in study.data)
    size = int(_AUTOENCODER_BYTES + 8 * recipe.latents * frames)
    work = f"{recipe.epochs} epochs"
    return PlannedStage("autoencoder", work, frames=frames * recipe.epochs, bytes=size)


def _models(study: OcclusionStudy) -> PlannedStage:
    work = []
    size = 0.0
    if study.variants:
        work.append(f"{', '.join(study.variants)}: {study.memory.epochs} epochs each")
        size += len(study.variants) * 20 * study.memory.units**2
    if study.has_tracker:
        work.append(f"{len(study.seeds)} trackers")
        size += len(study.seeds) * _TRACKER_BYTES
    return PlannedStage("models", "; ".join(work), bytes=int(size))


def _controllers(study: OcclusionStudy) -> PlannedStage:
    real = dreamed = 0
    for name, _ in study.trained.values():
        recipe = study.controllers[name]
        if recipe.model == "tracker":
            tracker = study.tracker
            dreamed += tracker.generations * tracker.population * tracker.starts * STEPS
            continue
        search = study.search if recipe.trained_in == "dream" else study.real_search
        checks = ceil(search.generations / search.check_every)
        real += checks * search.check_episodes * STEPS
        plays = search.generations * search.population * search.starts
        if recipe.trained_in == "dream":
            dreamed += plays * DREAM_STEPS
        else:
            real += plays * STEPS
    work = f"{len(study.trained)} searches, {dreamed:,} dreamed steps"
    return PlannedStage("controllers", work, states=real, frames=real)


def _episodes(study: OcclusionStudy) -> PlannedStage:
    reading_v = [recipe for recipe in study.controllers.values() if recipe.model != "tracker"]
    episodes = frames = 0
    for plan in study.audits.values():
        for each in plan.episodes.values():
            checkpoints = 2 if each.last else 1
            episodes += each.count * (len(REFERENCES) + checkpoints * len(study.trained))
            frames += each.count * checkpoints * len(reading_v) * len(study.seeds) * STEPS
    work = f"{episodes:,} episodes"
    size = episodes * _EPISODE_BYTES
    return PlannedStage("episodes", work, states=episodes * STEPS, frames=frames, bytes=size)
