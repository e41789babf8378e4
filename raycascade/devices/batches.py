"""Running a torch module so that a row's result does not depend on its neighbours."""

from collections.abc import Callable
from functools import cache
from threading import Lock
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from raycascade.arrays import FloatArray
from raycascade.devices.hardware import use_exact_arithmetic

GPU_BATCH = 64


def use_one_thread() -> None:
    """Sums split over threads round differently. Cores are filled with separate jobs instead."""
    if torch.get_num_threads() != 1:
        torch.set_num_threads(1)


@torch.inference_mode()
def run_in_fixed_batches(
    forward: Callable[..., Tensor], device: str, *inputs: NDArray[Any], size: int = 0
) -> FloatArray:
    """Kernels are chosen by shape and round differently, so every batch has the same size."""
    use_one_thread()
    use_exact_arithmetic(device)
    size = size or (1 if device == "cpu" else GPU_BATCH)
    count = len(inputs[0])
    results = []
    for start in range(0, count, size):
        batch = [_to_device(array[start : start + size], size, device) for array in inputs]
        results.append(forward(*batch))
    return _to_host(torch.cat(results)[:count])


def _to_device(rows: NDArray[Any], size: int, device: str) -> Tensor:
    """Padded with zeros to `size` rows. A GPU receives them while it works on earlier ones."""
    is_gpu = device == "cuda"
    dtype = getattr(torch, rows.dtype.name)
    padded = torch.empty(size, *rows.shape[1:], dtype=dtype, pin_memory=is_gpu)
    np.copyto(padded.numpy()[: len(rows)], rows)
    padded[len(rows) :] = 0
    if not is_gpu:
        return padded.to(device)
    computing, copying = torch.cuda.current_stream(), _copy_stream()
    with torch.cuda.stream(copying):
        arrived = padded.to(device, non_blocking=True)
    computing.wait_stream(copying)
    arrived.record_stream(computing)
    return arrived


@cache
def _copy_stream() -> torch.cuda.Stream:
    return torch.cuda.Stream()


def _to_host(results: Tensor) -> FloatArray:
    if not results.is_cuda:
        return results.cpu().numpy()
    pinned = results.to("cpu", non_blocking=True)
    arrived = torch.cuda.Event(blocking=True)  # Any other wait would keep a core spinning.
    arrived.record(torch.cuda.current_stream(results.device))
    arrived.synchronize()
    return pinned.numpy().copy()


class CudaGraph:
    """A function of one GPU tensor as a CUDA graph: one launch in place of hundreds.

    Without it, threads that pack results keep the launching one from Python's lock.
    """

    @torch.inference_mode()
    def __init__(self, forward: Callable[[Tensor], Tensor], example: Tensor) -> None:
        self._input, self._graph, self._turn = example, torch.cuda.CUDAGraph(), Lock()
        forward(example)  # Libraries set themselves up in a first call, which cannot be recorded.
        with torch.cuda.graph(self._graph):
            self._output = forward(example)

    def __call__(self, batch: Tensor) -> Tensor:
        with self._turn:
            self._input.copy_(batch)
            self._graph.replay()
            return self._output.clone()
