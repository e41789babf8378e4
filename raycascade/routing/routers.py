"""Learned routers: what each may see, and the inputs built from it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from raycascade.arrays import Arrays, FloatArray, take
from raycascade.models.dense import Dense
from raycascade.sims.contract import Tasks

# The router without Medium's predictions, and without the regime.
ABLATIONS = ("task_regime", "task_prediction")
# These predict what escalating gains, and escalate above a threshold.
THRESHOLDED = ("router", "task_only", "image_control", *ABLATIONS)
# Rescored Medium predicts each candidate's true loss instead, and never escalates.
NETWORKS = (*THRESHOLDED, "rescored_medium")

# A study has these policies only if it has their networks.
OPTIONAL = ("image_control", *ABLATIONS, "rescored_medium")


def costs_key(model: str) -> str:
    """Where the scores of a model without consequences have its (states, pairs, tasks, ...)."""
    return f"{model}_costs"


@dataclass(frozen=True)
class Visible:
    """All that any router is handed. There is no place for a state, an outcome or Full's output."""

    latents: FloatArray
    action_inputs: FloatArray
    medium: FloatArray
    """Medium's predicted consequences, (states, candidates, dim), or else its costs."""
    regime: FloatArray
    """(states, settings), of which a world may have none."""
    has_consequences: bool = True

    @classmethod
    def of(cls, scores: Arrays, pair: int, states: slice = slice(None)) -> "Visible":
        actions, has_consequences = scores["action_inputs"][states], "medium" in scores
        latents, regime = (
            scores[name][states] if name in scores else actions[:, 0, :0]
            for name in ("latents", "regime")
        )
        medium = scores["medium" if has_consequences else costs_key("medium")][states, pair]
        return cls(latents, actions, medium, regime, has_consequences)

    def losses(self, tasks: Tasks) -> FloatArray:
        return tasks.losses(self.medium) if self.has_consequences else self.medium

    def only(self, task: int) -> "Visible":
        return self if self.has_consequences else replace(self, medium=self.medium[:, [task]])


def margin(losses: FloatArray) -> FloatArray:
    """The second-lowest loss minus the lowest, over the last axis."""
    ranked = np.sort(losses, axis=-1)
    return ranked[..., 1] - ranked[..., 0]


def prediction_features(tasks: Tasks, medium: FloatArray) -> list[FloatArray]:
    """The paper's numbers about Medium's predictions, as (states, tasks or 1, n) blocks."""
    losses = tasks.losses(medium)
    return [
        medium.reshape(len(medium), 1, -1),
        losses,
        np.eye(losses.shape[-1])[losses.argmin(axis=-1)],
        losses.min(axis=-1, keepdims=True),
        margin(losses)[..., None],
        losses.std(axis=-1, keepdims=True),
        (medium - medium[:, :1]).reshape(len(medium), 1, -1),
    ]


def general_features(tasks: Tasks, visible: Visible) -> list[FloatArray]:
    """Numbers about Medium's predictions that suit any number and order of candidates."""
    losses = visible.losses(tasks)
    order = losses.argsort(axis=-1, kind="stable")
    ranked = np.take_along_axis(losses, order, axis=-1)
    last = ranked.shape[-1] - 1
    gaps = ranked[..., [1, min(2, last), -(-last // 2), last]] - ranked[..., :1]
    widest = gaps[..., -1:]
    shares = np.divide(gaps[..., :-1], widest, np.zeros_like(gaps[..., :-1]), where=widest > 0)
    moments = [ranked.mean(axis=-1, keepdims=True), ranked.std(axis=-1, keepdims=True)]
    blocks = [ranked[..., :1], gaps, shares, *moments]
    if visible.has_consequences:
        states = np.arange(len(losses))[:, None]
        pick, second = (visible.medium[states, order[..., place]] for place in (0, 1))
        blocks += [pick, second - pick, visible.medium.std(axis=1, keepdims=True)]
    return blocks


def medium_features(tasks: Tasks, visible: Visible, general: bool) -> list[FloatArray]:
    if general:
        return general_features(tasks, visible)
    return prediction_features(tasks, visible.medium)


def image_rows(latents: FloatArray, action_inputs: FloatArray) -> FloatArray:
    """What the current-image control compresses: the latent and every candidate's action."""
    return np.hstack([latents, action_inputs.reshape(len(latents), -1)])


def router_inputs(
    kind: str, tasks: Tasks, visible: Visible, image_pca: Dense | None, general: bool = False
) -> FloatArray:
    """(states, tasks, inputs): the task's features, then whatever else this kind may see."""
    if kind in ("task_only", "task_regime"):
        blocks = []
    elif kind == "image_control":
        assert image_pca is not None
        blocks = [image_pca(image_rows(visible.latents, visible.action_inputs))[:, None]]
    else:
        blocks = medium_features(tasks, visible, general)
    if visible.regime.size and kind not in ("task_only", "task_prediction"):
        blocks.append(visible.regime[:, None])
    blocks.insert(0, tasks.parameters if general else tasks.features)
    width = sum(block.shape[-1] for block in blocks)
    inputs, start = np.empty((len(visible.medium), len(tasks), width), np.float32), 0
    for block in blocks:
        stop = start + block.shape[-1]
        inputs[..., start:stop] = block
        start = stop
    return inputs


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
        views = (Visible.of(scores, pair, chunk) for chunk in chunks)
        each = zip(bound, views, strict=True)
        return np.concatenate([routers[pair].output(kind, *chunk) for chunk in each])

    pairs, kinds = range(len(routers)), routers[0].networks
    return {kind: np.stack([of_pair(kind, pair) for pair in pairs], axis=1) for kind in kinds}
