"""A bank as a Ray Dataset."""

from collections.abc import Sequence
from typing import Any

import ray

from raycascade.arrays import Arrays
from raycascade.banks.bank import Bank
from raycascade.errors import RaycascadeError


def as_ray_dataset(bank: Bank, columns: Sequence[str] | None) -> Any:
    if not ray.is_initialized():
        # Ray Data would start one by itself, open to the network, and leave it running.
        raise RaycascadeError(
            "A Ray Dataset needs a Ray session: use `with raycascade.session():`."
        )
    anywhere = Bank(bank.folder.resolve())
    world, count = bank.manifest.world, bank.manifest.shard_count

    def read(batch: dict[str, Any]) -> Arrays:
        (index,) = batch["id"]
        rows = anywhere.rows(int(index))
        rows["consequences"] = world.consequences(rows["state"], rows["outcomes"])
        return {name: rows[name] for name in columns or rows}

    numbers = ray.data.range(count, override_num_blocks=count)
    return numbers.map_batches(read, batch_size=1)
