import numpy as np
import pytest
import scipy.stats

from raycascade.stats.bootstrap import Interval, Resampler, crossed_draws, in_threads
from raycascade.stats.subsets import subset_sums


def interval(values, sizes=None, draws=1000, seed=0, family=1):
    resampler = Resampler(values[None], sizes or [len(values)], seed)
    return Interval.of(resampler.estimates()[0], resampler(np.arange(draws))[:, 0], 0.95, family)


def coverage(make_interval, truth, trials=600):
    rng = np.random.default_rng(0)
    intervals = [make_interval(rng, trial) for trial in range(trials)]
    return np.mean([each.low <= truth <= each.high for each in intervals])


@pytest.mark.parametrize("clusters", [17, 401])
def test_draws_and_bounds_agree_with_scipy(clusters):
    values = np.random.default_rng(0).lognormal(size=clusters)
    options = {"n_resamples": 50_000, "method": "percentile", "rng": 0}
    theirs = scipy.stats.bootstrap((values,), np.mean, **options)
    bound = scipy.stats.bootstrap(
        (values,), np.mean, confidence_level=0.99, alternative="less", **options
    ).confidence_interval.high
    ours = interval(values, draws=50_000, family=5)
    assert (ours.low, ours.high, ours.upper) == pytest.approx(
        (*theirs.confidence_interval, bound), abs=0.08 * theirs.standard_error
    )
    draws = Resampler(values[None], [clusters], 0)(np.arange(50_000))[:, 0]
    assert scipy.stats.ks_2samp(draws, theirs.bootstrap_distribution).pvalue > 0.001


def test_each_cluster_is_drawn_equally_often_within_its_stratum():
    weights = Resampler(np.eye(12), [3, 9], 0)(np.arange(40_000))
    assert np.allclose(weights[:, :3].sum(axis=1), 0.5)
    assert weights.mean(axis=0) == pytest.approx([1 / 6] * 3 + [1 / 18] * 9, rel=0.02)


def test_draws_do_not_depend_on_the_split_or_on_other_columns():
    columns = np.random.default_rng(0).normal(size=(5, 101))
    resampler = Resampler(columns, [50, 51], 3)
    whole, order = resampler(np.arange(203)), np.random.default_rng(1).permutation(203)
    assert np.array_equal(resampler(order), whole[order])
    assert np.array_equal(in_threads(resampler, 203), whole)
    assert np.array_equal(Resampler(columns[2:3], [50, 51], 3)(np.arange(203))[:, 0], whole[:, 2])
    assert not np.isin(Resampler(columns, [50, 51], 4)(np.arange(203)), whole).any()


def test_coverage_on_clustered_data():
    def rows(rng):
        return 1 + rng.normal(size=(120, 1)) + rng.normal(size=(120, 8))

    assert 0.925 < coverage(lambda rng, i: interval(rows(rng).mean(axis=1), seed=i), 1) < 0.97
    assert coverage(lambda rng, i: interval(rows(rng).ravel(), seed=i), 1, trials=100) < 0.8


def test_coverage_on_stratified_data():
    def stratified(rng, i):
        values = np.r_[rng.normal(-20, 1, 60), rng.normal(4, 3, 200), rng.normal(22, 0.5, 90)]
        return interval(values, [60, 200, 90], seed=i)

    assert 0.925 < coverage(stratified, 2) < 0.97


def test_coverage_on_crossed_data():
    def crossed(rng, i, replicate_spread, resample_replicates=True):
        values = rng.normal(0, replicate_spread, (25, 1)) + rng.normal(size=80)
        values += rng.normal(0, 0.3, values.shape)
        draws = Resampler(values, [80], i)(np.arange(500))
        draws = crossed_draws(draws, i) if resample_replicates else draws.mean(axis=1)
        return Interval.of(values.mean(), draws, 0.95, 1)

    # With state effects alone, separate state indices per replicate would cover about 30%.
    assert 0.92 < coverage(lambda rng, i: crossed(rng, i, 0), 0) < 0.975
    assert 0.91 < coverage(lambda rng, i: crossed(rng, i, 1), 0) < 0.975
    assert coverage(lambda rng, i: crossed(rng, i, 1, False), 0, trials=200) < 0.8


def test_subsets_have_the_exact_size_and_are_uniform():
    sums = subset_sums(2.0 ** np.arange(5), 2, 0, 0, np.arange(20_000)).astype(int)
    subsets, counts = np.unique(sums, return_counts=True)
    assert np.bitwise_count(subsets).tolist() == [2] * 10
    assert scipy.stats.chisquare(counts).pvalue > 0.001
    assert subset_sums(2.0 ** np.arange(5), 2, 0, 0, np.array([777]))[0] == sums[777]
