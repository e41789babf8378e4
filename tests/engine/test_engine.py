"""The engine on one real, private Ray."""

import ipaddress
import os
from dataclasses import replace
from functools import partial

import numpy as np
import psutil
import pytest
import ray

from raycascade.banks.bank import Bank
from raycascade.banks.writer import open_writer
from raycascade.encoders.encoder import Encoder
from raycascade.encoders.spec import DEVICE_KEY, EncoderSpec, load_weights
from raycascade.engine import building as banking
from raycascade.engine import pool as pool_module
from raycascade.engine import reproduction, scheduler
from raycascade.engine.actors import SimulatorActor
from raycascade.engine.cluster import Cluster
from raycascade.engine.fan_out import fan_out
from raycascade.engine.pool import Pool, Shape
from raycascade.engine.scheduler import Scheduler, Step
from raycascade.engine.streaming import build_shards
from raycascade.engine.tasks import run_tasks
from raycascade.errors import RaycascadeError
from raycascade.runs.pipeline import keep_device
from raycascade.stats.bootstrap import Resampler, in_threads
from raycascade.studies.cascade.run import CascadeRun
from tests.support import FaultyWorld, build_without_ray, make_shard, physics_spec, run_command
from tools.testbed.processes import titled

pytestmark = pytest.mark.shared_ray


@pytest.fixture(scope="module")
def cluster():
    with Cluster(workers=2) as cluster:
        assert cluster.cpus == 2
        yield cluster


@pytest.mark.quick
def test_ray_listens_on_loopback_only_and_runs_no_dashboard(cluster):
    family = [psutil.Process(), *psutil.Process().children(recursive=True)]
    family = [process for process in family if process.status() != psutil.STATUS_ZOMBIE]
    sockets = [each for process in family for each in process.net_connections()]
    hosts = {end.ip for each in sockets if each.status == "LISTEN" for end in [each.laddr]}
    assert hosts
    assert all(ipaddress.ip_address(host.removeprefix("::ffff:")).is_loopback for host in hosts)
    # This is the process that would query cloud metadata addresses.
    assert not any(part.endswith("dashboard.py") for p in family for part in p.cmdline())


def test_joining_needs_the_token(cluster, tmp_path):
    address = ray.get_runtime_context().gcs_address
    build = ["bank", "build", "--env", "pusht", "--states", 25, "--first-seed", 7]
    build += ["--encode", "none", "--address", address, "--out", tmp_path / "joined"]
    with pytest.raises(AssertionError, match=r"Error: Could not join the Ray cluster"):
        run_command(*build, env=os.environ | {"RAY_AUTH_TOKEN": "0" * 64})
    run_command(*build)
    expected = build_without_ray(tmp_path / "local", physics_spec())
    assert Bank(tmp_path / "joined").manifest.outcome_digest == expected.manifest.outcome_digest


def test_ray_data_gives_the_same_draws_for_any_partitioning(cluster):
    resampler = Resampler(np.random.default_rng(0).normal(size=(3, 200)), [120, 80], 5)
    expected = in_threads(resampler, 20_000)
    for blocks in (1, 13):
        assert np.array_equal(fan_out(cluster, resampler, 20_000, blocks=blocks), expected)


@pytest.mark.quick
def test_no_more_work_is_taken_until_results_are(cluster):
    spec, taken, results = physics_spec(states=20, shard_size=1), [], {}
    pool = Pool(SimulatorActor, lambda: [Shape(cpus=1)] * 2)
    step = Step("simulator", pool, lambda actor, job, _: actor.shard.remote(spec, job, {}), 60)
    for job, shard in Scheduler([step], 60).run(taken.append(job) or job for job in range(20)):
        assert len(taken) - len(results) <= 4
        results[job] = shard.receipt.index
    assert results == {job: job for job in range(20)}


def test_a_worker_s_message_arrives_without_a_traceback(cluster, tmp_path):
    with pytest.raises(RaycascadeError, match=r"^The weights file \S+ does not exist\.$"):
        list(run_tasks(cluster, [("job", partial(load_weights, tmp_path / "absent"))]))


def test_actors_give_the_plain_encoder_s_features(cluster, weights, tmp_path):
    encoder = EncoderSpec(weights_sha256=weights.sha256, precision=cluster.precision)
    spec = physics_spec(states=3, shard_size=2, encode="all", encoder=encoder)
    banking.build_banks(cluster, {tmp_path: spec}, weights, "Bank")
    rows, simulator = Bank(tmp_path).read(), spec.world.simulator()
    starts, encode = simulator.checkpoint(spec.seeds()), Encoder(encoder, weights.data)
    assert np.array_equal(
        rows["future_features"], encode(simulator.observe(starts, rows["actions"]))
    )
    current = encode(simulator.observe(starts, np.empty((3, 1, 0, 2))))
    assert np.array_equal(rows["features"], current[:, 0])


def test_a_killed_simulator_is_replaced(cluster, tmp_path):
    spec, killed = physics_spec(states=1000, shard_size=50), []
    with open_writer(tmp_path / "disturbed", spec) as writer:
        for _ in build_shards(cluster, [writer], None, "Bank"):
            if not killed:
                killed = titled(psutil.Process(), "ray::SimulatorActor")
                killed[0].kill()
    expected = build_without_ray(tmp_path / "calm", spec)
    assert Bank(tmp_path / "disturbed").manifest.shards == expected.manifest.shards


def test_large_replays_run_on_ray(cluster, tmp_path, monkeypatch):
    monkeypatch.setattr(reproduction, "REPLAY_WITHOUT_RAY", 0)
    assert (
        reproduction.replay_bank(cluster, build_without_ray(tmp_path, physics_spec()), None) == 25
    )


@pytest.mark.parametrize(
    ("fault", "reason"),
    [("crash", "died"), ("hang", "gave no result in 8 s"), ("raise", "raised ZeroDivisionError")],
)
def test_a_seed_that_always_fails_is_named(cluster, tmp_path, fault, reason, monkeypatch):
    monkeypatch.setitem(scheduler.ATTEMPTS, "died", 2)
    monkeypatch.setitem(scheduler.ATTEMPTS, "hung", 1)
    spec = physics_spec(world=FaultyWorld(fault=fault, seed=30))
    with (
        Cluster(timeout=8 if fault == "hang" else 60) as impatient,
        pytest.raises(RaycascadeError, match=rf"The simulator {reason}.* on seed 30\."),
    ):
        banking.build_banks(impatient, {tmp_path: spec}, None, "Bank")
    with pytest.raises(RaycascadeError, match=r"unfinished|not a bank"):
        Bank(tmp_path)


@pytest.mark.parametrize(
    ("wish", "message"),
    [({"workers": 3}, "has 2 CPUs, too few for 3"), ({"gpus": 99}, "too few for 99 GPUs")],
)
def test_more_than_the_cluster_has_is_an_error_not_a_wait(cluster, wish, message):
    with Cluster(**wish) as larger, pytest.raises(RaycascadeError, match=message):
        larger.nodes()


def test_cpus_that_others_hold_are_waited_for_a_bounded_time(cluster, tmp_path):
    hog = ray.remote(num_cpus=2)(SimulatorActor).remote()
    ray.get(hog.node.remote())
    with Cluster(patience=0.5, gpus=0) as impatient:
        for work in (
            partial(banking.build_banks, impatient, {tmp_path: physics_spec()}, None, "Bank"),
            lambda: list(run_tasks(impatient, [("job", int)])),
            partial(fan_out, impatient, np.sqrt, 10),
        ):
            with pytest.raises(RaycascadeError, match="did not offer a worker with 1 CPU free"):
                work()
    ray.kill(hog)


def test_encoders_make_do_with_the_cores_that_others_leave(cluster, weights, tmp_path, monkeypatch):
    monkeypatch.setattr(pool_module, "CROWDED_AFTER_S", 0.5)
    hog = ray.remote(num_cpus=1)(SimulatorActor).remote()
    ray.get(hog.node.remote())
    encoder = EncoderSpec(weights_sha256=weights.sha256, precision="float32")
    spec = physics_spec(states=2, shard_size=1, encode="current", encoder=encoder)
    banking.build_banks(Cluster(gpus=0, patience=30), {tmp_path: spec}, weights, "Bank")
    ray.kill(hog)
    assert Bank(tmp_path).problems() == []


def test_a_run_begun_on_gpus_is_not_quietly_finished_on_cpus(cluster, tmp_path, monkeypatch):
    monkeypatch.setattr(Cluster, "_connect", lambda _: False)
    with CascadeRun.held(tmp_path, create=True) as run:
        run.update(device="cuda")
        keep_device(run, unasked := Cluster())
        with pytest.raises(RaycascadeError, match="begun on GPUs"):
            unasked.nodes()
        keep_device(run, asked := Cluster(gpus=0))
        assert (asked.device, run.record.device) == ("cpu", "cpu")


def test_a_bank_begun_on_gpus_is_not_quietly_finished_on_cpus(cluster, tmp_path, monkeypatch):
    spec = physics_spec()
    shard = make_shard(spec, 0)
    with open_writer(tmp_path, spec) as writer:
        writer.add(
            replace(
                shard, receipt=shard.receipt.model_copy(update={"software": {DEVICE_KEY: "cuda"}})
            )
        )
    monkeypatch.setattr(cluster, "_on_gpus", False)
    with pytest.raises(RaycascadeError, match=r"begun on GPUs.* --gpus 0 to accept a mixture"):
        banking.build_banks(cluster, {tmp_path: spec}, None, "Bank")
    banking.build_banks(Cluster(gpus=0), {tmp_path: spec}, None, "Bank")
    assert Bank(tmp_path).problems() == []
