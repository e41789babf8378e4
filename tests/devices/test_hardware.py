import torch

from raycascade.devices import hardware


def test_a_gpu_without_kernels_is_found_out(monkeypatch):
    def fail(*_, **__):
        raise RuntimeError("CUDA error: no kernel image is available\nCompile with more.")

    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch, "ones", fail)
    assert hardware.cuda_problem().endswith("says: CUDA error: no kernel image is available")
