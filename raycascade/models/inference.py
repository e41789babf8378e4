"""Running a torch module so that a row's result does not depend on its neighbours."""

from collections.abc import Callable
from typing import Any

import torch
from numpy.typing import NDArray

from raycascade.arrays import FloatArray
from raycascade.models.hardware import use_exact_arithmetic

GPU_BATCH = 64


def use_one_thread() -> None:
    """Sums split over threads round differently. Cores are filled with separate jobs instead."""
    if torch.get_num_threads() != 1:
        torch.set_num_threads(1)


@torch.inference_mode()
def run_in_fixed_batches(
    forward: Callable[..., torch.Tensor], device: str, *inputs: NDArray[Any], size: int = 0
) -> FloatArray:
    """Kernels are chosen by shape and round differently, so every batch has the same size."""
    use_one_thread()
    use_exact_arithmetic(device)
    size = size or (1 if device == "cpu" else GPU_BATCH)
    count = len(inputs[0])
    results = []
    for start in range(0, count, size):
        batch = [torch.tensor(array[start : start + size], device=device) for array in inputs]
        if missing := size - len(batch[0]):
            batch = [torch.cat([part, part.new_zeros(missing, *part.shape[1:])]) for part in batch]
        results.append(forward(*batch))
    return torch.cat(results)[:count].cpu().numpy()
