"""Building banks from a user's request, and replaying them."""

import secrets
from collections.abc import Generator, Iterator, Mapping
from contextlib import ExitStack, closing
from functools import partial
from itertools import islice
from time import perf_counter

import numpy as np

from raycascade.arrays import Arrays, Bytes, concatenate, take
from raycascade.banks import production
from raycascade.banks.bank import Bank, read_shard
from raycascade.banks.drift import Replay
from raycascade.banks.manifest import BankSpec, Encode, Manifest, ShardEntry, default_shard_size
from raycascade.banks.shards import PHYSICAL_COLUMNS, Receipt, from_parquet
from raycascade.banks.writer import (
    existing_manifest,
    open_writer,
    read_journal,
    require_same_settings,
)
from raycascade.engine.actors import ScorerFactory
from raycascade.engine.cluster import Cluster
from raycascade.engine.streaming import build_shards, can_score_while_building, score_shards
from raycascade.engine.tasks import run_tasks
from raycascade.errors import RaycascadeError
from raycascade.models.encoder_spec import Precision, Weights
from raycascade.progress import track
from raycascade.sims import AnyWorld
from raycascade.sims.checker import replay_differences, require_exact
from raycascade.sims.world import World, simulator_of
from raycascade.storage.files import Location, overlapped

REPLAY_BATCH = 1024
# Up to here, replaying in this process takes less time than starting Ray would save.
REPLAY_WITHOUT_RAY = 10_000
SHARDS_WITHOUT_RAY, RAY_START_S = 16, 4.0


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
    if first_seed is None:
        first_seed = old.first_seed if old else secrets.randbits(62)
    if shard_size is None:
        resumed = old and old.encode == encode
        shard_size = (
            old.shard_size if old and resumed else default_shard_size(world, encode, states)
        )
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
    return spec_in(cluster.precision) if weights and not precision else spec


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
                _require_reproduced(folder, old)
            if not (old and old.complete):
                for reference in spec.world.user_code:
                    reference.require_unchanged()
                require_exact(spec.world, given or {}, spec.first_seed)
                writers.append(stack.enter_context(open_writer(folder, spec, given)))
        shards = stack.enter_context(closing(build_shards(cluster, writers, weights, label)))
        for writer, shard in shards:
            yield (writer.folder, shard.receipt.index), shard.data


def _require_reproduced(folder: Location, manifest: Manifest) -> None:
    """Users' code may have changed where no hash sees it: in a library, or a file that it reads."""
    world = manifest.world
    if not world.user_code or not all(each.is_found for each in world.user_code):
        return
    shards: Mapping[int, ShardEntry | Receipt] = (
        dict(enumerate(manifest.shards)) if manifest.complete else read_journal(folder)
    )
    for index, shard in islice(shards.items(), 1):
        rows = from_parquet(read_shard(folder, index, shard.sha256), PHYSICAL_COLUMNS)
        if found := replay_differences(world, take(rows, slice(4))):
            raise RaycascadeError(
                f"The simulator no longer gives what {folder} holds ({found[0]}). Restore it, or "
                "choose a new folder."
            )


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
        older = {folder: set(range(spec.shard_count)) for folder, spec in specs.items()}
        with closing(new_shards(cluster, specs, weights, label)) as new:
            for (folder, index), data in new:
                older[folder].remove(index)
                yield (folder, index), specs[folder].world, data
        with track(label, sum(map(len, older.values())), "stored shards") as advance:
            for folder, indices in older.items():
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


def replay_bank(cluster: Cluster, bank: Bank, count: int | None) -> int:
    """Re-execute `count` random states, or all. Returns how many, having found no difference."""
    bank.manifest.world.require_installed()
    total = bank.manifest.states
    count = min(count or total, total)
    work = max(1, bank.manifest.world.work)
    batch = REPLAY_BATCH / work
    check = partial(Replay.of, bank.manifest.world)
    jobs = ((len(rows["seed"]), partial(check, rows)) for rows in _sample(bank, count, batch))
    if count * work <= REPLAY_WITHOUT_RAY:
        results: Iterator[tuple[int, Replay]] = ((size, job()) for size, job in jobs)
    else:
        results = run_tasks(cluster, jobs)
    whole = Replay()
    with track("Replay", count, "states") as advance:
        for size, part in results:
            whole.add(part)
            advance(size)
    whole.require_identical(bank.manifest, bank.folder)
    return count


def _sample(bank: Bank, count: int, batch: float) -> Iterator[Arrays]:
    """Batches of physical rows that hold `count` states, drawn without replacement."""
    rng, parts = np.random.default_rng(), []
    sizes = [shard.states for shard in bank.manifest.shards]
    quotas = rng.multivariate_hypergeometric(sizes, count)
    for index in np.flatnonzero(quotas).tolist():
        rows = from_parquet(bank.shard_bytes(index), PHYSICAL_COLUMNS)
        chosen = np.sort(rng.choice(sizes[index], quotas[index], replace=False))
        parts.append(take(rows, chosen))
        if sum(len(part["seed"]) for part in parts) >= batch:
            yield concatenate(parts)
            parts = []
    if parts:
        yield concatenate(parts)
