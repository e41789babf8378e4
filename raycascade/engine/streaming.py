"""Simulators → encoders → the bank on disk → predictors, with a bound on the work in flight.

Frames go from actor to actor. Finished shards come to the driver, which writes them, so workers
need neither its disk nor a network.
"""

from collections import deque
from collections.abc import Callable, Generator, Hashable, Iterable, Sequence
from contextlib import closing
from functools import partial
from typing import Any

from raycascade.arrays import Arrays, Bytes, take
from raycascade.banks.manifest import frames_per_state
from raycascade.banks.shards import Shard
from raycascade.banks.writer import BankWriter
from raycascade.encoders.spec import DEVICE_KEY, EncoderSpec, Weights
from raycascade.engine import plans
from raycascade.engine.actors import (
    EncoderActor,
    PredictorActor,
    ScorerFactory,
    SimulatorActor,
)
from raycascade.engine.cluster import Cluster, Node
from raycascade.engine.local_shards import ShardJob, local_shards
from raycascade.engine.pool import Pool, Shape
from raycascade.engine.scheduler import JobFailed, Scheduler, Step
from raycascade.engine.shared import Shared
from raycascade.errors import RESUMABLE, RaycascadeError
from raycascade.progress import say, track
from raycascade.sims.world import World
from raycascade.storage.files import overlapped

Plan = Callable[[Sequence[Node]], list[Shape]]

SIMULATOR = "simulator"
SCORING_BACKLOG = 16


def build_shards(
    cluster: Cluster,
    writers: Sequence[BankWriter],
    weights: Weights | None,
    label: str,
    *,
    may_skip_ray: bool = False,
) -> Generator[tuple[BankWriter, Shard], None, None]:
    """Finish banks that have the same encoder, yielding each new shard once it is stored."""

    def store(made: tuple[ShardJob, Shard]) -> tuple[BankWriter, Shard]:
        (writer, _), shard = made
        writer.add(shard)
        return writer, shard

    def produce() -> Generator[tuple[ShardJob, Shard], None, None]:
        if may_skip_ray:
            yield from local_shards(cluster, jobs, weights)
        if jobs:
            yield from _produce(cluster, list(jobs), weights)

    if jobs := deque((writer, index) for writer in writers for index in writer.pending):
        for writer in writers:
            cluster.require_device(writer.software.get(DEVICE_KEY, ()), writer.folder)
        # Time goes with frames, of which banks have different numbers per state.
        work = {w: frames_per_state(w.spec.world, w.spec.encode) or 1 for w in writers}
        unit = "frames" if max(work.values()) > 1 else "states"
        total = sum(work[writer] * writer.spec.states for writer in writers)
        done = sum(work[writer] * writer.states_done for writer in writers)
        with (
            closing(produce()) as made,
            closing(overlapped(store, made)) as stored,
            track(label, total, unit, done) as advance,
        ):
            for writer, shard in stored:
                advance(work[writer] * shard.receipt.states)
                yield writer, shard
    for writer in writers:
        writer.finish()


def _enough(cluster: Cluster, jobs: int, plan: Plan) -> Callable[[], list[Shape]]:
    """The plan for the nodes that are alive, with no more actors than there are jobs for."""
    return lambda: plans.enough_for(jobs, plan(cluster.nodes()))


def _simulator_step(cluster: Cluster, jobs: int, *, has_encoder: bool) -> Step[ShardJob]:
    def simulate(actor: Any, job: ShardJob, _: object) -> Any:
        writer, index = job
        method = actor.draft if has_encoder else actor.shard
        return method.remote(writer.spec, index, writer.given(index))

    on_gpus = cluster.on_gpus  # Connects, which a pool needs.
    plan = plans.beside_cpu_encoders if has_encoder and not on_gpus else plans.one_per_core
    pool = Pool(SimulatorActor, _enough(cluster, jobs, plan))
    return Step(SIMULATOR, pool, simulate, cluster.request.timeout)


def _encoder_step(
    cluster: Cluster, jobs: int, spec: EncoderSpec, weights: Weights
) -> Step[ShardJob]:
    assert weights.sha256 == spec.weights_sha256
    plan: Plan = plans.cpu_encoders
    crowded: Callable[[], list[Shape]] | None = _enough(cluster, jobs, plans.one_per_core)
    if cluster.on_gpus:
        plan, crowded = partial(plans.gpu_encoders, share=cluster.request.encoder_gpu), None
    arguments = spec, Shared(weights.data), cluster.device
    pool = Pool(EncoderActor, _enough(cluster, jobs, plan), *arguments, crowded=crowded)
    timeout_s = cluster.request.network_timeout_s
    return Step("encoder", pool, lambda actor, _, draft: actor.shard.remote(draft), timeout_s)


def _produce(
    cluster: Cluster, jobs: list[ShardJob], weights: Weights | None
) -> Generator[tuple[ShardJob, Shard], None, None]:
    request = cluster.request
    (encoder,) = {writer.spec.encoder for writer, _ in jobs}
    steps = [_simulator_step(cluster, len(jobs), has_encoder=encoder is not None)]
    if encoder:
        assert weights is not None
        steps.append(_encoder_step(cluster, len(jobs), encoder, weights))
    try:
        yield from Scheduler(steps, request.patience_s).run(jobs)
    except JobFailed as failure:
        writer, index = failure.job
        seeds = writer.spec.shard_seeds(index)
        problem = f"{failure} on seeds {seeds[0]} to {seeds[-1]}"
        if failure.step == SIMULATOR:
            say(f"{problem}. Trying them one by one.")
            problem = _first_failing_seed(cluster, writer, index) or (
                f"{problem}, but on none of them alone. If it is only slow, raise --timeout"
            )
        raise RaycascadeError(f"{problem}. {writer.folder} is unfinished.") from None


def _first_failing_seed(cluster: Cluster, writer: BankWriter, index: int) -> str | None:
    """What the simulator does on the first seed of a shard that it cannot finish alone."""
    seeds, given = writer.spec.shard_seeds(index).tolist(), writer.given(index)
    singles = writer.spec.model_copy(update={"first_seed": seeds[0], "shard_size": 1})
    simulate_only: Step[int] = Step(
        SIMULATOR,
        Pool(SimulatorActor, lambda: [Shape(cpus=1)]),
        lambda actor, seed, _: actor.simulate_only.remote(
            singles, seed - seeds[0], take(given, [seed - seeds[0]])
        ),
        cluster.request.timeout,
    )
    try:
        for _ in Scheduler([simulate_only], cluster.request.patience_s).run(seeds):
            pass
    except JobFailed as failure:
        return f"{failure} on seed {failure.job}"
    return None


def can_score_while_building(cluster: Cluster) -> bool:
    request = cluster.request
    return not cluster.on_gpus or plans.fits_beside_encoders(request.model_gpu, request.encoder_gpu)


def score_shards[Key: Hashable](
    cluster: Cluster,
    make_scorer: ScorerFactory,
    shards: Iterable[tuple[Key, World, Bytes]],
    *,
    heavy: bool,
) -> dict[Key, Arrays]:
    """Score shards in predictor actors as `shards` yields them.

    `heavy` predictors take about as long as the encoder, so every core gets one.
    """
    request = cluster.request
    plan: Plan = partial(
        plans.beside_cpu_encoders, cores_each=1 if heavy else plans.ENCODER_SLOWNESS
    )
    if cluster.on_gpus:
        plan = partial(plans.gpu_predictors, share=request.model_gpu)
    score: Step[tuple[Key, World, Bytes]] = Step(
        "predictor",
        Pool(PredictorActor, lambda: plan(cluster.nodes()), Shared(make_scorer), cluster.device),
        lambda actor, job, _: actor.score.remote(job[1], bytes(job[2])),
        request.network_timeout_s,
    )
    try:
        results = Scheduler([score], request.patience_s, SCORING_BACKLOG).run(shards)
        # Copies, so that a whole bank's scores are not pinned in Ray's object store.
        return {key: {n: a.copy() for n, a in scores.items()} for (key, *_), scores in results}
    except JobFailed as failure:
        raise RaycascadeError(f"{failure}. {RESUMABLE}") from None
