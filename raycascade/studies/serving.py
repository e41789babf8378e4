"""Serving a seal's cascade, and timing each of its policies as one call."""

from collections.abc import Callable
from functools import cache, partial
from itertools import product
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from raycascade.arrays import Arrays, FloatArray, Images, IntArray, take
from raycascade.errors import RaycascadeError
from raycascade.models.encoder_spec import EncoderSpec
from raycascade.models.live.query import Query
from raycascade.models.live.scene import Scene
from raycascade.routing.scoring import MODELS, describe
from raycascade.routing.served import ServedCascade
from raycascade.routing.timings import TimingRecipe
from raycascade.sims.world import World
from raycascade.studies.config import Protocol
from raycascade.studies.fitted import Fitted
from raycascade.studies.seal import Seal

Served = TypeVar("Served", bound=ServedCascade)
MakeEncoder = Callable[[], Callable[[Images], FloatArray]]
SERVED = "served"
ENCODED_QUERIES = 200


def why_not_served(protocol: Protocol) -> str | None:
    if protocol.predictor == "live":
        return "its models are your own"
    world = protocol.world
    if (world.goals and not world.traits.absolute_goals) or any(
        task.loss for task in protocol.tasks
    ):
        return "its tasks need each state's goal or start"
    return None


def load_encoder(spec: EncoderSpec, weights: bytes, device: str) -> Callable[[Images], FloatArray]:
    from raycascade.models.encoder import Encoder  # A cascade that gets features needs no torch.

    return Encoder(spec, weights, device)


def sealed_encoder(seal: Seal, path: Path | None, device: str) -> Callable[[Images], FloatArray]:
    weights = seal.weights(path)
    assert seal.encoder is not None
    assert weights is not None
    return load_encoder(seal.encoder, weights.data, device)


def blueprint(
    kind: type[Served], fitted: Fitted, world: World, pair: int, price: float
) -> Callable[[MakeEncoder, str], Served]:
    """What builds the cascade from an encoder and a device, in any process."""
    protocol = fitted.protocol
    if reason := why_not_served(protocol):
        raise RaycascadeError(f"This run cannot be served: {reason}.")
    if price not in protocol.prices:
        raise RaycascadeError(f"The sealed prices are {protocol.prices}, not {price}.")
    row = protocol.prices.index(price)
    thresholds = {k: each[row, pair : pair + 1] for k, each in fitted.arrays("thresholds").items()}
    fixed = world, protocol.task_set, fitted.dense("pca")
    models, routers = fitted.pairs()[pair], fitted.routers()[pair]

    def build(make_encoder: MakeEncoder, device: str) -> Served:
        predictors = {model: checkpoint.load(device) for model, checkpoint in models.items()}
        return kind(*fixed, predictors, routers, thresholds, make_encoder)

    return build


def inputs_of(cascade: ServedCascade, rows: Arrays, *, from_frames: bool = False) -> Arrays:
    """What `decide` is given for a bank's rows: frames, or else what its predictors read."""
    world, reads = cascade.world, {each.reads for each in cascade.predictors.values()}
    given = world.known_parts(rows) | ({"actions": rows["actions"]} if world.candidates else {})
    if from_frames:
        return given | {"frame": Query(Scene(world, rows)).frames()}
    described = describe(world, cascade.pca, rows, reads)
    # If one model needs features, the other must pay for its latents.
    names = reads - {"latents"} if "features" in reads else reads | {"latents"}
    return given | {name: described[name] for name in sorted(names)}


def time_whole(
    blueprints: list[Callable[[MakeEncoder, str], ServedCascade]],
    encoder: tuple[EncoderSpec, bytes],
    rows: Arrays,
    escalated: Arrays,
    picks: Arrays | None,
    recipe: TimingRecipe,
    *,
    device: str,
) -> dict[str, Any]:
    """Mean milliseconds of `decide` on one query: from its predictors' inputs, and from its frame.

    The audit's decisions are (states, pairs, tasks) for the whole bank: whether each router
    `escalated`, and each model's `picks`. They weight the times, and calls must match any picks.
    """
    from raycascade.routing.stopwatch import hardware_name, milliseconds

    make_encoder = cache(partial(load_encoder, *encoder, device))
    cascades = [build(make_encoder, device) for build in blueprints]
    policies, bounds = cascades[0].policies, (len(rows["seed"]), len(cascades[0].tasks))
    states, tasks = np.random.default_rng(0).integers(bounds, size=(recipe.repeats, 2)).T
    pairs, everyone = range(len(cascades)), np.arange(recipe.repeats)

    def call(policy: str, given: Arrays, pair: Any, query: Any) -> Any:
        inputs = take(given, states[query])
        return partial(cascades[pair].decide, int(tasks[query]), policy=policy, **inputs)

    def mean(policy: str, times: FloatArray, of_pairs: Any, queries: IntArray) -> float:
        """A sample's own share of escalations would be the noisiest part of its mean."""
        if policy in escalated:
            flags = escalated[policy][states[queries], of_pairs, tasks[queries]]
            if flags.any() and not flags.all():
                share = escalated[policy].mean()
                return float(share * times[flags].mean() + (1 - share) * times[~flags].mean())
        return float(times.mean())

    given = inputs_of(cascades[0], rows)
    calls = {
        (policy, pair): [call(policy, given, pair, query) for query in everyone]
        for policy in policies
        for pair in pairs
    }
    for (policy, pair), own in calls.items():
        served, place = [each().candidate for each in own], (states, pair, tasks)
        if picks is None:
            continue
        if policy in escalated:
            expected = np.where(
                escalated[policy][place], picks["full"][place], picks["medium"][place]
            )
        else:
            expected = picks[policy][place]
        if served != expected.tolist():
            raise RaycascadeError(f"The served {policy} does not decide as it did in the audit.")
    # Policies take turns, so that a slow spell of the machine falls on all of them.
    rounds: dict[str, list[float]] = {policy: [] for policy in policies}
    for _, policy in product(range(recipe.rounds), policies):
        measured = np.concatenate(
            [milliseconds(calls[policy, pair], len(everyone)) for pair in pairs]
        )
        of_pairs = np.repeat(pairs, len(everyone))
        rounds[policy].append(mean(policy, measured, of_pairs, np.tile(everyone, len(pairs))))
    times = {policy: {"ms": float(np.median(each))} for policy, each in rounds.items()}

    given, few = (
        inputs_of(cascades[0], rows, from_frames=True),
        everyone[: min(ENCODED_QUERIES, 1 + recipe.repeats // 5)],
    )
    encoded = [*MODELS, "router"]
    turns = [call(policy, given, query % len(pairs), query) for query in few for policy in encoded]
    milliseconds(turns, len(encoded))
    measured = milliseconds(turns, len(turns)).reshape(-1, len(encoded))
    for policy, own_times in zip(encoded, measured.T, strict=True):
        times[policy]["with_encoder_ms"] = mean(policy, own_times, few % len(pairs), few)
    return {"hardware": hardware_name(device), "policies": times}
