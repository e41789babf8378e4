"""What a study will do and store, worked out without doing any of it."""

import math
from collections.abc import Iterable, Iterator
from itertools import pairwise

from raycascade.banks.manifest import Encode, frames_per_state
from raycascade.encoders.spec import token_shape
from raycascade.runs.plan import PlannedStage
from raycascade.studies.cascade.config import CascadeStudy
from raycascade.studies.cascade.predictors.predictor import THUMBNAIL_SIZE
from raycascade.studies.cascade.predictors.recipes import (
    DirectRecipe,
    PoseRecipe,
    TransformerRecipe,
)
from raycascade.studies.cascade.routing.ledger import policies_for
from raycascade.studies.cascade.routing.routers import THRESHOLDED
from raycascade.studies.cascade.routing.scoring import MODELS
from raycascade.worlds.pusht.pose import PUSH_INPUTS

LEDGER_ROW_BYTES, REPORT_BYTES = 70, 1_000_000


def _dense_size(widths: Iterable[int]) -> int:
    return sum((inputs + 1) * outputs for inputs, outputs in pairwise(widths))


class CascadePlan:
    def __init__(self, study: CascadeStudy) -> None:
        self._study = study
        self._world = study.world
        self._traits = study.world.traits
        self._tasks, self._task_features = study.task_set.features.shape
        self._pairs = len(study.pairs)
        self._candidates = study.world.candidate_count
        self._action_values = self._traits.action_size * study.world.candidate_length
        self._networks = study.networks
        self._token_shape = token_shape(study.encoder)
        self._frame_floats = math.prod(self._token_shape)

    def stages(self) -> Iterator[PlannedStage]:
        yield from self._development()
        yield from self._audits()

    def _development(self) -> Iterator[PlannedStage]:
        study, pairs = self._study, self._pairs
        banks = [bank for group in study.development_banks.values() for bank in group]
        yield self._banks("banks", [(bank.states, bank.encode) for bank in banks])
        if study.has_user_models:
            yield PlannedStage(
                "predictors", f"{len(MODELS) * pairs} models of your own, checked and hashed"
            )
        else:
            yield from self._training()
        predicted = [*study.development_banks["router"], *study.development_banks["validation"]]
        states = sum(bank.states for bank in predicted)
        count = pairs * len(self._networks)
        size = 4 * count * _dense_size([self._task_features + 40, *study.router.hidden, 1])
        work = f"{count} networks on {self._tasks} tasks, {study.router.epochs} epochs"
        yield PlannedStage("routers", work, bytes=size + states * self._prediction_bytes)
        calls = study.timing.rounds * study.timing.repeats
        yield PlannedStage("latency", f"{calls:,} calls of each part")
        yield PlannedStage("thresholds", f"{len(study.prices)} prices")
        yield PlannedStage("seal", ", ".join(study.audits))

    def _audits(self) -> Iterator[PlannedStage]:
        study, pairs = self._study, self._pairs
        sizes = [states for plan in study.audits.values() for states in plan.banks.values()]
        states = sum(sizes)
        queries = pairs * self._tasks
        yield self._banks("audit-banks", [(states, study.encode) for states in sizes])
        thresholded = sum(kind in THRESHOLDED for kind in self._networks)
        size = states * (self._prediction_bytes + 4 * queries * (thresholded + self._candidates))
        yield PlannedStage("scores", f"{states * queries:,} queries", bytes=size)
        policies = len(policies_for(self._networks))
        masks = queries * len(study.prices) * (thresholded + 2)
        size = states * (masks + pairs * policies * LEDGER_ROW_BYTES)
        yield PlannedStage("ledger", f"{policies} policies", bytes=size)
        draws = sum(plan.draws for plan in study.audits.values())
        yield PlannedStage("bootstrap", f"{draws:,} draws", bytes=REPORT_BYTES * len(study.audits))

    def _training(self) -> Iterator[PlannedStage]:
        study, pairs = self._study, self._pairs
        yield PlannedStage(
            "pca",
            f"{study.latent_size} components",
            bytes=4 * self._frame_floats * (study.latent_size + 1),
        )
        sizes = [self.parameters(model) for model in MODELS]
        models = (
            f"{pairs} × {model} ({size:,} parameters, {getattr(study, model).epochs} epochs)"
            for model, size in zip(MODELS, sizes, strict=True)
        )
        yield PlannedStage("predictors", "; ".join(models), bytes=4 * pairs * sum(sizes))
        if "calibration" not in study.development_banks:
            return
        inputs = self._frame_floats if study.has_transformers else study.latent_size
        size = 4 * len(MODELS) * pairs * inputs * self._traits.consequence_size
        yield PlannedStage("calibrators", f"{len(MODELS) * pairs} ridge regressions", bytes=size)

    @property
    def temporary_bytes(self) -> int:
        """Training's progress: the weights, the best weights and Adam's two moments."""
        if not self._study.has_transformers:
            return 0
        return 4 * 4 * self._pairs * sum(map(self.parameters, MODELS))

    def parameters(self, model: str) -> int:
        recipe = getattr(self._study, model)
        actions = self._action_values
        consequence = self._traits.consequence_size
        if isinstance(recipe, DirectRecipe):
            inputs = self._study.latent_size + self._candidates * actions
            return _dense_size([inputs, *recipe.hidden, self._candidates * consequence])
        if isinstance(recipe, PoseRecipe):
            pixels = [3 * THUMBNAIL_SIZE**2, *recipe.pixel_network.hidden]
            readout = pixels if recipe.view == "pixels" else [self._frame_floats]
            dynamics = [PUSH_INPUTS, *recipe.hidden, consequence]
            return _dense_size([*readout, 4]) + _dense_size(dynamics)
        if not isinstance(recipe, TransformerRecipe):
            latent = self._study.latent_size
            return _dense_size([latent + actions, *recipe.hidden, latent])
        width = recipe.width
        tokens, channels = self._token_shape
        ends = _dense_size([channels, width, channels]) + (tokens + actions + 3) * width
        return recipe.layers * (12 * width + 13) * width + ends

    @property
    def _row_bytes(self) -> int:
        state, action = self._traits.state_size, self._action_values
        return 8 * (1 + state + self._candidates * (action + state))

    @property
    def _prediction_bytes(self) -> int:
        consequences = self._candidates * self._traits.consequence_size
        floats = self._study.latent_size + consequences * (2 + len(MODELS) * self._pairs)
        return self._row_bytes + 4 * floats

    def _banks(self, stage: str, banks: list[tuple[int, Encode]]) -> PlannedStage:
        states = sum(size for size, _ in banks)
        frames = sum(size * frames_per_state(self._world, encode) for size, encode in banks)
        size = states * self._row_bytes + 4 * self._frame_floats * frames
        return PlannedStage(stage, f"{len(banks)} banks", states, frames, size)
