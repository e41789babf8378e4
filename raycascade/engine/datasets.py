"""A bank as a Ray Dataset."""

from collections.abc import Sequence
from typing import Any

import ray

from raycascade.arrays import Arrays
from raycascade.banks.bank import Bank, read_shard
from raycascade.banks.shards import from_parquet
from raycascade.errors import RaycascadeError


def as_ray_dataset(bank: Bank, columns: Sequence[str] | None) -> Any:
    if not ray.is_initialized():
        # Ray Data would start one by itself, open to the network, and leave it running.
        raise RaycascadeError(
            "A Ray Dataset needs a Ray session: use `with raycascade.session():`."
        )
    folder, hashes = bank.folder.resolve(), [shard.sha256 for shard in bank.manifest.shards]
    world = bank.manifest.world

    def read(batch: dict[str, Any]) -> Arrays:
        (index,) = batch["id"]
        rows = from_parquet(read_shard(folder, index, hashes[index]))
        rows["consequences"] = world.consequences(rows["state"], rows["outcomes"])
        return {name: rows[name] for name in columns or rows}

    numbers = ray.data.range(len(hashes), override_num_blocks=len(hashes))
    return numbers.map_batches(read, batch_size=1)
