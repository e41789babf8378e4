"""What this process's machine is good at, and how its GPU is to compute."""

from functools import cache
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
            f"Ray found a GPU, but torch cannot use it ({problem}). Install a torch that suits "
            "the GPU and its driver, or give --gpus 0 to work on CPUs."
        )


def use_exact_arithmetic(device: str) -> None:
    """On a GPU, float32 keeps all its bits, and cuDNN gives the same ones each time.

    By default convolutions and LSTMs round to TF32, and cuDNN may sum in any order.
    """
    if device == "cpu":
        return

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
    """NVIDIA's driver answers at once, where importing torch would take seconds."""
    import pynvml

    try:
        pynvml.nvmlInit()
    except pynvml.NVMLError:
        return True  # The other GPUs that torch calls "cuda" are AMD's, which have it.
    gpus = map(pynvml.nvmlDeviceGetHandleByIndex, range(pynvml.nvmlDeviceGetCount()))
    capabilities = [pynvml.nvmlDeviceGetCudaComputeCapability(gpu)[0] for gpu in gpus]
    return all(major >= _FIRST_BFLOAT16_CAPABILITY for major in capabilities)


def hardware_name(device: str) -> str:
    """What torch chooses its kernels by, and so what decides their last bits."""
    import torch

    if device == "cuda":
        return torch.cuda.get_device_name()
    return torch.backends.cpu.get_cpu_capability()
