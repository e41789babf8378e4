"""What this process's machine is good at."""

from raycascade.models.encoder_spec import Precision


def cuda_is_usable() -> bool:
    import torch

    return torch.cuda.is_available()


def best_precision(device: str) -> Precision:
    """bfloat16 where the hardware has it. Emulated, it is slower than float32."""
    if device == "cuda":
        import torch

        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        from llvmlite.binding import get_host_cpu_features

        native = get_host_cpu_features().get("avx512bf16", False)
    return "bfloat16" if native else "float32"
