"""Simulators → encoders → the bank on disk → predictors, with a bound on the work in flight.

Frames go from actor to actor. Finished shards come to the driver, which writes them, so workers
need neither its disk nor a network.
"""

import math
from collections.abc import Generator, Hashable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from typing import Any, TypeVar

from raycascade.arrays import Arrays
from raycascade.banks.manifest import frames_per_state
from raycascade.banks.shards import Shard
from raycascade.banks.writer import BankWriter
from raycascade.engine.actors import EncoderActor, PredictorActor, ScorerFactory, SimulatorActor
from raycascade.engine.cluster import Capacity, Cluster
from raycascade.engine.pool import Parcel, Pool, as_completed
from raycascade.models.encoder_spec import Weights
from raycascade.progress import track

Key = TypeVar("Key", bound=Hashable)

# One CPU encoder thread is about this many times slower than a simulator or a predictor.
ENCODER_SLOWNESS = 16
ENCODER_GPU_SHARE, PREDICTOR_GPU_SHARE = 0.75, 0.25


def encoder_threads(capacity: Capacity) -> int:
    """Threads share one copy of torch and the weights. The count must tile every node."""
    sizes = (capacity.workers, *capacity.node_cpus)
    return next(n for n in (4, 3, 2, 1) if all(size % n == 0 for size in sizes))


def build_shards(
    cluster: Cluster, writers: Sequence[BankWriter], weights: Weights | None, label: str
) -> Generator[tuple[BankWriter, Shard], None, None]:
    """Finish banks that have the same encoder, yielding each new shard once it is on disk."""
    jobs = [(writer, index) for writer in writers for index in writer.pending]
    if jobs:
        # Time goes with frames, of which banks have different numbers per state.
        work = {w: frames_per_state(w.spec.world, w.spec.encode) or 1 for w in writers}
        unit = "frames" if max(work.values()) > 1 else "states"
        total = sum(work[writer] * writer.spec.states for writer in writers)
        done = sum(work[writer] * writer.states_done for writer in writers)
        with ExitStack() as stack:
            shards = _produce(stack, cluster.capacity, jobs, weights)
            with track(label, total, unit, done) as advance:
                for writer, shard in shards:
                    writer.add(shard)
                    advance(work[writer] * shard.receipt.states)
                    yield writer, shard
    for writer in writers:
        writer.finish()


def _produce(
    stack: ExitStack,
    capacity: Capacity,
    jobs: list[tuple[BankWriter, int]],
    weights: Weights | None,
) -> Iterator[tuple[BankWriter, Shard]]:
    (encoder,) = {writer.spec.encoder for writer, _ in jobs}
    # Whichever side is the bottleneck reserves the CPUs, so the other can never starve it.
    simulator_count, simulator_cpus = min(capacity.workers, len(jobs)), 1
    busy_slots, encoders = simulator_count, None
    if encoder:
        assert weights is not None
        assert weights.sha256 == encoder.weights_sha256
        if capacity.gpus:
            threads, count = 2, min(capacity.gpus, len(jobs))
            options = {"num_cpus": 0.0, "num_gpus": ENCODER_GPU_SHARE}
            busy_slots += threads * count
        else:
            threads = encoder_threads(capacity)
            count = math.ceil(busy_slots / threads)
            options = {"num_cpus": threads}
            simulator_count, simulator_cpus = math.ceil(busy_slots / ENCODER_SLOWNESS), 0
        parcel = Parcel(weights.data)
        encoders = stack.enter_context(
            Pool(EncoderActor, count, encoder, capacity.device, max_concurrency=threads, **options)
        )
    simulators = stack.enter_context(Pool(SimulatorActor, simulator_count, num_cpus=simulator_cpus))

    def submit(job: tuple[BankWriter, int]) -> Any:
        simulator, (writer, index) = simulators.assign(job), job
        if encoders is None:
            return simulator.shard.remote(writer.spec, index)
        draft = simulator.draft.remote(writer.spec, index)
        return encoders.assign(job).shard.remote(draft, parcel)

    for job, shard in as_completed(jobs, submit, limit=2 * busy_slots):
        simulators.release(job)
        if encoders:
            encoders.release(job)
        yield job[0], shard


def score_shards(
    cluster: Cluster, make_scorer: ScorerFactory, shards: Iterable[tuple[Key, bytes]]
) -> dict[Key, Arrays]:
    """Score shards in predictor actors as `shards` yields them."""
    capacity = cluster.capacity
    count = capacity.gpus or math.ceil(capacity.workers / ENCODER_SLOWNESS)
    gpus = capacity.gpu_share(PREDICTOR_GPU_SHARE)
    parcel, scores = Parcel(make_scorer), {}
    with Pool(PredictorActor, count, capacity.device, num_cpus=0, num_gpus=gpus) as predictors:

        def submit(job: tuple[Key, bytes]) -> Any:
            return predictors.assign(job[0]).score.remote(job[1], parcel)

        for (key, _), result in as_completed(shards, submit, limit=8 * count):
            predictors.release(key)
            scores[key] = result
    return scores
