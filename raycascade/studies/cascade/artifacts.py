"""The artifacts of a study, loaded as the objects that use them."""

import json
from collections.abc import Mapping
from dataclasses import dataclass

from raycascade.arrays import Arrays, without_prefix
from raycascade.artifacts import Artifact, Store
from raycascade.studies.cascade.predictors.checkpoints import Checkpoint, Pair
from raycascade.studies.cascade.predictors.predictor import Views
from raycascade.studies.cascade.protocol import CascadeProtocol
from raycascade.studies.cascade.routing.policies import select_thresholds
from raycascade.studies.cascade.routing.routers import Routers, router_outputs
from raycascade.studies.cascade.routing.scoring import ACTIONS_ONLY, MODELS, UNCHANGED
from raycascade.studies.cascade.routing.timings import Latency
from raycascade.training.dense import Dense


@dataclass(frozen=True)
class CascadeArtifacts:
    store: Store
    by_name: Mapping[str, Artifact]
    protocol: CascadeProtocol

    def arrays(self, name: str) -> Arrays:
        return self.store.arrays(self.by_name[name])

    def dense(self, name: str) -> Dense:
        return Dense.from_arrays(self.arrays(name))

    def views(self) -> Views:
        return Views(self.dense("pca"))

    def pairs(self) -> list[Pair]:
        return [
            {model: self._checkpoint(model, seed) for model in MODELS}
            for seed in self.protocol.pairs
        ]

    def _checkpoint(self, model: str, seed: int) -> Checkpoint:
        name = f"calibrator-{model}-{seed}"
        calibrator = self.arrays(name) if name in self.by_name else {}
        weights = self.arrays(f"{model}-{seed}")
        return Checkpoint(getattr(self.protocol, model), weights, calibrator)

    def controls(self) -> dict[str, Checkpoint]:
        if UNCHANGED not in self.by_name:
            return {}
        stored = self.arrays(UNCHANGED)
        weights = without_prefix("weights.", stored)
        calibrator = without_prefix("calibrator.", stored)
        return {UNCHANGED: Checkpoint(self.protocol.medium, weights, calibrator)}

    def actions_only(self) -> Dense | None:
        return self.dense(ACTIONS_ONLY) if ACTIONS_ONLY in self.by_name else None

    def image_pca(self) -> Dense | None:
        return self.dense("image_pca") if "image_control" in self.protocol.networks else None

    def routers(self) -> list[Routers]:
        protocol = self.protocol
        image_pca = self.image_pca()
        routers = []
        for seed in protocol.pairs:
            networks = {kind: self.dense(f"{kind}-{seed}") for kind in protocol.networks}
            routers.append(Routers(networks, image_pca, protocol.has_general_input))
        return routers

    def validation(self) -> Arrays:
        """The predictions on the validation states, with the routers' scores."""
        scores = self.arrays("predictions-validation")
        return scores | router_outputs(self.protocol.task_set, self.routers(), scores)

    def select_thresholds(self) -> Arrays:
        protocol = self.protocol
        latency = self.latency()
        return select_thresholds(
            protocol.task_set,
            self.validation(),
            latency,
            protocol.prices,
            protocol.escalation_limit,
        )

    def latency(self) -> Latency:
        artifact = self.by_name["latency"]
        return Latency.parse(json.loads(self.store.read(artifact)), artifact.file)
