"""How a user's model is called and checked, without Ray."""

import copy
import sys
from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from raycascade import Needs, RaycascadeError
from raycascade.models import loaded, observations
from raycascade.models.query import observations_of
from raycascade.models.spec import ModelSpec
from raycascade.models.trial import ModelWorker
from raycascade.usercode.inspection import code_sha256
from raycascade.usercode.objects import UserObject
from tests import examples as examples
from tests.examples import Glider, small_bank


@pytest.fixture(scope="module")
def bank(tmp_path_factory):
    settings = {"starts": "mid-episode,steps=6", "candidates": "random,count=4,length=4"}
    return small_bank(tmp_path_factory.mktemp("puck"), examples.Puck, 30, **settings)


def worker_for(bank, model, **arguments):
    spec = ModelSpec.of(model, arguments | {"label": "mine"})
    return ModelWorker(spec, bank.tasks(), bank.manifest.world, bank.head(7), "cpu")


def outputs(bank, worker):
    return worker.outputs(bank.manifest.world, bank.read(), False)[0]["consequences"]


class Noisy(Glider):
    def predict(self, query):
        return super().predict(query) + 1e-3 * np.random.random()  # noqa: NPY002


class Penalising(Glider):
    def score(self, query, tasks):
        noise = np.random.random()  # noqa: NPY002
        return (
            tasks.losses(self.predict(query))
            + 0.01 * noise
            + 1e6 * (query.actions[:, None, :, 0, 0] > 0.4)
        )


class ByPlace(Glider):
    def predict(self, query):
        return super().predict(query) + np.arange(4)[:, None]


class FirstOnly(Glider):
    def score(self, query, tasks):
        predicted = self.predict(query)
        return tasks.losses(predicted - predicted[:, :1])


class BatchNormed(Glider):
    def predict(self, query):
        return super().predict(query) - query.state.mean(axis=0)


class Caching(Glider):
    def predict(self, query):
        first = vars(self).setdefault("first", query.state[:1])
        vars(self)["first"] = query.state[-1:]
        return examples.glide(first[:, None], query.actions)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (Noisy, "asked again.*stochastic = True"),
        (Caching, "asked again"),
        (Penalising, "asked again"),
        (ByPlace, "in another order"),
        (FirstOnly, "its costs changed .* in another order"),
        (BatchNormed, "another batch size"),
    ],
)
def test_the_check_refuses_scores_that_do_not_follow_from_their_inputs(bank, model, message):
    with pytest.raises(RaycascadeError, match=f"'mine' is not consistent: on seed .*{message}"):
        worker_for(bank, model).examine()


def test_a_stochastic_model_is_seeded_by_its_state(bank):
    class Declared(Glider):
        stochastic = True

        def predict(self, query):
            noise = np.random.random() + torch.rand(1).item() + query.rng.random()  # noqa: NPY002
            return super().predict(query) + noise

    worker = worker_for(bank, Declared)
    assert worker.examine().stochastic
    noise = (outputs(bank, worker) - bank.read()["outcomes"])[:, 0, 0]
    assert len(set(noise.round(6))) == 30
    assert np.array_equal(outputs(bank, worker), outputs(bank, worker_for(bank, Declared)))


def test_networks_anywhere_in_a_model_are_in_eval_mode_and_hashed(bank):
    def factory(scale=1.0):
        network = torch.nn.Sequential(torch.nn.Linear(8, 4), torch.nn.Dropout(0.5))
        network[0].bias.data *= scale

        class Wrapper:
            def predict(self, query):
                return network(torch.from_numpy(query.actions).float().flatten(2))

        return Wrapper()

    first, again, other = (worker_for(bank, factory, scale=s).examine() for s in (1, 1, 1.0001))
    assert first.hashes == again.hashes
    assert first.weights_sha256 != other.weights_sha256
    assert first.code_sha256 == other.code_sha256


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("nan", "'mine' gave NaN or infinity on seed 23"),
        ("raise", r"'mine', on seed 23, raised KeyError: 'pixels'\n.*examples.py, line"),
        ("shape", r"on seed 23: expected the shape \(states, candidates, dim\) = \(1, 4, 4\)"),
    ],
)
def test_a_fault_names_the_model_and_the_seed(bank, fault, message):
    with pytest.raises(RaycascadeError, match=message):
        outputs(bank, worker_for(bank, "tests.examples:Faulty", fault=fault, seed=23))


def test_no_batch_has_as_many_states_as_candidates(bank):
    class Counting(Glider):
        def __init__(self, batch_size):
            super().__init__()
            self.batch_size = batch_size

        def predict(self, query):
            assert len(query) != 4
            assert len(query) <= self.batch_size
            return super().predict(query)

    for size in (1, 4, 13):
        worker = worker_for(bank, Counting, batch_size=size)
        assert worker.examine().batch_size == {4: 3}.get(size, size)
        assert len(outputs(bank, worker)) == 30


def test_a_network_that_is_built_on_the_first_call_is_in_eval_mode_and_hashed(bank):
    class Lazy:
        network = None

        def predict(self, query):
            self.network = self.network or torch.nn.BatchNorm1d(4)
            each = torch.from_numpy(query.actions[..., 0]).float()
            return torch.stack([self.network(state) for state in each])

    worker = worker_for(bank, Lazy)
    assert worker.examine().weights_sha256
    assert outputs(bank, worker) == pytest.approx(bank.read()["actions"][..., 0], rel=1e-4)


def test_a_scoring_model_can_be_tried_in_this_process(bank):
    query = bank.query(3)
    assert examples.Scoring().score(query, bank.tasks(query=query)).shape == (3, 1, 4)
    with pytest.raises(RaycascadeError, match="depend on the states"):
        examples.Scoring().score(query, bank.tasks())


def test_a_model_that_changes_its_query_harms_nothing(bank):
    class Vandal(Glider):
        def predict(self, query):
            predicted = super().predict(query) + query.frames().min()
            query.actions[:], query.state[:], query.frames()[:] = 0, 0, 9
            return predicted

    worker = worker_for(bank, Vandal)
    assert worker.examine().inputs == ("frames", "state")
    assert np.array_equal(outputs(bank, worker), bank.read()["outcomes"])


def test_a_query_holds_no_outcome_and_offers_the_past(bank):
    query, rows = bank.query(5), bank.head(5)
    held = [*vars(query).values(), *observations_of(query).rows.values()]
    assert not any(np.array_equal(each, rows["outcomes"]) for each in held)
    earlier = query.past(2).state
    assert np.array_equal(examples.glide(earlier, query.past_actions[:, -2:]), query.state)
    assert np.array_equal(query.past_frames(3, 2)[:, -1], query.past(2).frames())
    with pytest.raises(RaycascadeError, match="history has 6 steps, not 7"):
        query.past(7)
    with pytest.raises(RaycascadeError, match="--encode current"):
        _ = query.features


def test_latency_leaves_out_rendering(bank, monkeypatch):
    class Looking(Glider):
        def predict(self, query):
            return super().predict(query) + query.frames(8).min()

    frames, resized = [], observations.resized
    monkeypatch.setattr(observations, "resized", lambda *given: frames.append(1) or resized(*given))
    monkeypatch.setattr(loaded, "perf_counter", lambda: len(frames))  # Only rendering takes time.
    times = worker_for(bank, Looking).milliseconds(bank.manifest.world, bank.read(), 1000)
    assert len(frames) > 30
    assert times.tolist() == [0] * 30


@pytest.mark.parametrize(
    ("needs", "message"),
    [
        (Needs(convention="relative"), "its actions are native, not relative"),
        (Needs(frameskip=2, horizon=3), "4 actions, not 3 steps of 2"),
        (Needs(frameskip=3), "not whole steps of 3"),
        (Needs(frameskip=4, history=3), "6 past actions, not 8"),
        (Needs(action_range=(-0.1, 0.1)), "beyond -0.1 to 0.1"),
    ],
)
def test_a_bank_that_does_not_fit_is_refused(bank, needs, message):
    with pytest.raises(RaycascadeError, match=f"the bank does not fit: .*{message}"):
        worker_for(bank, type("Picky", (Glider,), {"needs": needs}))


class Network(torch.nn.Linear):
    def forward(self, x):
        return super().forward(x) + torch.compiler.is_compiling()


def compiled_in_place(network):
    network.compile(backend="eager")
    return network


def compiled_forward(network):
    network.forward = torch.compile(network.forward, backend="eager")
    return network


def compiled_function(network):
    return torch.compile(lambda x: network(x), backend="eager")


@pytest.mark.parametrize(
    "compiled",
    [
        partial(torch.compile, backend="eager"),
        compiled_in_place,
        compiled_forward,
        compiled_function,
    ],
)
def test_a_compiled_object_from_python_arrives_compiled(compiled):
    network, x = Network(2, 2), torch.ones(2)
    expected = network(x) + 1
    arrived = copy.copy(UserObject.of(compiled(network), "network")).value
    network.bias.data += 1  # Which a copy does not follow.
    assert torch.equal(arrived(x), expected)


def test_what_the_compiler_writes_is_not_the_model_s_code(tmp_path, monkeypatch):
    (file := tmp_path / "kernel.py").write_text("# Differs between machines.")
    monkeypatch.setitem(sys.modules, "kernel", SimpleNamespace(__file__=str(file)))
    without = code_sha256([], "named", [])
    assert code_sha256([], "named", ["kernel"]) != without
    monkeypatch.setenv("TORCHINDUCTOR_CACHE_DIR", str(tmp_path))
    assert code_sha256([], "named", ["kernel"]) == without


class Compiled:
    def __init__(self, when, whole):
        layers = [torch.nn.Linear(8, 8), torch.nn.Dropout(), torch.nn.Linear(8, 4)]
        self.network, self.whole = torch.nn.Sequential(*layers), whole
        self.call = self.compile() if when == "at once" else self.network
        self.is_due = when == "at the first call"

    def compile(self):
        return torch.compile(self.network, backend="aot_eager", fullgraph=self.whole)

    def predict(self, query):
        if self.is_due:
            self.call, self.is_due = self.compile(), False
        return self.call(torch.tensor(query.actions).flatten(2).float())


@pytest.mark.parametrize("whole", [False, True])
@pytest.mark.parametrize("when", ["at once", "at the first call"])
@pytest.mark.filterwarnings("ignore:Using `torch.compile")
def test_a_compiled_network_answers_as_the_plain_one(bank, when, whole):
    plain, compiled = (worker_for(bank, Compiled, when=w, whole=whole) for w in ("never", when))
    assert compiled.examine().weights_sha256 == plain.examine().weights_sha256
    assert outputs(bank, compiled) == pytest.approx(outputs(bank, plain), abs=1e-6)
