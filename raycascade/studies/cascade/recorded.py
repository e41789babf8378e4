"""A user's model as a run recorded it: by its hashes, and by its answers on a few states."""

import json
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

from raycascade.arrays import Arrays, FloatArray, without_prefix
from raycascade.devices.hardware import use_exact_arithmetic
from raycascade.errors import RaycascadeError
from raycascade.models.contract import Model
from raycascade.models.loaded import LoadedModel
from raycascade.models.observations import Observations
from raycascade.models.spec import ModelSpec
from raycascade.models.trial import Profile, disagreement
from raycascade.sims.contract import Tasks
from raycascade.sims.global_generators import call_seeded
from raycascade.sims.world import World
from raycascade.studies.cascade.artifacts import CascadeArtifacts


def not_recorded(name: str, what: str) -> RaycascadeError:
    return RaycascadeError(
        f"The model {name} is not the one that this run recorded: it differs in its {what}. "
        "Restore it and the files that it reads, or run the study in a new folder."
    )


@dataclass(frozen=True)
class RecordedModel:
    name: str
    spec: ModelSpec
    tasks: Tasks
    world: World
    facts: dict[str, Any]
    trial: Arrays
    """The rows that it was tried on."""
    outputs: FloatArray

    @classmethod
    def of(cls, artifacts: CascadeArtifacts, model: str, pair: int) -> Self:
        protocol = artifacts.protocol
        name = f"{model}-{protocol.pairs[pair]}"
        trial = artifacts.arrays(f"trial-{name}")
        return cls(
            name=name,
            spec=protocol.user_models(model)[pair],
            tasks=protocol.task_set,
            world=protocol.development_banks["router"][0].world,
            facts=json.loads(artifacts.store.read(artifacts.by_name[name])),
            trial=without_prefix("rows.", trial),
            outputs=trial["outputs"],
        )

    def require_same(self, profile: Profile) -> None:
        changed = [key for key, value in profile.hashes.items() if value != self.facts[key]]
        if changed:
            raise not_recorded(self.name, " and ".join(k.removesuffix("_sha256") for k in changed))
        if not profile.agrees_with(self.outputs):
            raise not_recorded(self.name, "answers")

    def load(self, device: str) -> Model:
        """In this process, whose random generators stay as they are."""
        return call_seeded(partial(self._load, device))

    def _load(self, device: str) -> Model:
        self.spec.reference.require_trusted()
        # The hash of its imports would depend on what else this process has imported.
        if self.spec.reference.is_edited:
            raise not_recorded(self.name, "code")
        use_exact_arithmetic(device)
        model = LoadedModel(self.spec, device)
        trial = Observations(self.world, self.trial)
        model.warm_up(trial.part(slice(1)), self.tasks)
        if model.weights_sha256 != self.facts["weights_sha256"]:
            raise not_recorded(self.name, "weights")
        answers = model.outputs(trial, self.tasks)[model.kind]
        if disagreement(self.outputs, answers, model.kind, model.tolerance) is not None:
            raise not_recorded(self.name, "answers")
        return model.as_model(self.tasks)
