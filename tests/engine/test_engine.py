"""The engine on one real, private Ray."""

import ipaddress
import os
from functools import partial

import numpy as np
import psutil
import pytest
import ray

from raycascade.banks.bank import Bank
from raycascade.banks.writer import open_writer
from raycascade.engine.cluster import Capacity, Cluster
from raycascade.engine.fan_out import fan_out
from raycascade.engine.pool import as_completed, run_tasks
from raycascade.engine.streaming import build_shards, encoder_threads
from raycascade.errors import RaycascadeError
from raycascade.models.encoder import Encoder
from raycascade.models.encoder_spec import EncoderSpec, load_weights
from raycascade.stats.bootstrap import Resampler, in_threads
from raycascade.studies import banking
from tests.support import build_without_ray, physics_spec, run_command


@pytest.fixture(scope="module")
def cluster():
    with Cluster(workers=2) as cluster:
        assert cluster.capacity.workers == 2
        yield cluster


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


def test_no_more_work_is_submitted_until_results_are_taken(cluster):
    submitted, square = [], ray.remote(lambda x: x * x)

    def submit(job):
        submitted.append(job)
        return square.remote(job)

    results = {}
    for job, result in as_completed(range(20), submit, limit=3):
        assert len(submitted) - len(results) <= 3
        results[job] = result
    assert results == {job: job * job for job in range(20)}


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
    spec, killed = physics_spec(states=3000, shard_size=100), []
    with open_writer(tmp_path / "disturbed", spec) as writer:
        for _ in build_shards(cluster, [writer], None, "Bank"):
            if not killed:
                family = psutil.Process().children(recursive=True)
                killed = [p for p in family if "SimulatorActor" in "".join(p.cmdline()[:1])][:1]
                killed[0].kill()
    expected = build_without_ray(tmp_path / "calm", spec)
    assert Bank(tmp_path / "disturbed").manifest.shards == expected.manifest.shards


def test_large_replays_run_on_ray(cluster, tmp_path, monkeypatch):
    monkeypatch.setattr(banking, "REPLAY_WITHOUT_RAY", 0)
    assert banking.replay_bank(cluster, build_without_ray(tmp_path, physics_spec()), None) == 25


def test_more_workers_than_the_cluster_has_is_an_error_not_a_wait(cluster):
    with Cluster(workers=3) as larger, pytest.raises(RaycascadeError, match="has 2 CPUs"):
        _ = larger.capacity


@pytest.mark.parametrize(
    ("workers", "nodes", "threads"), [(2, (2,), 2), (16, (16,), 4), (6, (6,), 3), (5, (4, 1), 1)]
)
def test_encoder_actors_fit_every_node(workers, nodes, threads):
    assert encoder_threads(Capacity(workers, nodes, 0)) == threads
