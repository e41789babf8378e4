"""A small model's regret and its interval, as a user would compute them without raycascade.

    python eval_peer.py BANK scipy|numpy

It reads a bank of pusht-contact, and computes no baseline, latency or check.
"""

import sys
from pathlib import Path

import numpy as np

WEIGHTS = np.array([(1, 1, 0.125, 0, 0), (1, 1, 0.125, 1, 1)])


class SmallModel:
    def __init__(self) -> None:
        rng = np.random.default_rng(0)
        self.first, self.second = rng.normal(0, 0.2, (50, 64)), rng.normal(0, 0.01, (64, 5))

    def predict(self, query):
        return self.consequences(query.actions)

    def consequences(self, actions):
        return np.tanh(actions.reshape(*actions.shape[:2], -1) @ self.first) @ self.second


def regrets(folder: Path) -> np.ndarray:
    import pyarrow.parquet as pq

    (shard,) = folder.glob("shards/*.parquet")
    table = pq.ParquetFile(shard).read()

    def column(name, *shape):
        values = table[name].combine_chunks()
        while hasattr(values, "values"):
            values = values.flatten()
        return np.from_dlpack(values).reshape(len(table), *shape)

    def change(states):
        return (states - column("state", 1, 5))[..., [2, 3, 4, 0, 1]] / (512, 512, np.pi, 512, 512)

    def losses(consequences):
        error = consequences - change(column("goal", 1, 5))
        error[..., 2] = (error[..., 2] + 1) % 2 - 1
        return np.sqrt(error**2 @ (WEIGHTS / WEIGHTS.sum(axis=1, keepdims=True)).T)

    true = losses(change(column("outcomes", -1, 5)))
    picks = losses(SmallModel().consequences(column("actions", 16, -1))).argmin(axis=1)
    return (np.take_along_axis(true, picks[:, None], 1)[:, 0] - true.min(axis=1)).mean(axis=1)


if __name__ == "__main__":
    values = regrets(Path(sys.argv[1]))
    if sys.argv[2] == "scipy":
        from scipy.stats import bootstrap

        interval = bootstrap([values], np.mean, method="percentile").confidence_interval
    else:
        means = np.random.default_rng(0).choice(values, (10_000, len(values))).mean(axis=1)
        interval = np.quantile(means, [0.025, 0.975])
    print(values.mean(), *interval)
