"""Learned routers: what each may see, and the inputs built from it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from raycascade.arrays import Arrays, FloatArray, take
from raycascade.sims.contract import Tasks
from raycascade.studies.cascade.routing.features import side_by_side, with_medium
from raycascade.training.dense import Dense

# The router without Medium's predictions, and without the regime.
ABLATIONS = ("task_regime", "task_prediction")
# These predict what escalating gains, and escalate above a threshold.
THRESHOLDED = ("router", "task_only", "image_control", *ABLATIONS)
# Rescored Medium predicts each candidate's true loss instead, and never escalates.
NETWORKS = (*THRESHOLDED, "rescored_medium")

SEEING_MEDIUM = ("router", "task_prediction", "rescored_medium")
# A study has these policies only if it has their networks.
OPTIONAL = ("image_control", *ABLATIONS, "rescored_medium")


def costs_key(model: str) -> str:
    """Where the scores of a model without consequences have its (states, pairs, tasks, ...)."""
    return f"{model}_costs"


class Visible(NamedTuple):
    """All that any router is handed. There is no place for a state, an outcome or Full's output."""

    latents: FloatArray | None
    action_inputs: FloatArray
    medium: FloatArray | None
    """Medium's predicted consequences, (states, candidates, dim), if it predicts any."""
    regime: FloatArray
    """(states, settings), of which a world may have none."""
    costs: FloatArray | None = None
    """Medium's predicted losses, (states, tasks, candidates), unless they are yet to be derived."""

    @classmethod
    def of(cls, scores: Arrays, pair: int, states: slice = slice(None)) -> "Visible":
        def column(name: str, *index: int) -> FloatArray | None:
            place: Any = (states, *index)
            return np.array(scores[name][place], order="C") if name in scores else None

        actions = scores["action_inputs"][states]
        regime = column("regime")
        if regime is None:
            regime = np.empty((len(actions), 0), np.float32)
        return cls(
            latents=column("latents"),
            action_inputs=actions,
            medium=column("medium", pair),
            regime=regime,
            costs=column(costs_key("medium"), pair),
        )

    def losses(self, tasks: Tasks) -> FloatArray:
        if self.costs is not None:
            return self.costs
        assert self.medium is not None
        return tasks.losses(self.medium)

    def only(self, task: int) -> "Visible":
        if self.costs is None:
            return self
        return self._replace(costs=self.costs[:, task : task + 1].copy())


def margin(losses: FloatArray) -> FloatArray:
    """The second-lowest loss minus the lowest, over the last axis."""
    ranked = np.sort(losses, axis=-1)
    return ranked[..., 1] - ranked[..., 0]


def image_rows(latents: FloatArray, action_inputs: FloatArray) -> FloatArray:
    """What the current-image control compresses: the latent and every candidate's action."""
    return np.hstack([latents, action_inputs.reshape(len(latents), -1)])


def router_inputs(
    kind: str, tasks: Tasks, visible: Visible, image_pca: Dense | None, general: bool = False
) -> FloatArray:
    """(states, tasks, inputs): the task's features, then whatever else this kind may see."""
    regime = visible.regime[:, :0] if kind in ("task_only", "task_prediction") else visible.regime
    described = tasks.parameters if general else tasks.features[None]
    if kind in SEEING_MEDIUM:
        medium = visible.action_inputs[..., :0] if visible.medium is None else visible.medium
        return with_medium(described, visible.losses(tasks), medium, regime, general)
    if kind == "image_control":
        assert image_pca is not None
        assert visible.latents is not None
        seen = image_pca(image_rows(visible.latents, visible.action_inputs))[:, None]
    else:
        seen = np.empty((len(regime), 1, 0), np.float32)
    return side_by_side(described, seen, regime)


@dataclass(frozen=True)
class Routers:
    """The networks of one checkpoint pair."""

    networks: Mapping[str, Dense]
    image_pca: Dense | None
    general: bool = False
    """Whether they take the general input, and not the paper's."""

    def output(self, kind: str, tasks: Tasks, visible: Visible) -> FloatArray:
        """A float32 score per (state, task); for Rescored Medium, a loss per candidate too."""
        inputs = router_inputs(kind, tasks, visible, self.image_pca, self.general)
        values = self.networks[kind](inputs)
        return values[..., 0] if kind in THRESHOLDED else values


def router_outputs(tasks: Tasks, routers: Sequence[Routers], scores: Arrays) -> Arrays:
    """Every network's output on a bank, as (states, pairs, tasks, ...)."""
    chunks = [slice(start, start + 256) for start in range(0, len(scores["action_inputs"]), 256)]
    bound = [tasks.at(take(scores, chunk)) for chunk in chunks]

    def of_pair(kind: str, pair: int) -> FloatArray:
        outputs = [
            routers[pair].output(kind, chunk_tasks, Visible.of(scores, pair, chunk))
            for chunk, chunk_tasks in zip(chunks, bound, strict=True)
        ]
        return np.concatenate(outputs)

    pairs = range(len(routers))
    kinds = routers[0].networks
    return {kind: np.stack([of_pair(kind, pair) for pair in pairs], axis=1) for kind in kinds}
