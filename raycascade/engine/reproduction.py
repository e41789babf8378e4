"""Re-executing a bank's stored states: when the user asks, and before users' code is reused."""

from collections.abc import Iterable, Iterator
from functools import partial

import numpy as np

from raycascade.arrays import Arrays, concatenate, take
from raycascade.banks.bank import Bank
from raycascade.banks.drift import ROUNDING, Replay
from raycascade.banks.manifest import Encode, Manifest, shard_file
from raycascade.banks.production import view_sums, views_to_encode
from raycascade.banks.shards import PHYSICAL_COLUMNS
from raycascade.banks.writer import stored_rows, stored_shards
from raycascade.engine.cluster import Cluster
from raycascade.engine.tasks import run_tasks
from raycascade.errors import RaycascadeError
from raycascade.progress import track
from raycascade.sims.scenario import restore
from raycascade.sims.world import World, simulator_of
from raycascade.storage.files import Location

REPLAY_BATCH = 1024
# Up to here, replaying in this process takes less time than starting Ray would save.
REPLAY_WITHOUT_RAY = 10_000
_REMEDY = "Restore it and the files that it reads, or choose a new folder."


def replay_bank(cluster: Cluster, bank: Bank, count: int | None) -> int:
    """Re-execute `count` random states, or all. Returns how many, having found no difference."""
    world = bank.manifest.world
    total = bank.manifest.states
    world.require_installed()
    count = min(count or total, total)
    batches = _sample(bank, count, REPLAY_BATCH / max(1, world.work))
    replay = _replayed(cluster, world, batches, count)
    replay.require_identical(bank.manifest, bank.folder)
    return count


def require_reproduced(
    cluster: Cluster, folder: Location, manifest: Manifest, *, views: bool = True
) -> None:
    """Users' code may have changed where no hash sees it: in a library, or a file that it reads.

    Such a change may show in a few states only, so every stored one is replayed. With `views`,
    the frames behind any features are drawn again too.
    """
    world = manifest.world
    if not world.user_code or not all(each.is_available for each in world.user_code):
        return
    shards = stored_shards(folder, manifest)

    def rows(index: int) -> Arrays:
        return stored_rows(folder, index, shards[index])

    count = sum(shard.states for shard in shards.values())
    replay = _replayed(cluster, world, map(rows, shards), count)
    # Rounding harms no finished bank, but must not be mixed into an unfinished one.
    if replay.differing_states and not (manifest.complete and replay.is_drift(manifest)):
        raise RaycascadeError(
            f"The simulator no longer gives what {folder} holds ({replay.examples[0]}): "
            f"{replay.differing_states:,} of {count:,} states differ. {_REMEDY}"
        )
    drawn = [index for index, shard in shards.items() if shard.view_sums]
    if not views or not drawn:
        return
    jobs = ((index, partial(_view_sums, world, manifest.encode, rows(index))) for index in drawn)
    for index, sums in run_tasks(cluster, jobs):
        stored = shards[index].view_sums
        if not np.allclose(sums, stored, rtol=0, atol=ROUNDING * stored[0]):
            raise RaycascadeError(
                f"The simulator no longer draws the frames whose features {folder} holds, as in "
                f"{shard_file(index)}. {_REMEDY}"
            )


def _view_sums(world: World, encode: Encode, rows: Arrays) -> tuple[float, ...]:
    simulator = simulator_of(world)
    starts = restore(simulator, rows)
    return view_sums(views_to_encode(simulator, starts, rows["actions"], encode))


def _replayed(cluster: Cluster, world: World, batches: Iterable[Arrays], count: int) -> Replay:
    for code in world.user_code:
        code.require_trusted()
    jobs = ((len(rows["seed"]), partial(Replay.of, world, rows)) for rows in batches)
    is_small = count * max(1, world.work) <= REPLAY_WITHOUT_RAY
    if is_small and not any(code.has_older_imports for code in world.user_code):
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
    rng = np.random.default_rng()
    parts = []
    sizes = [shard.states for shard in bank.manifest.shards]
    quotas = rng.multivariate_hypergeometric(sizes, count)
    for index in np.flatnonzero(quotas).tolist():
        rows = bank.rows(index, PHYSICAL_COLUMNS)
        chosen = np.sort(rng.choice(sizes[index], quotas[index], replace=False))
        parts.append(take(rows, chosen))
        if sum(len(part["seed"]) for part in parts) >= batch:
            yield concatenate(parts)
            parts = []
    if parts:
        yield concatenate(parts)
