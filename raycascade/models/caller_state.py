"""Running a model in its user's own process as a worker would, and leaving that as it was."""

import random
import sys
from collections.abc import Iterable, Sequence
from contextlib import ExitStack, suppress
from functools import lru_cache
from typing import Any

import numpy as np
from threadpoolctl import ThreadpoolController

from raycascade.devices.hardware import set_exact_arithmetic
from raycascade.usercode import inspection


class CallerState:
    """Until it is closed, arithmetic is exact and on one thread. Then all is put back."""

    def __init__(self, held: Sequence[Any] = ()) -> None:
        """`held` are the parts of a model. Only the main thread may make one of these."""
        self._undo = ExitStack()
        self._modes: dict[int, tuple[Any, bool]] = {}
        self._has_torch = self._has_cuda = False
        self._undo.callback(random.setstate, random.getstate())
        self._undo.callback(np.random.set_state, np.random.get_state(legacy=False))  # noqa: NPY002
        self._undo.enter_context(_thread_pools(len(sys.modules)).limit(limits=1, user_api="blas"))
        self.note_torch(is_new=False)
        self._note_generators(held)
        self.note_modes(inspection.torch_modules(held))

    def close(self) -> None:
        with self._undo:
            # A module may do more in `train` than set its flag, and sets those of its parts.
            for module, was_training in self._modes.values():
                if module.training != was_training:
                    module.train(was_training)
            for module, was_training in self._modes.values():
                module.training = was_training

    def note_modes(self, modules: Iterable[Any]) -> None:
        """Before these are put in eval mode."""
        for module in modules:
            if id(module) not in self._modes:
                for part in module.modules():
                    if id(part) not in self._modes:
                        self._modes[id(part)] = part, part.training
                        self._note_statistics(part)

    def note_torch(self, *, is_new: bool = True) -> None:
        """The model may be the first to import it, or to start CUDA."""
        torch = sys.modules.get("torch")
        if torch and not self._has_cuda and torch.cuda.default_generators:
            self._has_cuda = True
            self._note_generators(torch.cuda.default_generators)
        if self._has_torch or not torch:
            return
        self._has_torch = True
        if is_new:
            self._undo.callback(torch.default_generator.seed)
        else:
            self._note_generators([torch.default_generator])
        if torch.backends.mps.is_available():
            self._undo.callback(torch.mps.set_rng_state, torch.mps.get_rng_state())
        self._undo.callback(torch.set_num_threads, torch.get_num_threads())
        torch.set_num_threads(1)
        self._undo.enter_context(torch.set_grad_enabled(torch.is_grad_enabled()))
        # A tensor that the model keeps from inference mode could not be trained with.
        self._undo.enter_context(torch.inference_mode(False))
        for device in ("cpu", "cuda"):
            self._undo.callback(
                torch.set_autocast_enabled, device, torch.is_autocast_enabled(device)
            )
            torch.set_autocast_enabled(device, False)
        self._note_arithmetic(torch)
        set_exact_arithmetic()

    def _note_statistics(self, module: Any) -> None:
        """What torch's own layers overwrite when they are called, as after a model's `train()`."""
        changing = []
        if getattr(module, "track_running_stats", False):
            changing = list(module.buffers(recurse=False))
        if isinstance(module, sys.modules["torch"].nn.Embedding) and module.max_norm:
            changing = [module.weight]
        for tensor in changing:
            if not inspection.has_lazy_parameters([tensor]):
                # Through `data`, so that a backward pass that is still to come sees no change.
                self._undo.callback(tensor.data.copy_, tensor.detach().clone())

    def _note_generators(self, held: Iterable[Any]) -> None:
        torch = sys.modules.get("torch")
        for part in held:
            if isinstance(part, np.random.Generator):
                self._note_attribute(part.bit_generator, "state")
            elif isinstance(part, np.random.RandomState):
                self._undo.callback(part.set_state, part.get_state(legacy=False))
            elif isinstance(part, random.Random) and not isinstance(part, random.SystemRandom):
                self._undo.callback(part.setstate, part.getstate())
            elif torch and isinstance(part, torch.Generator):
                self._undo.callback(part.set_state, part.get_state())

    def _note_arithmetic(self, torch: Any) -> None:
        """torch has older and newer switches for TF32. The older also set the newer, so they are
        put back first. They cannot be read once the two disagree, and are then at their defaults.
        """
        backends = torch.backends
        cudnn = backends.cudnn
        matmuls = backends.cuda.matmul, backends.mkldnn.matmul
        for switch in (*matmuls, cudnn.conv, cudnn.rnn, cudnn, backends):
            self._note_attribute(switch, "fp32_precision")
        matmul_precision, allows_tf32 = "highest", True
        with suppress(RuntimeError):
            matmul_precision = torch.get_float32_matmul_precision()
        with suppress(RuntimeError):
            allows_tf32 = cudnn.allow_tf32
        self._undo.callback(torch.set_float32_matmul_precision, matmul_precision)
        self._undo.callback(setattr, cudnn, "allow_tf32", allows_tf32)
        self._note_attribute(cudnn, "deterministic")
        self._note_attribute(cudnn, "benchmark")

    def _note_attribute(self, owner: object, name: str) -> None:
        self._undo.callback(setattr, owner, name, getattr(owner, name))


@lru_cache(maxsize=1)
def _thread_pools(_imported_modules: int) -> ThreadpoolController:
    """Finding them is slow, and only an import brings new ones."""
    return ThreadpoolController()
