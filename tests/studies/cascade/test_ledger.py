import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from raycascade.stats.regret import regret
from raycascade.studies.cascade.routing.ledger import (
    POLICIES,
    Regrets,
    account,
    latencies,
    net_benefit,
)
from raycascade.studies.cascade.routing.policies import Decider, best_threshold, escalates
from raycascade.studies.cascade.routing.routers import THRESHOLDED
from raycascade.studies.cascade.routing.timings import Overheads, Timings
from raycascade.worlds.pusht.world import PushT

TASKS = PushT().tasks()
quick = settings(max_examples=30, deadline=None, derandomize=True, database=None)


def timings(m, f, d, **overheads):
    overhead = Overheads(**dict.fromkeys(Overheads.model_fields, 0.0) | overheads)
    return Timings(medium_ms=m, full_ms=f, decision_ms=d, overhead_ms=overhead)


def test_regret_takes_the_first_minimum():
    predicted, true = np.array([[2.0, 1, 1], [0, 5, 5]]), np.array([[1.0, 7, 3], [2, 4, 9]])
    assert regret(predicted, true).tolist() == [6, 0]


@pytest.mark.parametrize(
    ("policy", "overhead", "rate", "mean_regret", "latency_ms", "cost"),
    [
        ("router", 0.2314495, 0.501041667, 0.028206231, 0.670840552, 0.029547912),
        ("image_control", 0.294375, 0.589839744, 0.030982597, 0.622548900, 0.032227695),
    ],
)
def test_the_paper_s_test_vector(policy, overhead, rate, mean_regret, latency_ms, cost):
    times = timings(0.258312561, 0.339330058, 0.022074, **{policy: overhead})
    mask = (np.arange(62_400) < round(rate * 62_400)).reshape(1600, 1, 39)
    entry = account(policy, mask, Regrets(*[np.full(mask.shape, mean_regret)] * 3), times)
    assert entry.escalation.mean() == pytest.approx(rate, abs=1e-9)
    assert entry.latency_ms.mean() == pytest.approx(latency_ms, abs=2e-9)
    assert entry.cost(0.002).mean() == pytest.approx(cost, abs=2e-9)


def test_each_policy_pays_for_its_own_parts():
    overheads = {"router": 1e3, "task_only": 2e3, "image_control": 3e3, "margin": 4e3}
    times = timings(
        1.0, 10.0, 100.0, rescored_medium=5e3, task_regime=6e3, task_prediction=7e3, **overheads
    )
    paid = {name: tuple(part.item() for part in latencies(name, times)) for name in POLICIES}
    assert (paid["medium"][0], paid["full"][1], paid["rescored_medium"][0]) == (101, 110, 5001)
    assert paid["router"] == (1001, 1111)
    assert paid["task_only"] == (2101, 2110)
    assert paid["image_control"] == (3101, 3110)
    assert paid["task_regime"] == (6101, 6110)
    assert paid["task_prediction"] == (7001, 7111)
    assert paid["margin"] == (4101, 4211)
    assert paid["random"] == (101, 110)
    assert paid["clairvoyant"] == (101, 211)


@st.composite
def audits(draw):
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    states, pairs, price = draw(st.integers(2, 9)), draw(st.integers(1, 3)), draw(st.floats(0, 0.1))
    # Coarse values, so that losses, margins and scores all tie.
    scores = {
        "consequences": rng.normal(0, 0.1, (states, 5, 3)).round(1),
        **{m: rng.normal(0, 0.1, (states, pairs, 5, 3)).round(1) for m in ("medium", "full")},
        **{k: rng.normal(size=(states, pairs, 39)).round(1).astype("f4") for k in THRESHOLDED},
        "rescored_medium": rng.random((states, pairs, 39, 5)),
    }
    m, f, d, h = rng.random((4, pairs)).tolist()
    times = timings(
        m, f, d, **dict.fromkeys(["router", "task_prediction"], np.add(d, h).tolist()), margin=h
    )
    thresholds = {kind: rng.normal(size=pairs).round(1).astype("f4") for kind in THRESHOLDED}
    decider = Decider(TASKS, scores)
    return scores, decider.regrets, decider.decide(thresholds, times, price), times, price


@quick
@given(audits())
def test_accounting_identities(audit):
    _, regrets, decisions, times, price = audit
    entries = {name: account(name, decisions[name], regrets, times) for name in POLICIES}
    cost = {name: entry.cost(price) for name, entry in entries.items()}
    m, f, d, h = (
        np.array(part)[:, None]
        for part in (times.medium_ms, times.full_ms, times.decision_ms, times.overhead_ms.router)
    )
    benefit, routed = regrets.medium - regrets.full - price * (f + d), decisions["router"]
    assert all((entry.regret >= 0).all() for entry in entries.values())
    assert np.allclose(net_benefit("router", regrets, times, price), benefit)
    assert np.allclose(cost["router"] - cost["medium"], price * (h - d) - routed * benefit)
    assert np.allclose(cost["router"] - cost["full"], price * (m + h) + ~routed * benefit)
    assert np.allclose(cost["clairvoyant"], cost["medium"] - np.maximum(benefit, 0))
    assert all((cost["clairvoyant"] <= cost[x] + 1e-12).all() for x in ("router", "margin"))
    rate = routed.mean(axis=(0, 2))[:, None]
    assert np.allclose(cost["random"], (1 - rate) * cost["medium"] + rate * cost["full"])
    assert np.array_equal(entries["rescored_medium"].regret, regrets.rescored_medium)


@quick
@given(audits())
def test_margin_escalates_the_smallest_margins_exactly_as_often_as_the_router(audit):
    scores, _, decisions, _, _ = audit
    for pair in range(scores["medium"].shape[1]):
        ranked, mask = (
            np.sort(TASKS.losses(scores["medium"][:, pair])),
            decisions["margin"][:, pair],
        )
        margins = ranked[..., 1] - ranked[..., 0]
        assert mask.sum() == decisions["router"][:, pair].sum()
        assert margins[mask].max(initial=0) <= margins[~mask].min(initial=np.inf)


def test_a_score_at_its_threshold_does_not_escalate():
    tie = np.float32(0.1)
    scores = np.array([tie, np.nextafter(tie, np.float32(1))])
    assert escalates(scores, np.array([tie])).tolist() == [False, True]
    with pytest.raises(TypeError, match="float64"):  # 0.1 as a float64 lies below both scores.
        escalates(scores, np.array([0.1]))


def test_the_cheapest_threshold_is_chosen():
    scores = np.arange(101, dtype=np.float32)
    assert escalates(scores, best_threshold(scores, scores - 70.5)).sum() == 30
    assert best_threshold(scores, np.ones(101)) == -np.inf
    assert best_threshold(scores, -np.ones(101)) == np.inf
    assert best_threshold(scores, np.zeros(101)) == np.inf


def test_a_threshold_keeps_to_its_limit():
    scores, benefit = np.arange(100, dtype=np.float32), np.ones(100)
    assert (scores > best_threshold(scores, benefit, 0.3)).mean() == 0.3
    assert (scores > best_threshold(scores, benefit)).all()
