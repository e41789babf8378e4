import numpy as np
import pytest
import scipy.stats

from raycascade.stats.ratios import resampled_sums


def test_it_is_a_ratio_of_sums_and_no_mean_of_ratios():
    sums = resampled_sums({"hits": np.array([1, 0]), "tries": np.array([1, 9])}, 1000, 0)
    ratio = sums["hits"] / sums["tries"]
    assert ratio.estimate == 0.1
    assert set(ratio.values.round(9)) == {0, 0.1, 1}


def test_a_paired_difference_agrees_with_scipy():
    rng = np.random.default_rng(0)
    skill, (n, m) = rng.uniform(0.1, 0.8, 300), rng.integers(0, 5, (2, 1)) + rng.poisson(2, 300)
    data = rng.binomial(n, skill + 0.1), n, rng.binomial(m, skill), m
    a, b, c, d = resampled_sums(dict(enumerate(data)), 20_000, 1).values()
    ours = (a / b - c / d).interval(0.95)
    theirs = scipy.stats.bootstrap(
        data,
        lambda a, b, c, d, axis: a.sum(axis) / b.sum(axis) - c.sum(axis) / d.sum(axis),
        paired=True,
        method="percentile",
        n_resamples=20_000,
        rng=0,
    )
    assert (ours.low, ours.high) == pytest.approx(theirs.confidence_interval, abs=0.002)
    same = (a / b - a / b).interval(0.95)
    assert (same.low, same.high) == (0, 0)


def test_a_rare_or_absent_denominator_has_no_interval():
    sums = resampled_sums({"one": np.eye(50)[0], "none": np.zeros(50)}, 1000, 0)
    rare, absent = sums["one"] / sums["one"], sums["one"] / sums["none"]
    assert (rare.estimate, rare.interval(0.95)) == (1, None)
    assert (absent.estimate, absent.interval(0.95)) == (None, None)
