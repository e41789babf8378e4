from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from types import SimpleNamespace

import numpy as np
import torch

from raycascade.devices import batches
from raycascade.devices.tiles import TiledFrames


def test_accelerator_batches_are_padded_to_one_size():
    sizes = []

    def double(batch):
        sizes.append(len(batch))
        return 2 * batch

    rows = np.arange(140.0).reshape(70, 2)
    # Any device name but "cpu" takes the accelerator's path.
    assert np.array_equal(batches.run_in_fixed_batches(double, "cpu:0", rows), 2 * rows)
    assert sizes == [64, 64]


def test_threads_and_later_batches_overwrite_no_result():
    frames = np.random.default_rng(0).integers(256, size=(8, 300, 4, 4, 3), dtype=np.uint8)

    def unchanged(own):
        return batches.run_in_fixed_batches(lambda batch: batch, "cpu:0", TiledFrames.of(own, 300))

    with ThreadPoolExecutor(4) as threads:
        assert np.array_equal(list(threads.map(unchanged, frames)), frames)


class LateDevice:
    """Its copies happen only once they are waited for, and read the buffer as it is by then."""

    def __init__(self):
        self.copies, self.needed, self.is_copying = [], 0, False

    def copy(self, host):
        assert self.is_copying
        arrived = torch.full_like(host, torch.nan)
        self.copies.append([host, arrived])
        return arrived

    def finish_copies(self, count):
        for copy in filter(None, self.copies[:count]):
            copy[1].copy_(copy[0])
            copy.clear()

    @contextmanager
    def stream(self, _):
        self.is_copying = True
        yield
        self.is_copying = False

    def current_stream(self):
        return SimpleNamespace(wait_event=lambda event: setattr(self, "needed", event.count))

    def event(self):
        event = SimpleNamespace(count=0)
        event.record = lambda _: setattr(event, "count", len(self.copies))
        event.synchronize = lambda: self.finish_copies(event.count)
        return event


def test_a_buffer_is_refilled_only_after_its_copy_and_work_waits_for_its_batch(monkeypatch):
    device = LateDevice()
    monkeypatch.setattr(batches, "_runtime", lambda _: device)
    monkeypatch.setattr(batches, "_event", lambda _: device.event())
    monkeypatch.setattr(batches, "_copy_stream", lambda _: None)
    monkeypatch.setattr(torch.Tensor, "to", lambda host, *_, **__: device.copy(host))
    buffer = batches._DoubleBuffer((2,), torch.float64, "late")
    arrived = []
    for number in range(5):
        arrived.append(buffer.send(np.array([number + 1.0])))
        assert device.needed == number + 1
    assert [batch.isnan().all() for batch in arrived] == [False] * 3 + [True] * 2
    device.finish_copies(5)
    assert torch.stack(arrived).tolist() == [[number, 0] for number in (1, 2, 3, 4, 5)]
