"""What this process's machine is good at, and how its GPU is to compute."""

from raycascade.models.encoder_spec import Precision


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


def cuda_is_usable() -> bool:
    return cuda_problem() is None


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
    if device == "cuda":
        import torch

        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        from llvmlite.binding import get_host_cpu_features

        native = get_host_cpu_features().get("avx512bf16", False)
    return "bfloat16" if native else "float32"
