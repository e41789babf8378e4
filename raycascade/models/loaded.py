"""A user's model in this process: built, put in eval mode, called, and held to its contract."""

import sys
import warnings
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, nullcontext
from functools import partial
from threading import get_ident
from time import perf_counter
from types import SimpleNamespace
from typing import Any

import numpy as np

from raycascade.arrays import Arrays, FloatArray, concatenate
from raycascade.errors import RaycascadeError
from raycascade.models.answers import (
    CONSEQUENCES,
    COSTS,
    TRUE_FUTURES,
    as_numbers,
    require_finite,
    require_needs,
    require_shape,
)
from raycascade.models.building import build, seed_globals, seeded_call
from raycascade.models.caller_state import CallerState
from raycascade.models.contract import Model
from raycascade.models.observations import Observations, Reading, When
from raycascade.models.query import Moment, Query, SharedWork, observations_of, shared_work
from raycascade.models.spec import ModelSpec
from raycascade.records import derive_seed, digest
from raycascade.sims.contract import Tasks
from raycascade.sims.global_generators import call_seeded
from raycascade.usercode import inspection
from raycascade.usercode.reference import user_errors

ROLLOUTS_PER_BATCH, LARGEST_BATCH = 512, 64
TIMING_S, FEWEST_TIMED = 2.0, 3
_COMPILER = "torch._dynamo"


class LoadedModel:
    def __init__(self, spec: ModelSpec, device: str, caller: CallerState | None = None) -> None:
        """In its `caller`'s process a model stays where it is, and that becomes its `device`."""
        self.name, self._spec = f"The model '{spec.label}'", spec
        self._caller = caller
        self.is_eager = False
        """Whether it runs without what torch.compile has made of it."""
        self._modules_before = set(sys.modules)
        model = self._model = build(spec.reference, device)
        self._note_caller_s_torch()
        self.kind = COSTS if hasattr(model, "score") else CONSEQUENCES
        if not hasattr(model, "score") and not hasattr(model, "predict"):
            raise RaycascadeError(
                f"{self.name} has neither predict(query) nor score(query, tasks)."
            )
        with user_errors(self.name), spec.reference.in_base_folder():
            held = inspection.parts(model, in_session=spec.reference.is_object)
            self.weights_sha256 = inspection.weights_sha256(held, spec.reference.files)
            self.settings_sha256 = inspection.settings_sha256(held)
            self._modules = inspection.torch_modules(held)
            self.device = (caller and inspection.gpu_of(held)) or device
            for module in self._modules:
                self._put_in_eval_mode(module)
                if device != "cpu" and not caller:
                    module.to(device)
            self.stochastic = bool(getattr(model, "stochastic", False))
            self.tolerance = float(getattr(model, "tolerance", 0.01))
            self.largest_batch = 1 if self.stochastic else max(0, getattr(model, "batch_size", 0))
        self.has_true_futures = callable(getattr(model, "score_true_futures", None))
        self.reads: set[str] = set()
        self.readings: dict[Reading, int] = {}
        """What it has asked the simulator for, with the bytes that this takes for a state."""

    @property
    def code_sha256(self) -> str:
        """Covers what it has imported so far."""
        imported = set(sys.modules) - self._modules_before
        reference = self._spec.reference
        named = reference.present_sha256
        if reference.token:
            named = inspection.compiled_sha256(inspection.parts(self._model, in_session=True))
        return inspection.code_sha256([self._model, *self._modules], named, imported)

    def warm_up(self, observations: Observations, tasks: Tasks) -> None:
        """A first call. It shows networks that the model does not hold, or builds only now."""
        met: dict[int, Any] = {}
        thread = get_ident()

        def meet(module: Any, _: object) -> None:
            # The hook is the whole process's, and another thread may be training.
            if not sys.modules["torch"].compiler.is_compiling() and get_ident() == thread:
                network = getattr(module, "_orig_mod", module)  # Inside torch.compile's wrapper.
                met[id(network)] = network
                self._put_in_eval_mode(module)

        def call() -> None:
            with ExitStack() as stack:
                if torch := sys.modules.get("torch"):
                    stack.enter_context(warnings.catch_warnings())
                    warnings.filterwarnings("ignore", ".* when there are global hooks")
                    hooks = torch.nn.modules.module
                    stack.enter_context(hooks.register_module_forward_pre_hook(meet))
                    stack.enter_context(_without_compiler())  # Compiled code calls no hook.
                self.outputs(observations, tasks)

        had_compiler = _COMPILER in sys.modules
        seeded_call(call, 0)
        if _COMPILER in sys.modules and not had_compiler:
            seeded_call(call, 0)
        known = set(map(id, self._modules))
        if late := [module for key, module in met.items() if key not in known]:
            self._modules += late
            tensors = inspection.parts([module.state_dict() for module in late])
            self.weights_sha256 = digest(self.weights_sha256, inspection.weights_sha256(tensors))

    def batch_size(self, observations: Observations, tasks: Tasks) -> int:
        candidates = observations.rows["actions"].shape[1]
        size = self.largest_batch or min(LARGEST_BATCH, ROLLOUTS_PER_BATCH // candidates)
        return _unambiguous(max(1, size), observations, tasks)

    def outputs(
        self,
        observations: Observations,
        tasks: Tasks,
        size: int | None = None,
        *,
        futures: bool = False,
        shared: SharedWork | None = None,
    ) -> Arrays:
        """What the model says, under the name of its `kind`; with `futures`, also of the truth.

        Each batch's part of the `shared` work is kept there, for later queries about these starts.
        """
        with user_errors(self.name):
            require_needs(self._model, observations)
        kinds = [self.kind, TRUE_FUTURES] if futures and self.has_true_futures else [self.kind]
        parts = []
        for rows in _batches(observations, tasks, size or self.batch_size(observations, tasks)):
            is_whole = rows == slice(0, len(observations))
            batch = observations if is_whole else observations.part(rows)
            own = {} if shared is None else shared.setdefault((self, rows.start, rows.stop), {})
            parts.append({kind: self._checked_call(kind, batch, tasks, own) for kind in kinds})
        return concatenate(parts)

    def milliseconds(
        self, observations: Observations, tasks: Tasks, seconds: float = TIMING_S
    ) -> FloatArray:
        """Calls on one state and one task. What the simulator has to render is ready before."""
        times: list[float] = []
        deadline = perf_counter() + seconds
        for row in range(len(observations)):
            state = observations.part(slice(row, row + 1))
            for reading in self.readings:
                if reading.when.kind != "future":
                    state.view(reading)
            task = tasks.at(state.rows).only(row % len(tasks))
            with user_errors(f"{self.name}, on seed {state.rows['seed'][0]} and one task,"):
                times.append(self._call(self.kind, state, task, {})[1])
            if len(times) >= FEWEST_TIMED and perf_counter() > deadline:
                break
        return 1000 * np.array(times)

    def as_model(self, tasks: Tasks) -> Model:
        """For code in this process that asks any model. Its answers are checked NumPy arrays."""

        def answer(query: Query, tasks: Tasks = tasks) -> FloatArray:
            self._spec.reference.activate()
            call = partial(self.outputs, observations_of(query), tasks, shared=shared_work(query))
            # Such a model's calls seed the global generators, which are the caller's.
            return (call_seeded(call) if self.stochastic else call())[self.kind]

        return SimpleNamespace(**{"score" if self.kind == COSTS else "predict": answer})

    def _note_caller_s_torch(self) -> None:
        if self._caller:
            self._caller.note_torch()

    def _put_in_eval_mode(self, module: Any) -> None:
        if self._caller:
            self._caller.note_modes([module])
        module.eval()

    def _checked_call(
        self, kind: str, observations: Observations, tasks: Tasks, shared: SharedWork
    ) -> FloatArray:
        """An error names the seed at fault."""
        seeds = observations.rows["seed"]
        where = f"seed {seeds[0]}" if len(seeds) == 1 else f"the seeds {seeds[0]} to {seeds[-1]}"
        try:
            with user_errors(f"{self.name}, on {where},"):
                values, _ = self._call(kind, observations, tasks.at(observations.rows), shared)
                require_shape(kind, observations, tasks, values)
        except RaycascadeError:
            if len(observations) > 1:
                for row in range(len(observations)):
                    self._checked_call(kind, observations.part(slice(row, row + 1)), tasks, {})
            raise
        require_finite(self.name, observations, values)
        return values

    def _call(
        self, kind: str, observations: Observations, tasks: Tasks, shared: SharedWork
    ) -> tuple[FloatArray, float]:
        """The result as an array, and the seconds that it took."""
        reads = set() if kind == TRUE_FUTURES else self.reads
        query = Query(observations, self.device, reads, shared)
        self._note_caller_s_torch()
        if self.stochastic:
            seed_globals(derive_seed(query.seeds.tolist()))
        torch = sys.modules.get("torch")
        with (
            self._spec.reference.in_base_folder(),
            torch.no_grad() if torch else nullcontext(),
            _without_compiler() if self.is_eager else nullcontext(),
        ):
            started = perf_counter()
            if kind == CONSEQUENCES:
                result = self._model.predict(query)
            elif kind == COSTS:
                result = self._model.score(query, tasks)
            else:
                end = When("future", observations.rows["actions"].shape[2])
                futures = Moment(observations, end, set())
                result = self._model.score_true_futures(query, futures, tasks)
            values = as_numbers(result)
            seconds = perf_counter() - started
        self.readings |= {reading: seen[:1].nbytes for reading, seen in observations.seen.items()}
        return values, seconds


def _without_compiler() -> AbstractContextManager[object]:
    if _COMPILER not in sys.modules:
        return nullcontext()
    return sys.modules["torch"].compiler.set_stance("force_eager")


def _unambiguous(size: int, observations: Observations, tasks: Tasks) -> int:
    """Never the number of candidates or tasks, at which a mix-up of axes raises no error."""
    while size > 1 and size in (observations.rows["actions"].shape[1], len(tasks)):
        size -= 1
    return size


def _batches(observations: Observations, tasks: Tasks, size: int) -> Iterator[slice]:
    start = 0
    while start < len(observations):
        stop = start + _unambiguous(min(size, len(observations) - start), observations, tasks)
        yield slice(start, stop)
        start = stop
