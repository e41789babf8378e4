"""How a build grows with its size and its cores, and where the driver would limit it."""

import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from unittest.mock import patch

from raycascade.banks import production
from raycascade.banks.manifest import BankSpec, Encode, default_shard_size
from raycascade.banks.shards import Shard
from raycascade.encoders.spec import load_weights
from raycascade.engine import actors, streaming
from raycascade.engine.building import new_shards, request_bank
from raycascade.engine.cluster import Cluster
from raycascade.engine.shared import Shared
from raycascade.worlds.pusht.world import PushT
from tools.benchmarks.harness import CORES, build_rate, build_usage, show

LARGE_BANK = 10_000_000


def million() -> None:
    """Physics-only builds through the command line."""
    for states in (100_000, 1_000_000):
        seconds, peak = build_usage(states, "--encode", "none")
        show(
            f"{states:,} states", f"{seconds:.1f} s, {states / seconds:,.0f}/s, {peak / 1e9:.2f} GB"
        )


def cores() -> None:
    """States per second from launch to exit, and the share of a perfect speed-up."""
    for encode, states in (("none", 400_000), ("current", 4000)):
        one, more = (
            build_rate(states, "--encode", encode, "--workers", str(n), "--gpus", "0", cores=n)
            for n in (1, CORES)
        )
        rates = f"{one:,.1f} on one core, {more:,.1f} on {CORES}: {more / one / CORES:.1%}"
        show(f"--encode {encode}, {states:,} states", rates)


def _numbered(shard: Shard, index: int) -> Shard:
    return Shard(shard.data, shard.receipt.model_copy(update={"index": index}))


class _InstantSimulator(actors.SimulatorActor):
    """Repeats its first real result."""

    def __init__(self) -> None:
        super().__init__()
        self._draft = cache(lambda spec: Shared(self._simulate(spec, 0, {})))
        self._shard = cache(lambda spec: production.pack(self._simulate(spec, 0, {})))

    def draft(self, spec: BankSpec, index: int, given: dict) -> Shared:
        return Shared((self._draft(spec), index))

    def shard(self, spec: BankSpec, index: int, given: dict) -> Shard:
        return _numbered(self._shard(spec), index)


class _InstantEncoder(actors.EncoderActor):
    _first: Shard | None = None

    def shard(self, draft: Shared) -> Shard:
        frames, index = draft.get()
        self._first = self._first or super().shard(frames)
        return _numbered(self._first, index)


@contextmanager
def _instant_actors() -> Iterator[None]:
    with patch.multiple(streaming, SimulatorActor=_InstantSimulator, EncoderActor=_InstantEncoder):
        yield


def _per_shard(cluster: Cluster, encode: Encode, shards: int) -> tuple[float, float, int]:
    """Seconds of the clock and of this process's CPU, without the first and last few; and bytes."""
    weights = None if encode == "none" else load_weights(None)
    size, marks = default_shard_size(PushT(), encode, LARGE_BANK), []
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        spec = request_bank(
            folder, cluster, PushT(), shards * size, encode, weights, shard_size=size
        )
        for _, data in new_shards(cluster, {folder: spec}, weights, "Bank"):
            marks.append((time.perf_counter(), time.process_time(), len(data)))
    skipped = CORES * max(2, shards // 20 // CORES)
    first, last = marks[skipped], marks[-skipped]
    count = len(marks) - 2 * skipped
    return (last[0] - first[0]) / count, (last[1] - first[1]) / count, last[2]


def driver() -> None:
    """CPU time of all the driver's threads per shard, with actors that answer at once."""
    with Cluster(gpus=0) as cluster:
        for encode in ("none", "current"):
            work = CORES * _per_shard(cluster, encode, 10 * CORES)[0]
            with _instant_actors():
                _, cost, size = _per_shard(cluster, encode, 1500)
            limit = work / cost
            show(
                f"--encode {encode}: {size / 1e6:.1f} MB and {work:.2f} core-seconds a shard",
                f"{cost * 1e3:.2f} ms: {limit:,.0f} cores, at {size / cost / 1e6:,.0f} MB/s",
            )
