"""Serving a seal's cascade, and timing each of its policies as one call."""

from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from raycascade.arrays import Arrays, FloatArray, Images, take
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
TIMED_STATES = ENCODED_QUERIES = 200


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
    return given | {name: described[name] for name in sorted({"latents", *reads})}


def time_whole(
    blueprints: list[Callable[[MakeEncoder, str], ServedCascade]],
    encoder: tuple[EncoderSpec, bytes],
    rows: Arrays,
    audited: Arrays,
    recipe: TimingRecipe,
    *,
    device: str,
) -> dict[str, Any]:
    """Mean milliseconds of `decide` on one query: from its predictors' inputs, and from its frame.

    `audited` has the audit's decisions on these rows, as (states, pairs, tasks), by policy.
    """
    from raycascade.routing.stopwatch import hardware_name, milliseconds

    make_encoder = cache(partial(load_encoder, *encoder, device))
    cascades = [build(make_encoder, device) for build in blueprints]
    policies, bounds = cascades[0].policies, (len(rows["seed"]), len(cascades[0].tasks))
    queries = np.random.default_rng(0).integers(bounds, size=(recipe.repeats, 2)).tolist()

    def calls(pair: int, policy: str, given: Arrays, chosen: list[list[int]]) -> list[Any]:
        decide = partial(cascades[pair].decide, policy=policy)
        return [partial(decide, task, **take(given, state)) for state, task in chosen]

    given, pairs = inputs_of(cascades[0], rows), range(len(cascades))
    each = {(pair, name): calls(pair, name, given, queries) for pair in pairs for name in policies}
    for (pair, policy), own in each.items():
        served = [call().escalated for call in own]
        if policy in audited and served != [audited[policy][s, pair, t] for s, t in queries]:
            raise RaycascadeError(f"The served {policy} does not decide as it did in the audit.")
    # Policies take turns, so that a slow spell of the machine falls on all of them.
    rounds = [
        [milliseconds(own, len(own)).mean() for own in each.values()] for _ in range(recipe.rounds)
    ]
    plain = np.median(rounds, axis=0).reshape(len(pairs), -1).mean(axis=0)

    given, few = inputs_of(cascades[0], rows, from_frames=True), queries[:ENCODED_QUERIES]
    encoded = [*MODELS, "router"]
    turns = [
        calls(number % len(pairs), policy, given, [query])[0]
        for number, query in enumerate(few)
        for policy in encoded
    ]
    milliseconds(turns, len(encoded))
    with_encoder = milliseconds(turns, len(turns)).reshape(-1, len(encoded)).mean(axis=0)
    times = {policy: {"ms": float(ms)} for policy, ms in zip(policies, plain, strict=True)}
    for policy, ms in zip(encoded, with_encoder, strict=True):
        times[policy]["with_encoder_ms"] = float(ms)
    return {"hardware": hardware_name(device), "policies": times}
