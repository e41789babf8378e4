"""Which GPUs work may see, and how it computes there. Ray counts a GPU that does not exist."""

import os
from functools import partial

import numpy as np
import pytest
import ray
import torch

import raycascade
from raycascade.devices import batches, hardware
from raycascade.engine import cluster as cluster_module
from raycascade.engine.actors import ModelActor
from raycascade.engine.cluster import Cluster
from raycascade.engine.fan_out import fan_out
from raycascade.engine.pool import Pool, Shape
from raycascade.engine.scheduler import Scheduler, Step
from raycascade.engine.shared import Shared
from raycascade.engine.tasks import run_tasks
from tests.examples import Glider, Puck, small_bank

pytestmark = pytest.mark.own_ray

EXACT = {"matmul": "highest", "cudnn_tf32": False, "deterministic": True, "benchmark": False}


class Witness:
    """Reports on the process that it was made in."""

    def __init__(self, device="cpu"):
        self.visible = os.environ.get("CUDA_VISIBLE_DEVICES")
        self.arithmetic = {
            "matmul": torch.get_float32_matmul_precision(),
            "cudnn_tf32": torch.backends.cudnn.allow_tf32,
            "deterministic": torch.backends.cudnn.deterministic,
            "benchmark": torch.backends.cudnn.benchmark,
        }

    def itself(self):
        return self


@pytest.fixture(scope="module")
def one_gpu():
    def trust_any_gpu():
        hardware.cuda_problem = lambda: None

    in_workers = {"worker_process_setup_hook": trust_any_gpu}
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CUDA_VISIBLE_DEVICES", "97")
        patch.setenv("TORCH_ALLOW_TF32_CUBLAS_OVERRIDE", "1")  # As NVIDIA's images do.
        patch.setattr(ray, "init", partial(ray.init, num_gpus=1, runtime_env=in_workers))
        with Cluster(workers=1, gpus=0) as cluster:
            cluster.nodes()
            yield


@pytest.fixture
def on_gpus(one_gpu):
    return Cluster()


@pytest.mark.usefixtures("one_gpu")
def test_a_mac_s_graphics_are_no_reason_to_stop(monkeypatch):
    mac = cluster_module._Machine("Darwin", "float32")
    monkeypatch.setattr(cluster_module, "_machine", lambda _: mac)
    assert Cluster().device == "cpu"
    assert Cluster(gpus=1).device == "cuda"


def test_tasks_see_only_what_they_reserve(on_gpus):
    def visible():
        return os.environ.get("CUDA_VISIBLE_DEVICES")

    def sees_none(draws):
        return np.full(len(draws), visible() == "")

    assert dict(run_tasks(on_gpus, [("task", visible)])) == {"task": ""}
    assert on_gpus.probe(visible, 1, 0) == ""
    assert fan_out(on_gpus, sees_none, 4).all()
    assert ray.get(ray.remote(visible).remote()) == "97", "The caller's own tasks are left alone."
    ((_, witness),) = run_tasks(on_gpus, [("task", Witness)], gpu_share=0.5)
    assert (witness.visible, witness.arithmetic) == ("97", EXACT)


@pytest.mark.usefixtures("one_gpu")
@pytest.mark.parametrize(
    ("shape", "device", "visible"), [(Shape(cpus=1), "cpu", ""), (Shape(gpus=0.5), "cuda", "97")]
)
def test_actors_see_only_what_they_reserve(shape, device, visible):
    pool = Pool(ModelActor, lambda: [shape], Shared(Witness), device)
    step = Step("model", pool, lambda actor, *_: actor.call.remote("itself"), 60)
    ((_, witness),) = Scheduler([step], 60).run([0])
    assert witness.visible == visible
    assert (witness.arithmetic == EXACT) is (device == "cuda")


def arithmetic_while_predicting():
    torch.backends.fp32_precision = "tf32"
    torch.set_float32_matmul_precision("high")
    torch.backends.cudnn.benchmark = True
    seen = []

    def forward(rows):
        seen.append(Witness().arithmetic)
        raise StopIteration

    with pytest.raises(StopIteration):  # The meta device stands in for a GPU.
        batches.run_in_fixed_batches(forward, "meta", np.zeros((1, 1)))
    return seen


def test_encoders_and_predictors_overrule_what_the_process_had_set(on_gpus):
    assert on_gpus.probe(arithmetic_while_predicting, 1, 0) == [EXACT]


def test_ray_gives_no_gpu_to_a_process_that_has_worked_without(on_gpus):
    """CUDA reads the visible devices once, so that process would never see it."""
    without = {on_gpus.probe(os.getpid, 1, 0) for _ in range(3)}
    assert on_gpus.probe(os.getpid, 1, 0.5) not in without


class Fed(Glider):
    """Its process cannot draw, except for the states of the check and the timing."""

    def score(self, query, tasks):
        costs = tasks.losses(self.predict(query))
        return costs * (1 + self._seen(query.frames, query).mean(axis=(1, 2, 3)))[:, None, None]

    def score_true_futures(self, query, futures, tasks):
        rows = self._seen(futures.frames, query).max(axis=(3, 4)).argmax(axis=2)
        return rows[:, None].repeat(len(tasks), axis=1)

    def _seen(self, frames, query):
        before = len(query._observations.simulating_s)
        seen = frames(8)
        has_drawn = len(query._observations.simulating_s) > before
        assert not (has_drawn and query.device == "cuda" and query.seeds.max() >= 7)
        return seen


@pytest.mark.usefixtures("one_gpu")
def test_simulators_draw_for_a_model_on_a_gpu(tmp_path):
    bank = small_bank(tmp_path, Puck, 150, shard_size=100)
    on_gpu, on_cpu = (raycascade.evaluate(bank, [Fed], gpus=gpus) for gpus in (1, 0))
    assert on_gpu["models"]["Fed"]["device"] == "cuda"
    assert on_gpu["models"]["Fed"]["minus"] == on_cpu["models"]["Fed"]["minus"]
    assert on_gpu["true_futures"] == on_cpu["true_futures"]
