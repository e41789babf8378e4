"""Re-executing a bank's stored states: when the user asks, and before users' code is reused."""

from collections.abc import Iterable, Iterator
from functools import partial

import numpy as np

from raycascade.arrays import Arrays, concatenate, take
from raycascade.banks.bank import Bank
from raycascade.banks.drift import Replay
from raycascade.banks.manifest import Manifest
from raycascade.banks.shards import PHYSICAL_COLUMNS, from_parquet
from raycascade.banks.writer import stored_shards
from raycascade.engine.cluster import Cluster
from raycascade.engine.tasks import run_tasks
from raycascade.errors import RaycascadeError
from raycascade.progress import track
from raycascade.sims.world import World
from raycascade.storage.files import Location

REPLAY_BATCH = 1024
# Up to here, replaying in this process takes less time than starting Ray would save.
REPLAY_WITHOUT_RAY = 10_000


def replay_bank(cluster: Cluster, bank: Bank, count: int | None) -> int:
    """Re-execute `count` random states, or all. Returns how many, having found no difference."""
    world, total = bank.manifest.world, bank.manifest.states
    world.require_installed()
    count = min(count or total, total)
    batches = _sample(bank, count, REPLAY_BATCH / max(1, world.work))
    _replayed(cluster, world, batches, count).require_identical(bank.manifest, bank.folder)
    return count


def require_reproduced(cluster: Cluster, folder: Location, manifest: Manifest) -> None:
    """Users' code may have changed where no hash sees it: in a library, or a file that it reads.

    Such a change may show in a few states only, so every stored one is replayed.
    """
    world = manifest.world
    if not world.user_code or not all(each.is_available for each in world.user_code):
        return
    shards = stored_shards(folder, manifest)
    count = sum(len(manifest.shard_seeds(index)) for index in shards)
    replay = _replayed(cluster, world, (read() for read in shards.values()), count)
    # Rounding harms no finished bank, but must not be mixed into an unfinished one.
    if replay.differing_states and not (manifest.complete and replay.is_drift(manifest)):
        raise RaycascadeError(
            f"The simulator no longer gives what {folder} holds ({replay.examples[0]}): "
            f"{replay.differing_states:,} of {count:,} states differ. Restore it and the files "
            "that it reads, or choose a new folder."
        )


def _replayed(cluster: Cluster, world: World, batches: Iterable[Arrays], count: int) -> Replay:
    for code in world.user_code:
        code.require_trusted()
    jobs = ((len(rows["seed"]), partial(Replay.of, world, rows)) for rows in batches)
    if count * max(1, world.work) <= REPLAY_WITHOUT_RAY:
        results: Iterator[tuple[int, Replay]] = ((size, job()) for size, job in jobs)
    else:
        results = run_tasks(cluster, jobs)
    whole = Replay()
    with track("Replay", count, "states") as advance:
        for size, part in results:
            whole.add(part)
            advance(size)
    return whole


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
