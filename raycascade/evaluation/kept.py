"""What follows from a bank alone, kept so that evaluating the next checkpoint is quick."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

from raycascade.arrays import Arrays
from raycascade.banks.bank import Bank

KEPT_BANKS = 2
KEPT_ROW_BYTES = 100_000_000


class ReadOnceBank(Bank):
    """For one evaluation, which goes through a bank several times. It keeps the first shards."""

    def __init__(self, bank: Bank) -> None:
        self.folder, self.manifest = bank.folder, bank.manifest
        self._rows: dict[int, Arrays] = {}
        self._bytes = 0

    def rows(self, index: int, columns: Sequence[str] | None = None) -> Arrays:
        if index not in self._rows:
            if self._bytes > KEPT_ROW_BYTES:
                return super().rows(index, columns)
            self._rows[index] = super().rows(index)
            self._bytes += sum(array.nbytes for array in self._rows[index].values())
        rows = self._rows[index]
        return {name: rows[name] for name in columns or rows if name in rows}


def kept[Value](bank: Bank, name: str, make: Callable[[], Value], version: str = "") -> Value:
    """`make()`, or its result from an earlier call with this `version`."""
    values = _values_of(bank.manifest.digest)
    if name not in values or values[name][0] != version:
        values[name] = version, make()
    return values[name][1]


@lru_cache(maxsize=KEPT_BANKS)
def _values_of(_manifest_digest: str) -> dict[str, tuple[str, Any]]:
    return {}
