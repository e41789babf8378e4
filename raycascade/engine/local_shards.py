"""Making a few shards on this machine, which is quicker than starting Ray for them."""

from collections import deque
from collections.abc import Iterator
from contextlib import closing
from time import perf_counter

from raycascade.banks import production
from raycascade.banks.shards import Shard
from raycascade.banks.writer import BankWriter
from raycascade.encoders.spec import Weights
from raycascade.engine.actors import SimulatorActor
from raycascade.engine.cluster import Cluster
from raycascade.engine.own_process import OwnProcess, ProcessFailed
from raycascade.models.caller_state import CallerState
from raycascade.process_state import is_main_thread
from raycascade.sims.world import simulator_of

ShardJob = tuple[BankWriter, int]

MOST_SHARDS = 16


def local_shards(
    cluster: Cluster, jobs: deque[ShardJob], weights: Weights | None
) -> Iterator[tuple[ShardJob, Shard]]:
    """Takes the jobs of one bank that it finishes out of `jobs`, and leaves the others for Ray."""
    spec = jobs[0][0].spec
    if not cluster.is_optional or len(jobs) > MOST_SHARDS:
        return
    if not spec.encoder and not spec.world.user_code:
        yield from _while_quicker(cluster, jobs)
        return
    # How long one of these takes is not known, and Ray would give a single one only one core.
    if len(jobs) > 1:
        return
    shard = None
    if not spec.encoder:
        shard = _in_own_process(jobs[0], cluster.request.timeout)
    elif not (spec.world.user_code or cluster.may_have_gpus) and is_main_thread():
        assert weights is not None
        shard = _encoded(jobs[0], weights)
    if shard:
        yield jobs.pop(), shard


def _draft(job: ShardJob) -> production.Draft:
    writer, index = job
    spec = writer.spec
    return production.simulate(simulator_of(spec.world), spec, index, writer.given(index))


def _while_quicker(cluster: Cluster, jobs: deque[ShardJob]) -> Iterator[tuple[ShardJob, Shard]]:
    is_first = True
    while jobs:
        started = perf_counter()
        shard = production.pack(_draft(jobs[0]))
        seconds = perf_counter() - started
        yield jobs.popleft(), shard
        # The first shard also loads the kernels, so it says little about the others.
        if cluster.is_quicker(seconds if is_first else seconds * len(jobs)):
            return
        is_first = False


def _in_own_process(job: ShardJob, timeout_s: float) -> Shard | None:
    """For users' code. None after a crash or a hang, whose seed the actors will find."""
    writer, index = job
    with closing(OwnProcess(__name__, sees_gpus=False)) as process:
        try:
            process.make(SimulatorActor, timeout_s)
            return process.call("shard", (writer.spec, index, writer.given(index)), timeout_s)
        except ProcessFailed:
            return None


def _encoded(job: ShardJob, weights: Weights) -> Shard:
    from raycascade.encoders.encoder import Encoder  # It imports torch.

    spec = job[0].spec.encoder
    assert spec is not None
    with closing(CallerState()):
        encoder = Encoder(spec, weights.data)
        return production.pack(production.encode(_draft(job), encoder, encoder.software))
