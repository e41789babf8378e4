"""What this process's machine is good at, and how its GPU is to compute."""

from functools import cache
from pathlib import Path
from typing import Literal

from raycascade.errors import RaycascadeError

Precision = Literal["float32", "bfloat16"]

_FIRST_BFLOAT16_CAPABILITY = 8


def cuda_problem() -> str | None:
    """Why torch cannot compute on this process's GPU, if it cannot."""
    import torch

    try:
        # is_available() gives no reason, and accepts a GPU that torch has no kernels for.
        torch.ones(1, device="cuda").add(1).item()
    except (AssertionError, RuntimeError) as error:  # A CPU build of torch asserts.
        reason = str(error).strip().partition("\n")[0].rstrip(".")
        return f"torch {torch.__version__} says: {reason}"
    return None


def prepare_device(device: str) -> None:
    """A worker's first step. It checks its own GPU, which saves a process that only checks."""
    if device == "cuda":
        _require_usable_gpu()
    use_exact_arithmetic(device)


@cache
def _require_usable_gpu() -> None:
    if problem := cuda_problem():
        raise RaycascadeError(
            f"There is a GPU, but torch cannot use it ({problem}). Install a torch that suits "
            "the GPU and its driver, or give --gpus 0 to work on CPUs."
        )


def use_exact_arithmetic(device: str) -> None:
    """A CPU's is exact unless it is told otherwise, so its workers need not import torch."""
    if device != "cpu":
        set_exact_arithmetic()


def set_exact_arithmetic() -> None:
    """float32 keeps all its bits, and cuDNN gives the same ones each time.

    By default a GPU's convolutions and LSTMs round to TF32, and cuDNN may sum in any order.
    """
    import torch

    torch.set_float32_matmul_precision("highest")
    torch.backends.cudnn.allow_tf32 = False
    # From torch 2.9, cuDNN then inherits this setting.
    torch.backends.fp32_precision = "ieee"  # type: ignore[attr-defined]
    torch.backends.cudnn.deterministic = True
    torch.backends.cudnn.benchmark = False


def best_precision(device: str) -> Precision:
    """bfloat16 where the hardware has it. Emulated, it is slower than float32."""
    is_native = _gpus_have_bfloat16() if device == "cuda" else _cpu_has_bfloat16()
    return "bfloat16" if is_native else "float32"


def _cpu_has_bfloat16() -> bool:
    from llvmlite.binding import get_host_cpu_features

    return get_host_cpu_features().get("avx512bf16", False)


def _gpus_have_bfloat16() -> bool:
    # Without NVIDIA's, those that torch calls "cuda" are AMD's, which have it.
    return all(major >= _FIRST_BFLOAT16_CAPABILITY for major in _nvidia_generations())


def has_gpus() -> bool:
    """NVIDIA's or AMD's, on this machine."""
    return bool(_nvidia_generations()) or Path("/dev/kfd").exists()


def _nvidia_generations() -> list[int]:
    """Of each GPU here. The driver answers at once, where importing torch would take seconds."""
    import pynvml

    try:
        pynvml.nvmlInit()
    except pynvml.NVMLError:
        return []
    gpus = map(pynvml.nvmlDeviceGetHandleByIndex, range(pynvml.nvmlDeviceGetCount()))
    return [pynvml.nvmlDeviceGetCudaComputeCapability(gpu)[0] for gpu in gpus]


def hardware_name(device: str) -> str:
    """What torch chooses its kernels by, and so what decides their last bits."""
    import torch

    if device == "cuda":
        return torch.cuda.get_device_name()
    return torch.backends.cpu.get_cpu_capability()
