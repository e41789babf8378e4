"""Building banks from a user's request."""

import secrets
from collections.abc import Generator, Mapping
from contextlib import ExitStack, closing
from time import perf_counter

from raycascade.arrays import Arrays, Bytes, concatenate
from raycascade.banks import production
from raycascade.banks.bank import Bank
from raycascade.banks.manifest import BankSpec, Encode, default_shard_size
from raycascade.banks.writer import (
    existing_manifest,
    open_writer,
    require_same_settings,
)
from raycascade.devices.hardware import Precision
from raycascade.encoders.spec import Weights
from raycascade.engine.actors import ScorerFactory
from raycascade.engine.cluster import Cluster
from raycascade.engine.reproduction import require_reproduced
from raycascade.engine.streaming import build_shards, can_score_while_building, score_shards
from raycascade.progress import track
from raycascade.sims.catalogue import AnyWorld
from raycascade.sims.checker import require_exact
from raycascade.sims.requests import world_for_resuming
from raycascade.sims.world import World, simulator_of
from raycascade.storage.files import Location, overlapped

SHARDS_WITHOUT_RAY = 16
RAY_START_S = 4.0


def request_bank(
    folder: Location,
    cluster: Cluster,
    world: AnyWorld,
    states: int,
    encode: Encode,
    weights: Weights | None,
    *,
    first_seed: int | None = None,
    shard_size: int | None = None,
    precision: Precision | None = None,
) -> BankSpec:
    """Fill in the open settings, from the bank already in `folder` if there is one."""
    old = existing_manifest(folder)
    if old:
        world = world_for_resuming(world, old.world, folder)
    if first_seed is None:
        first_seed = old.first_seed if old else secrets.randbits(62)
    if shard_size is None:
        if old and old.encode == encode:
            shard_size = old.shard_size
        else:
            shard_size = default_shard_size(world, encode, states)
    if precision is None and old and old.encoder:
        precision = old.encoder.precision

    def spec_in(precision: Precision) -> BankSpec:
        encoder = weights and weights.spec(precision)
        settings = {
            "world": world,
            "states": states,
            "first_seed": first_seed,
            "shard_size": shard_size,
            "encode": encode,
            "encoder": encoder,
        }
        return BankSpec.parse(settings, "Cannot build this bank")

    # Asking the workers for their precision starts Ray, so refuse bad requests first.
    spec = spec_in(precision or "float32")
    if old:
        require_same_settings(folder, old, spec)
    if weights and not precision:
        return spec_in(cluster.precision)
    return spec


def begin_without_ray(folder: Location, spec: BankSpec, given: Arrays) -> None:
    """Make shards in this process, for as long as the rest looks quicker than starting Ray.

    Users' code always runs in actors, where a crash or a hang can be caught.
    """
    old = existing_manifest(folder)
    if spec.encoder or spec.world.user_code or spec.shard_count > SHARDS_WITHOUT_RAY or old:
        return
    simulator = simulator_of(spec.world)
    with open_writer(folder, spec, given) as writer:
        for index in range(spec.shard_count):
            started = perf_counter()
            draft = production.simulate(simulator, spec, index, writer.given(index))
            writer.add(production.pack(draft))
            # The first shard also loads the kernels, so it says little about the others.
            to_come = spec.shard_count - index - 1 if index else 1
            if (perf_counter() - started) * to_come > RAY_START_S:
                return


def build_banks(
    cluster: Cluster,
    specs: Mapping[Location, BankSpec],
    weights: Weights | None,
    label: str,
    given: Arrays | None = None,
) -> None:
    """Build or resume banks side by side, from any `given` starts. Finished ones are left."""
    for folder, spec in specs.items():
        old = existing_manifest(folder)
        if old and old.complete:
            require_same_settings(folder, old, spec)
            require_reproduced(cluster, folder, old)
    for _ in new_shards(cluster, specs, weights, label, given):
        pass


def new_shards(
    cluster: Cluster,
    specs: Mapping[Location, BankSpec],
    weights: Weights | None,
    label: str,
    given: Arrays | None = None,
) -> Generator[tuple[tuple[Location, int], Bytes], None, None]:
    """Build as `build_banks` does, yielding each shard that is written, by folder and index."""
    with ExitStack() as stack:
        writers = []
        for folder, spec in specs.items():
            spec.world.require_installed()
            old = existing_manifest(folder)
            if old:
                require_same_settings(folder, old, spec)
                if old.complete:
                    continue
            for reference in spec.world.user_code:
                reference.require_unchanged()
            if old:
                require_reproduced(cluster, folder, old)
            require_exact(spec.world, given or {}, spec.first_seed)
            writers.append(stack.enter_context(open_writer(folder, spec, given)))
        shards = stack.enter_context(closing(build_shards(cluster, writers, weights, label)))
        for writer, shard in shards:
            yield (writer.folder, shard.receipt.index), shard.data


def score_banks(
    cluster: Cluster,
    scorer: ScorerFactory,
    specs: Mapping[Location, BankSpec],
    weights: Weights | None,
    label: str,
    *,
    heavy: bool,
) -> dict[Location, Arrays]:
    """Score whole banks. Any that are unfinished are built, and scored as their shards arrive."""

    def shards() -> Generator[tuple[tuple[Location, int], World, Bytes], None, None]:
        unscored = {folder: set(range(spec.shard_count)) for folder, spec in specs.items()}
        with closing(new_shards(cluster, specs, weights, label)) as new:
            for (folder, index), data in new:
                unscored[folder].remove(index)
                yield (folder, index), specs[folder].world, data
        stored_count = sum(len(indices) for indices in unscored.values())
        with track(label, stored_count, "stored shards") as advance:
            for folder, indices in unscored.items():
                stored = overlapped(Bank(folder).shard_bytes, indices)
                for index, data in zip(indices, stored, strict=True):
                    yield (folder, index), specs[folder].world, data
                    advance(1)

    if not can_score_while_building(cluster):
        build_banks(cluster, specs, weights, label)
    with closing(shards()) as stream:
        scored = score_shards(cluster, scorer, stream, heavy=heavy)
    return {
        folder: concatenate(scored[folder, index] for index in range(spec.shard_count))
        for folder, spec in specs.items()
    }
