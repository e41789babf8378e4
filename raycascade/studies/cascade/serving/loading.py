"""From a seal to its served cascade."""

from collections.abc import Callable
from functools import cache, partial
from pathlib import Path

from raycascade.arrays import Arrays
from raycascade.artifacts import Store
from raycascade.encoders.spec import EncoderSpec
from raycascade.errors import RaycascadeError
from raycascade.models.contract import Model
from raycascade.models.observations import FrameEncoder, Observations
from raycascade.models.query import Query
from raycascade.sims.world import World
from raycascade.studies.cascade.artifacts import CascadeArtifacts
from raycascade.studies.cascade.predictors.predictor import Predictor
from raycascade.studies.cascade.protocol import CascadeProtocol
from raycascade.studies.cascade.recommendation import recommend
from raycascade.studies.cascade.recorded import RecordedModel
from raycascade.studies.cascade.routing.scoring import MODELS
from raycascade.studies.cascade.seal import CascadeSeal
from raycascade.studies.cascade.serving.cascade import ServedCascade

SERVED = "served"

type CascadeFactory[Served] = Callable[[FrameEncoder | None, str], Served]
"""Builds a cascade from an encoder and a device, in any process."""
SealedEncoder = tuple[EncoderSpec, bytes]


def why_not_timed(protocol: CascadeProtocol) -> str | None:
    if protocol.has_user_models:
        return "its models are your own"
    if protocol.task_set.needs_start:
        return "its tasks need each state's goal or start"
    return None


def sealed_encoder(seal: CascadeSeal, path: Path | None) -> SealedEncoder | None:
    weights = seal.weights(path)
    return (seal.encoder, weights.data) if seal.encoder and weights else None


def lazy_encoder(find: Callable[[], SealedEncoder | None], device: str) -> FrameEncoder:
    """It is loaded with the first frame. A cascade that is given features needs no torch."""

    @cache
    def encoder() -> FrameEncoder:
        from raycascade.encoders.encoder import Encoder

        sealed = find()
        assert sealed is not None
        return Encoder(*sealed, device)

    return lambda views: encoder()(views)


def cascade_factory[Served: ServedCascade](
    kind: type[Served], artifacts: CascadeArtifacts, world: World, pair: int, price: float
) -> CascadeFactory[Served]:
    protocol = artifacts.protocol
    if price not in protocol.prices:
        raise RaycascadeError(f"The sealed prices are {protocol.prices}, not {price}.")
    row = protocol.prices.index(price)
    thresholds = {
        k: each[row, pair : pair + 1] for k, each in artifacts.arrays("thresholds").items()
    }
    tasks, routers = protocol.task_set, artifacts.routers()[pair]
    views = None if protocol.has_user_models else artifacts.views()
    loaders: dict[str, Callable[[str], Model]]
    if views:
        loaders = {
            name: partial(each.load, views) for name, each in artifacts.pairs()[pair].items()
        }
    else:
        loaders = {name: RecordedModel.of(artifacts, name, pair).load for name in MODELS}

    def build(encoder: FrameEncoder | None, device: str) -> Served:
        models = {name: load(device) for name, load in loaders.items()}
        return kind(world, tasks, models, views, routers, thresholds, encoder)

    return build


def open_cascade[Served: ServedCascade](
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
    protocol, artifacts = seal.protocol, seal.open(store)
    price = protocol.price if price is None else price
    build = cascade_factory(kind, artifacts, world, protocol.pair_index(pair), price)
    encoder = lazy_encoder(partial(sealed_encoder, seal, weights), device) if seal.encoder else None
    cascade = build(encoder, device)
    cascade.reader.encoder_spec = seal.encoder
    cascade.policy = recommend(artifacts)["policy"] if policy == "recommended" else policy
    cascade.require_policy(cascade.policy)
    return cascade


def inputs_of(cascade: ServedCascade, rows: Arrays, *, from_frames: bool = False) -> Arrays:
    """What `decide` is given for a bank's rows: frames, or else what its predictors read."""
    world, traits = cascade.world, cascade.world.traits
    query = Query(Observations(world, rows))
    given = {name: rows["state"][:, numbers] for name, numbers in traits.known_points.items()}
    if world.goals:
        given["goal"] = rows["goal"][:, traits.goal_numbers or slice(None)]
    if world.candidates:
        given["actions"] = rows["actions"]
    if from_frames:
        return given | {"frame": query.frames()}
    assert cascade.views is not None
    reads = {model.reads for model in cascade.models.values() if isinstance(model, Predictor)}
    # If one model needs features, the other must pay for its latents.
    names = reads - {"latents"} if "features" in reads else reads | {"latents"}
    return given | {name: query.once(cascade.views.named[name]) for name in sorted(names)}
