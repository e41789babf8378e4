"""The stages before the seal, where Medium and Full are the user's own models."""

from collections.abc import Callable
from functools import cached_property, partial
from itertools import product

from raycascade.arrays import Arrays, concatenate, prefixed
from raycascade.artifacts import arrays_to_bytes
from raycascade.banks.manifest import BankSpec
from raycascade.models.trial import TIMED_STATES, TRIAL_STATES, Profile
from raycascade.records import digest, json_bytes
from raycascade.stats.units import require_right_unit
from raycascade.studies.cascade.development import Artifacts, Development
from raycascade.studies.cascade.recorded import RecordedModel
from raycascade.studies.cascade.routing.latency import measure_latency
from raycascade.studies.cascade.routing.scoring import MODELS
from raycascade.studies.cascade.routing.timings import Latency
from raycascade.studies.cascade.user_models import recorded_runner, runner_for, score_user_models


class UserDevelopment(Development):
    """Nothing is trained before the routers."""

    @cached_property
    def pca(self) -> Artifacts:
        return {}

    @cached_property
    def calibrators(self) -> Artifacts:
        return self.predictors

    @cached_property
    def predictors(self) -> Artifacts:
        """What each checkpoint is. Only loading it can tell, so this is never skipped."""
        bank = self._banks_for("router")[0]
        trial = bank.head(TRIAL_STATES)
        made: Artifacts = {}
        for model, pair in product(MODELS, range(len(self._study.pairs))):
            with runner_for(self._cluster, self._study, model, pair, trial) as runner:
                made |= self._record(model, pair, runner.profile, bank.manifest.spec, trial)
                self._made.update(made)
                RecordedModel.of(self._artifacts, model, pair).require_same(runner.profile)
        return made

    def _record(
        self, model: str, pair: int, profile: Profile, spec: BankSpec, trial: Arrays
    ) -> Artifacts:
        """A checkpoint's hashes, and its answers on the `trial` rows of the bank `spec`."""
        name = f"{model}-{self._study.pairs[pair]}"
        trial_name = f"trial-{name}"
        reference = self._study.user_models(model)[pair].reference
        facts = reference.model_dump(include={"target", "arguments"}) | profile.hashes
        facts["inputs"] = profile.inputs
        key = digest(facts, spec, self._tasks.identity)
        answers = prefixed("rows.", trial) | {"outputs": profile.outputs}
        return {
            name: self._store.ensure(name, key, partial(json_bytes, facts), "json"),
            trial_name: self._store.ensure(trial_name, key, partial(arrays_to_bytes, answers)),
        }

    def _predict(self, use: str) -> bytes:
        label = f"Predictions for {use} states"
        scored = score_user_models(self._cluster, self._artifacts, self._banks_for(use), label)
        scores = concatenate(scored.values())
        self._require_right_units(scores)
        return arrays_to_bytes(scores)

    def _require_right_units(self, scores: Arrays) -> None:
        world = self._study.world
        true = scores["consequences"]
        unchanged = world.consequences(scores["state"], scores["state"][:, None])
        for model, (pair, seed) in product(MODELS, enumerate(self._study.pairs)):
            if model in scores:  # Otherwise it gives costs, which may have any unit.
                predicted = scores[model][:, pair]
                require_right_unit(
                    f"{model}-{seed}", predicted, true, world.traits.angles, unchanged
                )

    def _timing_job(self) -> Callable[..., Latency]:
        bank = self._banks_for("validation")[0]
        timed = {}
        for model, pair in product(MODELS, range(len(self._study.pairs))):
            with recorded_runner(self._cluster, self._artifacts, model, pair) as runner:
                times = runner.milliseconds(bank.manifest.world, bank.head(TIMED_STATES))
            timed[f"{model}_ms", pair] = times
        routers = self._artifacts.routers()
        queries = self._scores("validation")
        return partial(
            measure_latency, self._tasks, None, [], routers, queries, self._study.timing, timed
        )
