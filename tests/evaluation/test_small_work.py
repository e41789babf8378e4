"""Evaluating without Ray: the same bits as with it, and a model that comes back as it was."""

import json
import os
import random
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import psutil
import pytest
import threadpoolctl
import torch

import raycascade
from raycascade.engine import cluster, model_runner, request, scheduler
from raycascade.errors import RaycascadeError
from raycascade.evaluation import kept
from raycascade.worlds.pusht.simulator import PushTSimulator
from tests.examples import Glider, Puck, small_bank, speed
from tests.networks import Seeing
from tests.support import refusal, run_command, started
from tools.testbed.processes import is_running, wait_until

HANGING = """
import ctypes, os, pathlib

class Hanging:
    def predict(self, query):
        if 50 in query.seeds:
            pathlib.Path(__file__).with_name("pid").write_text(f"{os.getpid()}.")
            ctypes.PyDLL(None).sleep(1000)  # Holding the GIL, as C may.
        return query.state[:, None].repeat(query.actions.shape[1], axis=1)
"""


@pytest.fixture(scope="module")
def bank(tmp_path_factory):
    return small_bank(tmp_path_factory.mktemp("bank"), Puck, 100, shard_size=40)


@pytest.fixture(scope="module")
def pusht(tmp_path_factory):
    return raycascade.build_bank(tmp_path_factory.mktemp("pusht"), "pusht-contact", 40)


def numbers(result):
    return {key: value for key, value in raycascade.metrics(result).items() if "_ms" not in key}


def stored_outputs(folder):
    return sorted(path.read_bytes() for path in folder.glob("outputs/*/*"))


def arithmetic():
    backends = torch.backends
    switches = backends, backends.cuda.matmul, backends.mkldnn.matmul, backends.cudnn.conv
    return {
        "threads": (torch.get_num_threads(), threadpoolctl.threadpool_info()),
        "precision": [switch.fp32_precision for switch in switches],
        "cudnn": (backends.cudnn.benchmark, backends.cudnn.deterministic),
        "modes": (torch.is_grad_enabled(), torch.is_autocast_enabled("cpu")),
    }


@pytest.fixture
def training_settings():
    threads = torch.get_num_threads()
    torch.set_num_threads(2)
    torch.set_float32_matmul_precision("medium")
    with torch.autocast("cpu"), torch.backends.cudnn.flags(enabled=True, benchmark=True):
        yield
    torch.set_float32_matmul_precision("highest")
    torch.set_num_threads(threads)


@pytest.mark.shared_ray
@pytest.mark.usefixtures("training_settings")
def test_every_place_gives_the_same_bits(bank, tmp_path):
    ways = {"here": (Seeing, None), "child": ("tests.networks:Seeing", None), "ray": (Seeing, 2)}
    results = [
        numbers(raycascade.evaluate(bank, {"m": model}, out=tmp_path / way, workers=workers))
        for way, (model, workers) in ways.items()
    ]
    assert results[0] == results[1] == results[2]
    here, child, ray = (stored_outputs(tmp_path / way) for way in ways)
    assert len(here) == 4
    assert here == child == ray


class Merging(torch.nn.Module):
    """As a LoRA layer, it does more in `train` than set a flag."""

    is_merged = False

    def train(self, mode=True):
        self.is_merged = not mode
        return super().train(mode)


class Restless(Seeing):
    stochastic = True

    def __init__(self, fails):
        super().__init__()
        self.fails, self.merging = fails, Merging()
        self.norm = torch.nn.BatchNorm1d(9)
        self.table = torch.nn.Embedding(2, 9, max_norm=0.1)
        self.generators = np.random.default_rng(), random.Random(), torch.Generator()

    def score(self, query, tasks):
        assert not any(module.training for module in self.modules())
        self.norm.train()(self.table(torch.arange(2)))  # As for Monte Carlo dropout.
        self.norm.eval()
        first, second, third = self.generators
        first.random(), second.random(), torch.rand(1, generator=third)
        if self.fails and 50 in query.seeds:
            raise KeyboardInterrupt
        return super().score(query, tasks) + torch.rand(1) + random.random()

    def condition(self):
        first, second, third = self.generators
        return {
            "modes": [module.training for module in self.modules()],
            "merged": self.merging.is_merged,
            "tensors": [(each.data_ptr(), each.tolist()) for each in self.state_dict().values()],
            "own": (first.bit_generator.state, second.getstate(), third.get_state().tolist()),
            "python": random.getstate(),
            "numpy": repr(np.random.get_state()),  # noqa: NPY002
            "torch": torch.get_rng_state().tolist(),
        } | arithmetic()


@pytest.mark.usefixtures("without_ray", "training_settings")
@pytest.mark.parametrize("fails", [False, True])
def test_a_model_and_its_process_are_left_as_they_were(bank, fails):
    model = Restless(fails)
    model.eyes[1].eval()  # A frozen layer within a model that trains.
    before = model.condition()
    if fails:
        with pytest.raises(KeyboardInterrupt):
            raycascade.evaluate(bank, model)
    else:
        raycascade.evaluate(bank, model)
    assert model.condition() == before
    assert torch.get_float32_matmul_precision() == "medium"


@pytest.mark.own_ray
def test_starting_ray_draws_from_no_generator_of_the_caller_s(bank):
    model, excepthook = Restless(False), sys.excepthook
    before = model.condition()
    raycascade.evaluate(bank, Glider(), workers=1)
    assert model.condition() == before
    assert sys.excepthook is excepthook


def test_the_first_call_s_imports_draw_nothing_either(pusht):
    program = (
        "import random, sys, raycascade; from tools.benchmarks.eval_peer import SmallModel\n"
        "before = random.getstate()\n"
        "raycascade.metrics(raycascade.evaluate(sys.argv[1], SmallModel()))\n"
        "print(random.getstate() == before)"
    )
    assert subprocess.check_output([sys.executable, "-c", program, pusht.folder]) == b"True\n"


class Lazy(Glider):
    def __init__(self):
        super().__init__()
        self.layer = torch.nn.LazyLinear(4)

    def predict(self, query):
        return super().predict(query) + 0 * self.layer(torch.ones(1)).numpy()


@pytest.mark.slow
@pytest.mark.usefixtures("without_ray")
def test_lazy_parameters_are_left_for_the_training_s_seed(bank):
    assert raycascade.evaluate(bank, model := Lazy())["models"]["Lazy"]["regret"] == 0
    assert model.layer.has_uninitialized_params()


@pytest.mark.usefixtures("without_ray")
def test_another_thread_evaluates_a_copy_in_another_process(bank, tmp_path):
    class Signing(Glider):
        def predict(self, query):
            (tmp_path / str(os.getpid())).touch()
            return super().predict(query)

    with ThreadPoolExecutor(1) as thread:
        thread.submit(raycascade.evaluate, bank, Signing()).result()
    (signed,) = tmp_path.iterdir()
    assert signed.name != str(os.getpid())


class Caching(Seeing):
    def score(self, query, tasks):
        self.table = torch.ones(1)
        return super().score(query, tasks)


@pytest.mark.slow
@pytest.mark.usefixtures("without_ray")
def test_training_goes_on_with_its_own_kernels_and_tensors(bank):
    graphs, model = [], Caching()
    model.head = torch.compile(model.head, backend=lambda graph, _: graphs.append(graph) or graph)
    with torch.inference_mode():
        raycascade.evaluate(bank, model)
    assert not model.table.is_inference()
    assert not graphs
    model.head(torch.ones(20))
    assert graphs


@pytest.mark.usefixtures("without_ray")
def test_a_global_named_like_an_attribute_is_no_part_of_a_model(bank, monkeypatch):
    def weights_hash():
        return raycascade.evaluate(bank, Glider())["models"]["Glider"]["weights_sha256"]

    alone = weights_hash()
    monkeypatch.setattr("tests.examples.drag", np.ones(3), raising=False)
    assert weights_hash() == alone


@pytest.mark.usefixtures("without_ray")
def test_a_network_that_a_factory_borrows_keeps_its_mode(bank):
    network = Seeing()
    raycascade.evaluate(bank, {"borrowed": lambda: network.eval()})
    assert all(module.training for module in network.modules())


@pytest.mark.usefixtures("without_ray")
def test_an_object_stays_here_within_a_ray_job(bank, monkeypatch):
    monkeypatch.setenv("RAY_ADDRESS", "127.0.0.1:9")
    assert raycascade.evaluate(bank, Glider())["models"]["Glider"]["regret"] == 0


class Looking:
    def __init__(self, shift):
        self.shift = shift

    def score(self, query, tasks):
        frames = query.frames(8)
        brightness = frames.mean(axis=(1, 2, 3)) + query.goal.frames(8).mean(axis=(1, 2, 3))
        frames[:] = 0  # It is the model's own copy.
        costs = np.sin(self.shift + brightness[:, None] * query.actions.sum(axis=(2, 3)))
        return costs[:, None].repeat(len(tasks), axis=1)


@pytest.mark.usefixtures("without_ray")
def test_a_later_call_draws_nothing_and_equals_a_first_one(pusht, monkeypatch):
    model, other_task = Looking(0), [{"name": "up", "target": [0, 0.1, 0, 0, 0]}]
    first = numbers(raycascade.evaluate(pusht, model))
    model.shift = 1
    with monkeypatch.context() as patch:
        patch.setattr(PushTSimulator, "frames", lambda *_: pytest.fail("It was drawn again."))
        later = [numbers(raycascade.evaluate(pusht, model, tasks=t)) for t in (None, other_task)]
    assert later[0] != first
    for tasks, result in zip((None, other_task), later, strict=True):
        kept._values_of.cache_clear()
        assert numbers(raycascade.evaluate(pusht, model, tasks=tasks)) == result


class Slow(Glider):
    batch_size = 5

    def __init__(self, log, lock=None):
        super().__init__(0.8)
        self.log, self.lock = log, lock

    def predict(self, query):
        time.sleep(0.05 if len(query) == 5 else 0)
        (self.log / str(os.getpid())).touch()
        return super().predict(query)


@pytest.mark.shared_ray
@pytest.mark.parametrize("can_be_copied", [True, False])
def test_ray_takes_over_a_model_that_proves_slow(bank, tmp_path, monkeypatch, can_be_copied):
    monkeypatch.setattr(cluster, "START_S", 0)
    monkeypatch.setattr(model_runner, "WORKER_IMPORTS_S", 0)
    monkeypatch.setattr(model_runner, "PIECE_S", 0.05)
    monkeypatch.setattr(model_runner, "CHECK_SLOWNESS", 1e9)
    model = Slow(tmp_path, None if can_be_copied else threading.Lock())
    result = raycascade.evaluate(bank, {"m": model})
    assert (len(list(tmp_path.iterdir())) > 1) == can_be_copied
    assert numbers(result) == numbers(raycascade.evaluate(bank, {"m": Glider(0.8)}))


def test_the_command_needs_none_of_the_slow_imports(pusht):
    program = (
        "import sys; from raycascade.cli.main import main\n"
        "main(standalone_mode=False)\n"
        "print({'ray', 'numba', 'torch', 'pandas', 'matplotlib'} & set(sys.modules))"
    )
    model = "tools/benchmarks/eval_peer.py:SmallModel"
    command = [sys.executable, "-c", program, "eval", pusht.folder, "--model", model]
    assert subprocess.check_output(command, text=True).endswith("\nset()\n")


def test_a_model_s_neighbours_do_not_stand_in_for_late_imports(pusht, tmp_path):
    (tmp_path / "coverage.py").touch()
    (file := tmp_path / "model.py").write_text(
        "class Model:\n"
        "    def predict(self, query):\n"
        "        return 0 * query.actions[:, :, :5, 0] * query.frames(8).max()\n"
    )
    assert run_command("eval", pusht.folder, "--model", f"{file}:Model").stdout


@pytest.mark.shared_ray
def test_the_command_names_a_model_that_hangs(bank, tmp_path, monkeypatch):
    monkeypatch.setattr(request, "NETWORK_TIMEOUTS", 1)
    monkeypatch.setitem(scheduler.ATTEMPTS, "hung", 1)
    (file := tmp_path / "hanging.py").write_text(HANGING)
    message = refusal("eval", bank.folder, "--model", f"{file}:Hanging", "--timeout", 4)
    assert "The model 'Hanging' gave no result in 4 s on seed 50" in message
    assert not [
        each for each in psutil.Process().children() if "own_process" in str(each.cmdline())
    ]


def test_a_model_s_process_ends_with_the_command(bank, tmp_path):
    (file := tmp_path / "hanging.py").write_text(HANGING)
    pid = tmp_path / "pid"
    with started("eval", bank.folder, "--model", f"{file}:Hanging") as command:
        wait_until(lambda: pid.exists() and pid.read_text().endswith("."))
        child = psutil.Process(int(pid.read_text()[:-1]))
        assert child.ppid() == command.pid
    wait_until(lambda: not is_running(child), seconds=20)


@pytest.mark.usefixtures("without_ray")
def test_metrics_are_flat_numbers(bank):
    models = {"exact": Glider(), "slow": Glider(0.5)}
    result = raycascade.evaluate(bank, models, tasks=speed, methods={"slow": "drag"})
    flat = raycascade.metrics(json.loads(json.dumps(result)), prefix="test/")
    slow = result["models"]["slow"]
    assert {type(value) for value in flat.values()} == {float}
    assert flat["test/models/exact/regret"] == 0
    assert flat["test/models/slow/top1_high"] == slow["intervals"]["top1"][1]
    assert flat["test/models/slow/groups/speed/regret"] == slow["regret"] > 0
    gap = slow["minus"]["baselines"]["random"]
    assert flat["test/models/slow/minus/baselines/random/regret_low"] == gap["low"]
    assert "test/methods/drag/regret" in flat
    assert "test/methods/drag/regret_low" not in flat, "One checkpoint gives a method no interval."
    with pytest.raises(RaycascadeError, match="what evaluate"):
        raycascade.metrics(slow)
