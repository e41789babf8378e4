"""What an occlusion study will do and store, worked out without doing any of it."""

from collections.abc import Iterator

from raycascade.runs.plan import PlannedStage
from raycascade.studies.occlusion.config import OcclusionStudy
from raycascade.studies.occlusion.controllers.contract import STEPS
from raycascade.studies.occlusion.controllers.references import REFERENCES
from raycascade.studies.occlusion.dreams import DREAM_STEPS

_EPISODE_BYTES, _AUTOENCODER_BYTES, _TRACKER_BYTES, _REPORT_BYTES = 256, 1.8e6, 6e5, 3e6


def planned_stages(study: OcclusionStudy) -> Iterator[PlannedStage]:
    """States are steps of the real world. Frames are those that V encodes."""
    episodes = sum(len(split.seeds) for split in study.splits.values())
    yield PlannedStage(
        "data", f"{episodes:,} episodes", episodes * STEPS, 0, episodes * _EPISODE_BYTES
    )
    models, size = [], study.has_tracker * len(study.seeds) * _TRACKER_BYTES
    if study.variants:
        frames, recipe = (STEPS + 1) * sum(count for _, count in study.data), study.autoencoder
        stored = int(_AUTOENCODER_BYTES + 8 * recipe.latents * frames)
        yield PlannedStage(
            "autoencoder", f"{recipe.epochs} epochs", 0, frames * recipe.epochs, stored
        )
        models.append(f"{', '.join(study.variants)}: {study.memory.epochs} epochs each")
        size += len(study.variants) * 20 * study.memory.units**2
    models += [f"{len(study.seeds)} trackers"] * study.has_tracker
    yield PlannedStage("models", "; ".join(models), bytes=int(size))

    real = dreamed = encoding = 0
    for recipe_of in study.controllers.values():
        if recipe_of.model == "tracker":
            own = study.tracker
            dreamed += own.generations * own.population * own.starts * STEPS
            continue
        search = study.search if recipe_of.trained_in == "dream" else study.real_search
        plays = search.generations * search.population * search.starts
        real += -(-search.generations // search.check_every) * search.check_episodes * STEPS
        real += plays * STEPS * (recipe_of.trained_in == "reality")
        dreamed += plays * DREAM_STEPS * (recipe_of.trained_in == "dream")
        encoding += len(study.seeds)
    real, dreamed = real * len(study.seeds), dreamed * len(study.seeds)
    work = f"{len(study.trained)} searches, {dreamed:,} dreamed steps"
    yield PlannedStage("controllers", work, real, real)
    yield PlannedStage("memoryless", f"a choice on {study.development_episodes:,} episodes")
    yield PlannedStage("seal", ", ".join(study.audits))

    sets = [each for plan in study.audits.values() for each in plan.episodes.values()]
    episodes = sum(s.count * (len(REFERENCES) + len(study.trained) * (1 + s.last)) for s in sets)
    frames = STEPS * encoding * sum(each.count * (1 + each.last) for each in sets)
    work = f"{episodes:,} episodes"
    yield PlannedStage("episodes", work, episodes * STEPS, frames, episodes * _EPISODE_BYTES)
    dreams = sum(plan.dreams for plan in study.audits.values())
    yield PlannedStage("dreams", f"{dreams:,} in each of {len(study.dreamers)} models")
    draws = sum(plan.draws for plan in study.audits.values())
    yield PlannedStage(
        "bootstrap", f"{draws:,} draws", bytes=int(_REPORT_BYTES * len(study.audits))
    )
