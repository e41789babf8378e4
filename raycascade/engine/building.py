"""Building banks from a user's request."""

import secrets
from collections.abc import Generator, Mapping
from contextlib import ExitStack, closing

from raycascade.arrays import Arrays, Bytes, concatenate
from raycascade.banks.bank import Bank
from raycascade.banks.manifest import BankSpec, Encode, default_shard_size
from raycascade.banks.writer import (
    existing_manifest,
    open_writer,
    require_same_settings,
)
from raycascade.devices.hardware import Precision, best_precision
from raycascade.encoders.spec import Weights
from raycascade.engine.actors import ScorerFactory
from raycascade.engine.cluster import Cluster
from raycascade.engine.reproduction import require_reproduced
from raycascade.engine.streaming import build_shards, can_score_while_building, score_shards
from raycascade.progress import track
from raycascade.sims.catalogue import AnyWorld
from raycascade.sims.checker import require_exact
from raycascade.sims.requests import world_for_resuming
from raycascade.sims.world import World
from raycascade.storage.files import Location, overlapped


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
    is_default_size = shard_size is None
    if shard_size is None:
        if old and old.encode == encode:
            shard_size = old.shard_size
        else:
            shard_size = default_shard_size(world, encode, states)
    if precision is None and old and old.encoder:
        precision = old.encoder.precision

    def spec_in(precision: Precision, shard_size: int) -> BankSpec:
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

    # Asking about the workers may start Ray, so refuse bad requests first.
    spec = spec_in(precision or "float32", shard_size)
    if old:
        require_same_settings(folder, old, spec)
    if old or not weights:
        return spec
    if not cluster.may_have_gpus and cluster.is_private:
        return spec_in(precision or best_precision("cpu"), shard_size)
    if is_default_size and cluster.on_gpus:
        shard_size = default_shard_size(world, encode, states, on_gpus=True)
    return spec_in(precision or cluster.precision, shard_size)


def build_banks(
    cluster: Cluster,
    specs: Mapping[Location, BankSpec],
    weights: Weights | None,
    label: str,
    given: Arrays | None = None,
    *,
    may_skip_ray: bool = False,
) -> None:
    """Build or resume banks side by side, from any `given` starts. Finished ones are left."""
    for folder, spec in specs.items():
        old = existing_manifest(folder)
        if old and old.complete:
            require_same_settings(folder, old, spec)
            require_reproduced(cluster, folder, old)
    for _ in new_shards(cluster, specs, weights, label, given, may_skip_ray=may_skip_ray):
        pass


def new_shards(
    cluster: Cluster,
    specs: Mapping[Location, BankSpec],
    weights: Weights | None,
    label: str,
    given: Arrays | None = None,
    *,
    may_skip_ray: bool = False,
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
        shards = build_shards(cluster, writers, weights, label, may_skip_ray=may_skip_ray)
        for writer, shard in stack.enter_context(closing(shards)):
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
