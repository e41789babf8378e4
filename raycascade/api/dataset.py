"""A bank's rows as a torch Dataset."""

import torch
from torch.utils.data import Dataset

from raycascade.arrays import Arrays, take
from raycascade.models.observations import Observations
from raycascade.models.query import Query
from raycascade.sims.frames import Filter, require_known
from raycascade.sims.world import World


class BankDataset(Dataset[dict[str, torch.Tensor]]):
    def __init__(self, world: World, rows: Arrays, size: int | None, filter: Filter) -> None:
        require_known(size, filter)
        self._world, self._rows, self._size, self._filter = world, rows, size, filter

    def __len__(self) -> int:
        return len(self._rows["seed"])

    def __getitem__(self, index: int) -> dict[str, torch.Tensor]:
        row = take(self._rows, [int(index)])
        if self._size:
            row["frames"] = Query(Observations(self._world, row)).frames(self._size, self._filter)
        return {name: torch.as_tensor(column[0]) for name, column in row.items()}
