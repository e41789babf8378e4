"""The bootstrap beside scipy.stats.bootstrap, and `compare` as a whole command."""

import multiprocessing
import tempfile
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
import scipy.stats

from raycascade.engine.cluster import Cluster
from raycascade.engine.fan_out import fan_out
from raycascade.stats.bootstrap import Interval, Resampler, in_threads
from tools.benchmarks.harness import CORES, command_seconds, peak_bytes, seconds, show


def _scipy_draws(columns: np.ndarray, draws: int, batch: int, seed: int) -> np.ndarray:
    options = {"axis": -1, "method": "percentile", "n_resamples": draws, "batch": batch}
    return scipy.stats.bootstrap((columns,), np.mean, **options, rng=seed).bootstrap_distribution


def scipy_seconds(columns: np.ndarray, draws: int, cores: int = CORES) -> float:
    """scipy at its best: one vectorised call for the family, at its fastest batch size.

    On several cores, running processes share the draws.
    """
    batches = {max(1, values // columns.shape[1]) for values in (10**4, 10**5, 10**6, 10**7)}
    trial = min(draws, 3 * 10**7 // columns.shape[1])
    batch = min(batches, key=lambda size: seconds(partial(_scipy_draws, columns, trial, size, 0)))
    if cores == 1:
        return seconds(partial(_scipy_draws, columns, draws, batch, 0))
    with ProcessPoolExecutor(cores, multiprocessing.get_context("spawn")) as pool:

        def interval(draws: int) -> np.ndarray:
            parts = pool.map(partial(_scipy_draws, columns, draws // cores, batch), range(cores))
            return np.quantile(np.hstack(list(parts)), [0.025, 0.975], axis=-1)

        for _ in range(3):  # Until every process has started and imported.
            interval(trial)
        return seconds(partial(interval, draws))


def _our_seconds(columns: np.ndarray, draws: int, spread) -> float:
    def intervals() -> list[Interval]:
        resampler = Resampler(columns, [columns.shape[1]], 0)
        pairs = zip(resampler.estimates(), spread(resampler, draws).T, strict=True)
        return [Interval.of(estimate, drawn, 0.95, len(columns)) for estimate, drawn in pairs]

    return seconds(intervals)


def _one_thread(resampler: Resampler, draws: int) -> np.ndarray:
    return resampler(np.arange(draws))


def bootstrap() -> None:
    """Seconds for percentile intervals from 20,000 draws."""
    rng, draws = np.random.default_rng(), 20_000
    _our_seconds(rng.normal(size=(1, 10)), 100, in_threads)
    for clusters in (1600, 100_000):
        for family in (1, 5):
            columns = rng.normal(size=(family, clusters))
            alone, peer = (scipy_seconds(columns, draws, cores) for cores in (1, CORES))
            one, ours = (_our_seconds(columns, draws, way) for way in (_one_thread, in_threads))
            show(
                f"{clusters:,} clusters, {family} comparisons",
                f"one core: scipy {alone:.3f}, ours {one:.4f} ({alone / one:.1f}×); "
                f"{CORES} cores: scipy {peer:.3f}, ours {ours:.4f} ({peer / ours:.1f}×)",
            )
    small, large = rng.normal(size=(5, 1600)), rng.normal(size=(5, 100_000))
    with Cluster() as cluster:
        show("starting Ray", f"{seconds(lambda: cluster.device):.2f}")
        for label, columns in {"first job": small, "later job": small, "100,000": large}.items():
            took = _our_seconds(columns, draws, partial(fan_out, cluster))
            show(f"Ray Data, 5 comparisons, {label}", f"{took:.2f}")


def compare() -> None:
    """The whole command on a CSV table of six arms: seconds and peak memory."""
    for clusters in (1600, 100_000):
        cluster, arm = np.divmod(np.arange(6 * clusters), 6)
        value = np.random.default_rng().normal(size=len(arm))
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "results.csv")
            pl.DataFrame({"c": cluster, "a": arm, "v": value}).write_csv(path)
            command = ["compare", path, "--cluster=c", "--arm=a", "--value=v", "--baseline=0"]
            peak, took = peak_bytes(*command), command_seconds(*command)
        show(f"{clusters:,} clusters", f"{took:.2f} s, {peak / 1e9:.2f} GB")
