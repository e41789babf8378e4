"""A session's options reach the calls inside it, and a model that cannot start is named."""

import os
import signal
import time
from dataclasses import asdict

import pytest

import raycascade
from raycascade.api.sessions import cluster_for
from raycascade.engine import pool
from raycascade.engine import request as request_module
from raycascade.engine.request import Request
from raycascade.errors import RaycascadeError
from tests.examples import Glider, Puck, small_bank, speed

pytestmark = pytest.mark.shared_ray


@pytest.fixture(scope="module")
def bank(tmp_path_factory):
    with raycascade.session(workers=1):
        yield small_bank(tmp_path_factory.mktemp("bank"), Puck, 10)


def request(*, wants_gpus=True, **given):
    return cluster_for(given, wants_gpus=wants_gpus).request


@pytest.mark.usefixtures("bank")
def test_calls_get_the_session_s_options_unless_they_give_their_own():
    options = {"gpus": 0, "encoder_gpu": 0.5, "model_gpu": 0.1, "timeout": 7, "patience": 9}
    with raycascade.session(**options):
        assert asdict(request()) == {"address": None, "workers": 1, **options}
        assert request(timeout=3).timeout == 3
        assert request(patience=None).patience == 9
        assert request(gpus=2, wants_gpus=False).gpus == 2
    assert request() == Request(workers=1)
    assert request(wants_gpus=False) == Request(workers=1, gpus=0)


@pytest.mark.parametrize(
    "option",
    [
        {"workers": 0},
        {"workers": 1.5},
        {"gpus": -1},
        {"model_gpu": 0},
        {"encoder_gpu": 2},
        {"timeout": "60"},
        {"patience": float("nan")},
    ],
)
def test_a_bad_option_is_named(option):
    with pytest.raises(RaycascadeError, match=f"^{min(option)} must be"):
        request(**option)


class HangsWhileLoading(Glider):
    def __init__(self):
        time.sleep(1000)


class HangsInItsFirstCall(Glider):
    def predict(self, query):
        time.sleep(1000)


class Crashes(Glider):
    def predict(self, query):
        os.kill(os.getpid(), signal.SIGKILL)


class LoadsSlowly(Glider):
    def __init__(self):
        super().__init__()
        time.sleep(7)


@pytest.mark.parametrize("model", [HangsWhileLoading, HangsInItsFirstCall])
def test_a_model_that_hangs_at_once_is_named_within_the_session_s_timeout(bank, model, monkeypatch):
    monkeypatch.setattr(request_module, "NETWORK_TIMEOUTS", 1)
    message = f"^The model '{model.__name__}' hung while loading .* no result in 1 s"
    with raycascade.session(timeout=1), pytest.raises(RaycascadeError, match=message):
        raycascade.evaluate(bank, [model], tasks=speed)


def test_a_model_that_crashes_at_once_is_named(bank, monkeypatch):
    monkeypatch.setattr(pool, "RETRIES", 1)
    with pytest.raises(RaycascadeError, match=r"^The model 'Crashes' died while loading"):
        raycascade.evaluate(bank, [Crashes], tasks=speed)


def test_loading_is_no_wait_for_the_cluster(bank):
    report = raycascade.evaluate(bank, [LoadsSlowly], tasks=speed, patience=6)
    assert report["models"]["LoadsSlowly"]["regret"] == 0
