"""The default interval. `tools/benchmark coverage` runs the same cases at more sizes."""

import numpy as np
import pytest
import scipy.stats

from raycascade import compare
from tools.benchmarks import coverage


def compared(new, old, **options):
    table = {"unit": range(len(new)), "new": new, "old": old}
    return compare(table, cluster="unit", baseline="old", wide=True, **options)


def ends(interval):
    return interval["low"], interval["high"]


@pytest.mark.parametrize(
    ("case", "clusters"),
    [
        ("Normal", 3),
        ("Normal", 10),
        ("Gamma, skewness 1", 3),
        ("Lognormal, skewness 1.75", 5),
        ("Exponential, skewness 2", 30),
        ("Regret that is 0 in 70% of states", 10),
        ("Arms that tie in 80% of clusters", 10),
        ("Episodes of 1 to 30 states", 5),
        ("Two methods with so many checkpoints", 3),
        ("Rate 0.995", 200),
        ("Rate 0.98 against 1", 100),
    ],
)
@pytest.mark.slow
def test_coverage(case, clusters):
    assert coverage.simulate(coverage.CASES[case], clusters, trials=1500).coverage >= 0.92


@pytest.mark.parametrize("count", [3, 10, 30])
def test_exact_coverage_at_the_worst_rates(count):
    assert coverage.lowest_for_one_rate(count) >= 0.92
    assert coverage.lowest_for_two_rates(count) >= 0.92


@pytest.mark.parametrize(
    ("case", "clusters", "most"),
    [("Normal", 3, 1.35), ("Normal", 10, 1.1), ("Normal", 100, 1.03), ("Rate 0.5", 30, 1.15)],
)
def test_it_is_little_wider_than_student_s_or_wilson_s(case, clusters, most):
    assert 1 <= coverage.simulate(coverage.CASES[case], clusters, trials=200).width_ratio <= most


def test_from_500_clusters_it_is_the_percentile_interval():
    values = np.random.default_rng(0).exponential(size=500)
    peer = scipy.stats.bootstrap((values,), np.mean, method="percentile", n_resamples=20_000, rng=0)
    low, high = peer.confidence_interval
    result = compared(values, np.random.default_rng(1).normal(size=500))
    assert ends(result["arms"]["new"]) == pytest.approx((low, high), abs=0.02 * (high - low))


@pytest.mark.parametrize("count", [3, 10, 2000])
def test_all_successes_give_the_exact_binomial_bound(count):
    result = compared(np.ones(count), np.ones(count))
    least, _ = scipy.stats.binomtest(count, count).proportion_ci()
    assert ends(result["arms"]["new"]) == pytest.approx((least, 1), rel=1e-5)
    assert ends(result["comparisons"]["new"]) == pytest.approx((least - 1, 1 - least), rel=1e-5)


@pytest.mark.parametrize("success", [1, 100])
def test_a_clean_sweep_is_clear_when_the_sign_test_says_so(success):
    verdicts = [compared([success] * n, [0] * n)["comparisons"]["new"]["verdict"] for n in (5, 6)]
    assert verdicts == ["unclear", "higher"]


@pytest.mark.parametrize("factor", [1e-200, -1, 1e200])
def test_the_interval_follows_the_unit(factor):
    new, old = np.random.default_rng(0).exponential(size=(2, 8))
    plain = np.array(ends(compared(new, old)["comparisons"]["new"]))
    scaled = ends(compared(factor * new, factor * old)["comparisons"]["new"])
    assert np.sort(np.array(scaled) / factor) == pytest.approx(plain)


@pytest.mark.slow
def test_among_many_equal_arms_a_verdict_is_rare():
    rng, any_interval, any_verdict = np.random.default_rng(0), 0, 0
    for _ in range(60):
        table = {f"m{index}": rng.normal(size=60) for index in range(20)} | {"unit": range(60)}
        rows = compare(table, cluster="unit", baseline="m0", wide=True, draws=1000)["comparisons"]
        any_interval += any(row["low"] > 0 or row["high"] < 0 for row in rows.values())
        any_verdict += any(row["verdict"] != "unclear" for row in rows.values())
    assert any_verdict <= 5 < 12 <= any_interval


@pytest.mark.parametrize(
    ("gains", "verdict"),
    [([1.0, 1.1, 0.9], "higher"), ([3.0, 0.5, -0.5], "unclear"), ([1.0], "untested")],
)
def test_a_verdict_counts_the_spread_of_replicates(gains, verdict):
    unit, seed = np.divmod(np.arange(100 * len(gains)), len(gains))
    old, noise = np.random.default_rng(0).normal(size=(2, len(unit)))
    table = {"unit": unit, "seed": seed, "old": old, "new": old + np.take(gains, seed) + noise / 10}
    result = compare(table, cluster="unit", baseline="old", wide=True, replicate="seed")
    assert result["comparisons"]["new"]["low"] > 0.9
    assert result["comparisons"]["new"]["verdict"] == verdict
