"""Ways to choose without a world model. Each gives a loss per (state, task, candidate)."""

from functools import partial

import numpy as np

from raycascade.arrays import Arrays, FloatArray, IntArray, concatenate, take
from raycascade.banks.bank import Bank
from raycascade.banks.shards import PHYSICAL_COLUMNS
from raycascade.evaluation.episodes import Episodes
from raycascade.evaluation.kept import kept
from raycascade.records import arrays_digest
from raycascade.sims.contract import Tasks
from raycascade.sims.world import World
from raycascade.stats.regret import regret
from raycascade.stats.standardising import standardisation

FOLDS = 5
KEPT_BYTES = 50_000_000
FEATURES, TRAINING_ROLLOUTS, FEWEST_STATES = 256, 30_000, 100
PENALTIES = 10.0 ** np.arange(-1, 6)


def in_context(action_inputs: FloatArray) -> FloatArray:
    """Each candidate, and how it differs from the mean of its state's."""
    return np.dstack([action_inputs, action_inputs - action_inputs.mean(axis=1, keepdims=True)])


def outcome_losses(world: World, tasks: Tasks, rows: Arrays) -> FloatArray:
    return tasks.at(rows).losses(world.consequences(rows["state"], rows["outcomes"]))


def _without_images(world: World, rows: Arrays) -> Arrays:
    if not world.traits.has_image_states:
        return rows
    return {"seed": rows["seed"], "actions": rows["actions"], "state": rows["state"][:, :0]}


class Baselines:
    def __init__(self, bank: Bank, tasks: Tasks, episodes: Episodes) -> None:
        world = bank.manifest.world
        wanted = max(FEWEST_STATES, TRAINING_ROLLOUTS // world.candidate_count)
        training_seeds = episodes.representative_seeds(wanted)
        self.best_constant = np.zeros((len(tasks), world.candidate_count))
        """The bank's own totals: for each task, the candidate that was best in hindsight."""
        sample = []
        for rows in bank.shards(PHYSICAL_COLUMNS):
            losses = outcome_losses(world, tasks, rows)
            self.best_constant += losses.sum(axis=0)
            if rows["seed"][0] <= training_seeds[-1]:
                columns = _without_images(world, rows) | {"losses": losses}
                sample.append(take(columns, np.isin(rows["seed"], training_seeds)))
        self.actions_only = ActionsOnly(bank, tasks, concatenate(sample), episodes)


class ActionsOnly:
    """A regression on a state's candidates, and nothing else.

    One fit gives losses, and another consequences, which can be compared with a goal. Each task
    takes the one that decides better. A fit to every pixel would take gigabytes, so images get only
    the first.
    """

    def __init__(self, bank: Bank, tasks: Tasks, rows: Arrays, episodes: Episodes) -> None:
        world = bank.manifest.world
        self._world, self._tasks = world, tasks
        losses = rows["losses"]
        targets: Arrays = {"losses": (losses - losses.mean(axis=2, keepdims=True)).swapaxes(1, 2)}
        if not world.traits.has_image_states:
            targets["consequences"] = world.consequences(rows["state"], rows["outcomes"])
        fit = partial(_Regression, world, rows, list(targets.values()), episodes)
        self._regression = kept(bank, "regression", fit, version=arrays_digest(targets))
        direct, indirect = (regret(each, losses).mean(axis=0) for each in self._both(rows))
        self._direct = direct <= indirect

    def __call__(self, rows: Arrays) -> FloatArray:
        return np.where(self._direct[:, None], *self._both(rows))

    def _both(self, rows: Arrays) -> tuple[FloatArray, FloatArray]:
        losses, consequences = np.dsplit(self._regression.predict(rows), [len(self._tasks)])
        if self._world.traits.has_image_states:
            return losses.swapaxes(1, 2), losses.swapaxes(1, 2)
        return losses.swapaxes(1, 2), self._tasks.at(rows).losses(consequences)


class _Regression:
    """Ridge regression on random ReLU features, for one bank.

    Each state is predicted by a fit that left its fold out, and so its whole episode.
    """

    def __init__(
        self, world: World, rows: Arrays, targets: list[FloatArray], episodes: Episodes
    ) -> None:
        self._world, self._episodes = world, episodes
        inputs = self._inputs(rows)
        size = inputs.shape[-1]
        self._centre, self._scale = standardisation(inputs.reshape(-1, size))
        self._weight, self._bias = _random_layer(size)
        self._fits = _cross_fits(self._features(rows), targets, self._folds(rows))
        self._predictions: dict[bytes, FloatArray] = {}

    def predict(self, rows: Arrays) -> FloatArray:
        seeds = rows["seed"].tobytes()
        if seeds in self._predictions:
            return self._predictions[seeds]
        features, folds = self._features(rows), self._folds(rows)
        predicted = np.empty((*features.shape[:2], self._fits.shape[-1]))
        for fold, fit in enumerate(self._fits):
            predicted[folds == fold] = np.tensordot(features[folds == fold], fit, 1)
        if sum(each.nbytes for each in self._predictions.values()) < KEPT_BYTES:
            self._predictions[seeds] = predicted
        return predicted

    def _folds(self, rows: Arrays) -> IntArray:
        return self._episodes.folds(rows["seed"], FOLDS)

    def _inputs(self, rows: Arrays) -> FloatArray:
        return in_context(self._world.action_inputs(rows["state"], rows["actions"]))

    def _features(self, rows: Arrays) -> FloatArray:
        inputs = self._inputs(rows)
        standardised = (inputs.astype(np.float32) - self._centre) / self._scale
        features = np.tensordot(standardised, self._weight, 1)
        features += self._bias
        np.maximum(0, features[..., :FEATURES], out=features[..., :FEATURES])
        return features


def _random_layer(size: int) -> tuple[FloatArray, FloatArray]:
    """The weight and bias of the ReLU features, then of linear ones, then of a constant."""
    rng = np.random.default_rng(0)

    def projection() -> FloatArray:
        return rng.normal(0, size**-0.5, (size, FEATURES))

    linear = np.eye(size) if size <= FEATURES else projection()
    weight = np.hstack([projection(), linear, np.zeros((size, 1))], dtype=np.float32)
    # A large constant escapes the penalty, as an intercept should.
    bias = np.r_[rng.normal(size=FEATURES), np.zeros(linear.shape[1]), 100]
    return weight, bias.astype(np.float32)


def _cross_fits(features: FloatArray, targets: list[FloatArray], folds: IntArray) -> FloatArray:
    """(folds, features, outputs), each without its fold. Each target gets its own penalty."""

    def rows_of(array: FloatArray, fold: int) -> FloatArray:
        return array[folds == fold].reshape(-1, array.shape[-1]).astype(np.float64)

    inputs = [rows_of(features, fold) for fold in range(FOLDS)]
    grams = np.array([x.T @ x for x in inputs])
    values, vectors = np.linalg.eigh(grams.sum(axis=0) - grams)

    def best_fit(target: FloatArray) -> FloatArray:
        moments = np.array([x.T @ rows_of(target, fold) for fold, x in enumerate(inputs)])
        rotated = vectors.swapaxes(1, 2) @ (moments.sum(axis=0) - moments)
        fits = [vectors @ (rotated / (values[..., None] + penalty)) for penalty in PENALTIES]
        # The held-out squared error, but for a constant.
        return min(fits, key=lambda fit: (fit * (grams @ fit - 2 * moments)).sum())

    return np.dstack([best_fit(target) for target in targets]).astype(np.float32)
