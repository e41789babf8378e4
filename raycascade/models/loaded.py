"""A user's model in this process: built, put in eval mode, called, and held to its contract."""

import inspect
import random
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, nullcontext
from functools import partial
from time import perf_counter
from typing import Any

import numpy as np

from raycascade.arrays import Arrays, FloatArray, concatenate
from raycascade.errors import RaycascadeError
from raycascade.models.contract import ModelSpec, Needs
from raycascade.models.observations import Observations, Reading, When
from raycascade.models.query import Moment, Query
from raycascade.records import derive_seed, digest
from raycascade.sims.contract import Tasks
from raycascade.sims.world import World
from raycascade.usercode import inspection
from raycascade.usercode.reference import Reference, blamed

CONSEQUENCES, COSTS, TRUE_FUTURES = "consequences", "costs", "true_futures"
ROLLOUTS_PER_BATCH, LARGEST_BATCH = 512, 64
TIMING_S, FEWEST_TIMED = 2.0, 3
_COMPILER = "torch._dynamo"


def seed_globals(seed: int) -> None:
    random.seed(seed)
    np.random.seed(seed % 2**32)  # noqa: NPY002
    if torch := sys.modules.get("torch"):
        torch.manual_seed(seed)


def seeded_call(function: Callable[[], Any], seed: int) -> Any:
    """Whatever it draws is the same in every actor, even if it is the first to import torch."""
    had_torch = "torch" in sys.modules
    seed_globals(seed)
    result = function()
    return result if had_torch or "torch" not in sys.modules else seeded_call(function, seed)


def build(reference: Reference, device: str) -> Any:
    """Call a class or factory, with the `device` if it takes one. Anything else is the model."""
    made = reference.load()
    is_model = not inspect.isclass(made) and any(hasattr(made, m) for m in ("predict", "score"))
    if is_model or not callable(made):
        if reference.arguments:
            raise RaycascadeError(f"{reference.target} is an object, and takes no arguments.")
        return made
    with reference.at_home(), blamed(f"Creating {reference.target}"):
        wanted = {"device": device} if "device" in inspect.signature(made).parameters else {}
        return seeded_call(partial(made, **wanted | reference.arguments), 0)


class LoadedModel:
    def __init__(self, spec: ModelSpec, tasks: Tasks, device: str) -> None:
        self.name, self._spec = f"The model '{spec.label}'", spec
        self._tasks, self._device = tasks, device
        self._modules_before = set(sys.modules)
        model = self._model = build(spec.reference, device)
        self.kind = COSTS if hasattr(model, "score") else CONSEQUENCES
        if not hasattr(model, "score") and not hasattr(model, "predict"):
            raise RaycascadeError(
                f"{self.name} has neither predict(query) nor score(query, tasks)."
            )
        with blamed(self.name), spec.reference.at_home():
            self.weights_sha256 = inspection.weights_sha256(model, spec.reference.files)
            self.settings_sha256 = inspection.settings_sha256(model)
            self._modules = inspection.torch_modules(model)
            for module in self._modules:
                module.eval()
                if device != "cpu":
                    module.to(device)
            self.stochastic = bool(getattr(model, "stochastic", False))
            self.tolerance = float(getattr(model, "tolerance", 0.01))
            self.largest_batch = 1 if self.stochastic else max(0, getattr(model, "batch_size", 0))
        self.has_true_futures = callable(getattr(model, "score_true_futures", None))
        self.reads: set[str] = set()
        self._readings: set[Reading] = set()

    @property
    def code_sha256(self) -> str:
        """Covers what it has imported so far."""
        imported = set(sys.modules) - self._modules_before
        reference = self._spec.reference
        named = (
            inspection.compiled_sha256(self._model) if reference.token else reference.present_sha256
        )
        return inspection.code_sha256([self._model, *self._modules], named, imported)

    def warm_up(self, observations: Observations) -> None:
        """A first call. It shows networks that the model does not hold, or builds only now."""
        met: dict[int, Any] = {}

        def meet(module: Any, _: object) -> None:
            if not sys.modules["torch"].compiler.is_compiling():
                network = getattr(module, "_orig_mod", module)  # Inside torch.compile's wrapper.
                met[id(network)] = network
                module.eval()

        def call() -> None:
            with ExitStack() as stack:
                if torch := sys.modules.get("torch"):
                    hooks = torch.nn.modules.module
                    stack.enter_context(hooks.register_module_forward_pre_hook(meet))
                    if _COMPILER in sys.modules:  # Compiled code calls no hook.
                        stack.enter_context(torch.compiler.set_stance("force_eager"))
                self.outputs(observations)

        had_compiler = _COMPILER in sys.modules
        seeded_call(call, 0)
        if _COMPILER in sys.modules and not had_compiler:
            seeded_call(call, 0)
        known = set(map(id, self._modules))
        if late := [module for key, module in met.items() if key not in known]:
            self._modules += late
            tensors = [module.state_dict() for module in late]
            self.weights_sha256 = digest(self.weights_sha256, inspection.weights_sha256(tensors))

    def batch_size(self, world: World) -> int:
        """Never the number of candidates or tasks, at which a mix-up of axes raises no error."""
        size = self.largest_batch or min(LARGEST_BATCH, ROLLOUTS_PER_BATCH // world.candidate_count)
        return self.unambiguous(max(1, size), world)

    def unambiguous(self, size: int, world: World) -> int:
        while size > 1 and size in (world.candidate_count, len(self._tasks)):
            size -= 1
        return size

    def outputs(
        self, observations: Observations, size: int | None = None, *, futures: bool = False
    ) -> Arrays:
        """What the model says, under the name of its `kind`; with `futures`, also of the truth."""
        with blamed(self.name):
            getattr(self._model, "needs", Needs()).require(observations.world, observations.rows)
        kinds = [self.kind, *([TRUE_FUTURES] if futures and self.has_true_futures else [])]
        return concatenate(
            {kind: self._naming_the_seed(kind, batch) for kind in kinds}
            for batch in self._batches(observations, size or self.batch_size(observations.world))
        )

    def milliseconds(self, observations: Observations) -> FloatArray:
        """Calls on one state and one task. What the simulator has to render is ready before."""
        times: list[float] = []
        for row, state in enumerate(self._batches(observations, 1)):
            state.prepare(self._readings)
            task = self._tasks.at(state.rows).only(row % len(self._tasks))
            with blamed(f"{self.name}, on seed {state.rows['seed'][0]} and one task,"):
                times.append(self._call(self.kind, state, task)[1])
            if len(times) >= FEWEST_TIMED and sum(times) > TIMING_S:
                break
        return 1000 * np.array(times)

    def _batches(self, observations: Observations, size: int) -> Iterator[Observations]:
        start = 0
        while start < len(observations):
            stop = start + self.unambiguous(
                min(size, len(observations) - start), observations.world
            )
            yield (
                observations
                if stop - start == len(observations)
                else observations.part(slice(start, stop))
            )
            start = stop

    def _naming_the_seed(self, kind: str, observations: Observations) -> FloatArray:
        seeds = observations.rows["seed"]
        where = f"seed {seeds[0]}" if len(seeds) == 1 else f"the seeds {seeds[0]} to {seeds[-1]}"
        try:
            with blamed(f"{self.name}, on {where},"):
                values, _ = self._call(kind, observations, self._tasks.at(observations.rows))
                self._require_shape(kind, observations, values)
        except RaycascadeError:
            for state in self._batches(observations, 1) if len(observations) > 1 else ():
                self._naming_the_seed(kind, state)
            raise
        if not (finite := np.isfinite(values).all(axis=(1, 2))).all():
            raise RaycascadeError(f"{self.name} gave NaN or infinity on seed {seeds[~finite][0]}.")
        return values

    def _call(
        self, kind: str, observations: Observations, tasks: Tasks
    ) -> tuple[FloatArray, float]:
        """The result as an array, and the seconds that it took."""
        query = Query(observations, self._device, set() if kind == TRUE_FUTURES else self.reads)
        if self.stochastic:
            seed_globals(derive_seed(query.seeds.tolist()))
        torch = sys.modules.get("torch")
        with self._spec.reference.at_home(), torch.no_grad() if torch else nullcontext():
            started = perf_counter()
            if kind == CONSEQUENCES:
                result = self._model.predict(query)
            elif kind == COSTS:
                result = self._model.score(query, tasks)
            else:
                futures = Moment(
                    observations, When("future", observations.world.candidate_length), set()
                )
                result = self._model.score_true_futures(query, futures, tasks)
            if hasattr(result, "detach"):  # The copy waits for the device.
                result = result.detach().cpu().double().numpy()
            values = np.array(result)
            seconds = perf_counter() - started
        if values.dtype.kind not in "biuf":
            raise RaycascadeError(f"expected an array of numbers, got {type(result).__name__}.")
        self._readings |= {
            reading for reading in observations.seen if reading.when.kind != "future"
        }
        return values.astype(np.float64), seconds

    def _require_shape(self, kind: str, observations: Observations, values: FloatArray) -> None:
        axes, shape = output_shape(kind, observations.world, self._tasks, len(observations))
        if values.shape != shape:
            raise RaycascadeError(f"expected the shape {axes} = {shape}, got {values.shape}.")


def output_shape(kind: str, world: World, tasks: Tasks, states: int) -> tuple[str, tuple[int, ...]]:
    if kind == CONSEQUENCES:
        size = world.traits.consequence_size
        return "(states, candidates, dim)", (states, world.candidate_count, size)
    return "(states, tasks, candidates)", (states, len(tasks), world.candidate_count)
