"""Running a torch module so that a row's result does not depend on its neighbours.

Every device takes the same steps. On a CPU, torch's streams and events do nothing.
"""

from collections.abc import Callable
from functools import cache
from threading import Lock, local
from typing import Any

import torch
from numpy.typing import NDArray
from torch import Tensor

from raycascade.arrays import FloatArray
from raycascade.devices.hardware import use_exact_arithmetic
from raycascade.devices.tiles import TiledFrames

GPU_BATCH = 64

Rows = NDArray[Any] | TiledFrames


def use_one_thread() -> None:
    """Sums split over threads round differently. Cores are filled with separate jobs instead."""
    if torch.get_num_threads() != 1:
        torch.set_num_threads(1)


@torch.inference_mode()
def run_in_fixed_batches(
    forward: Callable[..., Tensor], device: str, *inputs: Rows, size: int = 0
) -> FloatArray:
    """Kernels are chosen by shape and round differently, so every batch has the same size."""
    use_one_thread()
    use_exact_arithmetic(device)
    size = size or (1 if device == "cpu" else GPU_BATCH)
    count = len(inputs[0])
    buffers = [_double_buffer(place, rows, size, device) for place, rows in enumerate(inputs)]
    results = None
    for start in range(0, count, size):
        batch = slice(start, start + size)
        sent = [buffer.send(rows[batch]) for buffer, rows in zip(buffers, inputs, strict=True)]
        output = forward(*sent)
        if results is None:
            results = output.new_empty(count, *output.shape[1:])
        results[batch] = output[: count - start]
    assert results is not None
    return _to_host(results)


class _DoubleBuffer:
    """One batch is filled while the last is copied, and the device works on those before."""

    def __init__(self, shape: tuple[int, ...], dtype: torch.dtype, device: str) -> None:
        self._device = device
        is_gpu = device == "cuda"
        self._halves = [
            (torch.empty(shape, dtype=dtype, pin_memory=is_gpu), _event(device)) for _ in range(2)
        ]

    def send(self, rows: Rows) -> Tensor:
        """Padded with zeros to a whole batch."""
        self._halves.reverse()
        host, copied = self._halves[0]
        copied.synchronize()  # Its earlier batch may still be on its way.
        staged = host.numpy()
        if isinstance(rows, TiledFrames):
            rows.copy_to(staged[: len(rows)])
        else:
            staged[: len(rows)] = rows
        staged[len(rows) :] = 0

        runtime = _runtime(self._device)
        computing, copying = runtime.current_stream(), _copy_stream(self._device)
        with runtime.stream(copying):
            arrived = host.to(self._device, non_blocking=True)
        copied.record(copying)
        computing.wait_event(copied)
        if arrived.is_cuda:
            arrived.record_stream(computing)  # Or its memory would be reused once it is copied.
        return arrived


_of_this_thread = local()


def _double_buffer(place: int, rows: Rows, size: int, device: str) -> _DoubleBuffer:
    """For a function's input at `place`. Pinning memory is slow, so a thread keeps its buffers."""
    layout = (size, *rows.shape[1:]), getattr(torch, rows.dtype.name), device
    kept = vars(_of_this_thread).setdefault("buffers", {})
    key = place, layout
    if key not in kept:
        kept[key] = _DoubleBuffer(*layout)
    return kept[key]


def _runtime(device: str) -> Any:
    return torch.cuda if device == "cuda" else torch.cpu


def _event(device: str) -> Any:
    # Any other wait for a GPU would keep a core spinning.
    return torch.cuda.Event(blocking=True) if device == "cuda" else torch.cpu.Event()


@cache
def _copy_stream(device: str) -> Any:
    return _runtime(device).Stream()


def _to_host(results: Tensor) -> FloatArray:
    device = results.device.type
    host = results.to("cpu", non_blocking=True)
    arrived = _event(device)
    arrived.record(_runtime(device).current_stream())
    arrived.synchronize()
    return host.numpy()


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
