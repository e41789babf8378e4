"""The quick check that a model's scores belong to its inputs, and the worker that runs models."""

from dataclasses import dataclass
from time import perf_counter

import numpy as np

from raycascade.arrays import Arrays, FloatArray, take
from raycascade.errors import RaycascadeError
from raycascade.models.answers import COSTS
from raycascade.models.caller_state import CallerState
from raycascade.models.loaded import TIMING_S, LoadedModel
from raycascade.models.observation_cache import ObservationCache
from raycascade.models.observations import Observations, Observed, Reading
from raycascade.models.spec import ModelSpec
from raycascade.sims.contract import Tasks
from raycascade.sims.world import World

TRIAL_STATES = 7
TIMED_STATES = 200
"""How many of a bank's first states whole calls of a model or a policy are timed on."""
_ROUNDING = 1e-5


def disagreement(first: FloatArray, second: FloatArray, kind: str, tolerance: float) -> int | None:
    """The first state whose outputs differ by more than a share of what tells candidates apart."""
    if first.shape != second.shape:
        return 0
    if np.array_equal(first, second):
        return None
    if kind != COSTS:
        first, second = first.swapaxes(1, 2), second.swapaxes(1, 2)
    # Each task or dimension has a scale of its own, which a few huge penalties must not set.
    rounding = _ROUNDING * (abs(first) + np.quantile(abs(first), 0.25, axis=(0, 2), keepdims=True))
    ranked = np.sort(first, axis=2)
    gaps = np.ma.masked_less_equal(np.diff(ranked, axis=2), 0).swapaxes(0, 1)
    typical_gap = np.ma.median(gaps.reshape(len(gaps), -1), axis=1).filled(0)
    allowed = tolerance * typical_gap[:, None] * first.shape[2] / 3 + rounding
    beyond = (abs(first - second) > allowed).any(axis=(1, 2))
    return int(beyond.argmax()) if beyond.any() else None


@dataclass(frozen=True)
class Profile:
    """What the check found out about a model."""

    kind: str
    device: str
    weights_sha256: str | None
    settings_sha256: str
    code_sha256: str
    inputs: tuple[str, ...]
    stochastic: bool
    tolerance: float
    batch_size: int
    load_s: float
    state_s: float
    """Roughly, with rendering."""
    outputs: FloatArray
    """On the trial's states. They tell apart what the hashes cannot see into."""

    @property
    def hashes(self) -> dict[str, str | None]:
        return {"weights_sha256": self.weights_sha256, "code_sha256": self.code_sha256}

    def agrees_with(self, outputs: FloatArray) -> bool:
        """With outputs for the first of the trial's states."""
        count = min(len(outputs), len(self.outputs))
        return (
            disagreement(self.outputs[:count], outputs[:count], self.kind, self.tolerance) is None
        )


class ModelWorker:
    """What each process that runs a model does. It is given rows without their outcomes."""

    def __init__(
        self,
        spec: ModelSpec,
        tasks: Tasks,
        world: World,
        trial: Arrays,
        device: str,
        caller: CallerState | None = None,
        cache: ObservationCache | None = None,
    ) -> None:
        started = perf_counter()
        self._model, self._tasks = LoadedModel(spec, device, caller), tasks
        # Other batch sizes would have an object compiled anew, and change its training's kernels.
        self._model.is_eager = spec.reference.is_object
        self._cache = cache
        self._trial = self._observations(world, trial)
        first = self._observations(world, take(trial, slice(1)))
        self._model.warm_up(first, tasks)
        self._first = self._model.outputs(first, tasks)[self._model.kind]
        self._load_s = perf_counter() - started

    def examine(self) -> Profile:
        model, observations, tasks = self._model, self._trial, self._tasks
        kind, seeds = model.kind, observations.rows["seed"]
        size = model.batch_size(observations, tasks)
        started = perf_counter()
        expected = model.outputs(observations, tasks, size)[kind]
        state_s = (perf_counter() - started) / len(observations)

        def require(values: FloatArray, tolerance: float, change: str, remedy: str) -> None:
            if (row := disagreement(expected, values, kind, tolerance)) is not None:
                gap = abs(expected[row] - values[row]).max()
                raise RaycascadeError(
                    f"{model.name} is not consistent: on seed {seeds[row]}, its {kind} changed by "
                    f"up to {gap:.3g} {change}. {remedy}"
                )

        rounding = "If that is only rounding, give it a larger `tolerance`."
        require(
            model.outputs(observations, tasks, size)[kind],
            model.tolerance / 100,
            "when it was asked again",
            "It draws from a generator of its own: use query.rng."
            if model.stochastic
            else "It remembers earlier calls, or is random: if by design, set `stochastic = True`.",
        )
        if not model.stochastic:
            cycle = np.random.default_rng(0).permutation(observations.world.candidate_count)
            order = np.roll(cycle, 1)[cycle.argsort()]  # Leaves no candidate in its place.
            permuted = model.outputs(observations.part(slice(None), order), tasks, size)[kind]
            require(
                permuted.take(order.argsort(), axis=2 if kind == COSTS else 1),
                model.tolerance,
                "with the candidates in another order",
                f"Each candidate's result must follow from its own actions. {rounding}",
            )
        if model.largest_batch != 1:
            require(
                model.outputs(observations, tasks, 1 if size > 1 else model.largest_batch or 4)[
                    kind
                ],
                model.tolerance,
                "with another batch size",
                f"One state affects another, as in batch normalisation. {rounding}",
            )
        # It has to manage with one task, too.
        model.milliseconds(observations.part(slice(1)), tasks)
        return Profile(
            kind=kind,
            device=model.device,
            weights_sha256=model.weights_sha256,
            settings_sha256=model.settings_sha256,
            code_sha256=model.code_sha256,
            inputs=tuple(sorted(model.reads)),
            stochastic=model.stochastic,
            tolerance=model.tolerance,
            batch_size=size,
            load_s=self._load_s,
            state_s=state_s,
            outputs=expected,
        )

    def readings(self, futures: bool) -> dict[Reading, int]:
        """What it asks the simulator for, with the bytes that this takes for a state."""
        self._model.outputs(self._trial.part(slice(1)), self._tasks, futures=futures)
        return self._model.readings

    def outputs(
        self, world: World, rows: Arrays, futures: bool, observed: Observed | None = None
    ) -> tuple[Arrays, FloatArray]:
        """With this worker's answer on the first trial state, to show that it is the same model."""
        observations = self._observations(world, rows)
        observations.seen |= observed or {}
        return self._model.outputs(observations, self._tasks, futures=futures), self._first

    def milliseconds(self, world: World, rows: Arrays, seconds: float = TIMING_S) -> FloatArray:
        return self._model.milliseconds(self._observations(world, rows), self._tasks, seconds)

    def _observations(self, world: World, rows: Arrays) -> Observations:
        observations = Observations(world, rows)
        observations.cache = self._cache
        return observations
