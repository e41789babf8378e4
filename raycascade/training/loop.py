"""Training a network. Each result is a pure function of its inputs on one kind of hardware."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import torch
from torch import Tensor, nn

from raycascade.arrays import FloatArray
from raycascade.devices.batches import use_one_thread
from raycascade.errors import RaycascadeError
from raycascade.training.recipes import Recipe


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Seed torch, and afterwards put its CPU generator back as it was."""
    use_one_thread()
    # Weight decay drives unused weights into denormals, on which some CPUs are very slow.
    torch.set_flush_denormal(True)
    try:
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(seed)
            yield
    finally:
        torch.set_flush_denormal(False)


def require_finite(loss: float, epoch: int) -> None:
    if not math.isfinite(loss):
        raise RaycascadeError(f"Training diverged in epoch {epoch + 1}: lower learning_rate.")


def as_tensor(array: FloatArray, device: str) -> Tensor:
    return torch.tensor(array, dtype=torch.float32, device=device)


def adamw(network: nn.Module, learning_rate: float, weight_decay: float) -> torch.optim.AdamW:
    return torch.optim.AdamW(
        network.parameters(), learning_rate, weight_decay=weight_decay, fused=True
    )


def epochs(
    network: nn.Module,
    optimiser: torch.optim.Optimizer,
    data: list[Tensor],
    recipe: Recipe,
    clip: float | None = None,
    loss: Callable[[Tensor, Tensor], Tensor] = nn.functional.mse_loss,
    after_step: Callable[[], None] = lambda: None,
) -> Iterator[int]:
    """Fit network(*data[:-1]) to data[-1], yielding after each epoch."""
    for epoch in range(recipe.epochs):
        for batch in torch.randperm(len(data[0])).to(data[0].device).split(recipe.batch_size):
            *inputs, target = (part.index_select(0, batch) for part in data)
            error = loss(network(*inputs), target)
            optimiser.zero_grad()
            error.backward()
            if clip:
                nn.utils.clip_grad_norm_(network.parameters(), clip)
            optimiser.step()
            after_step()
        require_finite(error.item(), epoch)
        yield epoch
