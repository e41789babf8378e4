"""Serving a seal's cascade."""

from collections.abc import Callable, Sequence
from functools import cache, partial
from pathlib import Path
from typing import TypeVar

from raycascade.arrays import Arrays, FloatArray, Images
from raycascade.artifacts import Store
from raycascade.encoders.spec import EncoderSpec
from raycascade.errors import RaycascadeError
from raycascade.models.observations import Observations
from raycascade.models.query import Query
from raycascade.sims.world import World
from raycascade.studies.cascade.artifacts import CascadeArtifacts
from raycascade.studies.cascade.protocol import CascadeProtocol
from raycascade.studies.cascade.recommendation import recommend
from raycascade.studies.cascade.routing.scoring import describe
from raycascade.studies.cascade.seal import CascadeSeal
from raycascade.studies.cascade.serving.cascade import ServedCascade

SERVED = "served"

Served = TypeVar("Served", bound=ServedCascade)
MakeEncoder = Callable[[], Callable[[Images], FloatArray]]
Blueprint = Callable[[MakeEncoder, str], Served]
"""What builds a cascade from an encoder and a device, in any process."""


def why_not_timed(protocol: CascadeProtocol) -> str | None:
    if protocol.has_user_models:
        return "its models are your own"
    world = protocol.world
    if (world.goals and not world.traits.absolute_goals) or any(
        task.loss for task in protocol.tasks
    ):
        return "its tasks need each state's goal or start"
    return None


def _load_encoder(spec: EncoderSpec, weights: bytes, device: str) -> Callable[[Images], FloatArray]:
    from raycascade.encoders.encoder import Encoder  # A cascade that gets features needs no torch.

    return Encoder(spec, weights, device)


def sealed_weights(seal: CascadeSeal, path: Path | None) -> tuple[EncoderSpec, bytes]:
    weights = seal.weights(path)
    assert seal.encoder is not None
    assert weights is not None
    return seal.encoder, weights.data


def blueprint(
    kind: type[Served], fitted: CascadeArtifacts, world: World, pair: int, price: float
) -> Blueprint[Served]:
    protocol = fitted.protocol
    if reason := why_not_timed(protocol):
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


def open_cascade(
    kind: type[Served],
    store: Store,
    seal: CascadeSeal,
    world: World,
    *,
    policy: str,
    pair: int | None,
    price: float | None = None,
    device: str = "cpu",
    weights: Path | None = None,
) -> Served:
    """A seal's cascade in this process. `pair` is a seed, and `policy` may be `recommended`."""
    protocol, fitted = seal.protocol, seal.open(store)
    price = protocol.price if price is None else price
    build = blueprint(kind, fitted, world, protocol.pair_index(pair), price)
    cascade = build(lambda: _load_encoder(*sealed_weights(seal, weights), device), device)
    cascade.policy = recommend(fitted)["policy"] if policy == "recommended" else policy
    cascade.require_policy(cascade.policy)
    return cascade


def sharing_an_encoder(
    blueprints: Sequence[Blueprint[Served]], encoder: tuple[EncoderSpec, bytes], device: str
) -> list[Served]:
    make_encoder = cache(partial(_load_encoder, *encoder, device))
    return [build(make_encoder, device) for build in blueprints]


def inputs_of(cascade: ServedCascade, rows: Arrays, *, from_frames: bool = False) -> Arrays:
    """What `decide` is given for a bank's rows: frames, or else what its predictors read."""
    world, reads = cascade.world, {each.reads for each in cascade.predictors.values()}
    given = world.known_parts(rows) | ({"actions": rows["actions"]} if world.candidates else {})
    if from_frames:
        return given | {"frame": Query(Observations(world, rows)).frames()}
    described = describe(world, cascade.reader.pca, rows, reads)
    # If one model needs features, the other must pay for its latents.
    names = reads - {"latents"} if "features" in reads else reads | {"latents"}
    return given | {name: described[name] for name in sorted(names)}
