"""Training one epoch at a time, so that it can stop and resume after any of them.

Progress holds `steps`, the number of epochs done, and all else that the next one depends on.
"""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn

from raycascade.arrays import Arrays, IntArray, prefixed, without_prefix
from raycascade.devices.hardware import Precision
from raycascade.training.loop import require_finite
from raycascade.training.network import Stored

Loss = Callable[[IntArray], Tensor]
"""The mean loss over some rows."""


def epochs_done(progress: Arrays | None) -> int:
    return int(progress["steps"][0]) if progress else 0


def latest_weights(progress: Arrays) -> Arrays:
    return without_prefix("weights.", progress)


def computing_in(precision: Precision, device: str) -> torch.autocast:
    return torch.autocast(device, torch.bfloat16, enabled=precision == "bfloat16")


def _optimiser_state(network: Stored, optimiser: torch.optim.Optimizer) -> Arrays:
    state: Arrays = {}
    for name, parameter in network.named_parameters():
        moments = {key: value.cpu().numpy() for key, value in optimiser.state[parameter].items()}
        state |= prefixed(f"adam.{name}/", moments)
    return state


def _restore_optimiser(network: Stored, optimiser: torch.optim.Optimizer, progress: Arrays) -> None:
    for name, parameter in network.named_parameters():
        moments = without_prefix(f"adam.{name}/", progress)
        optimiser.state[parameter] = {
            key: torch.tensor(value, device=parameter.device) for key, value in moments.items()
        }


def next_epoch(
    network: Stored,
    optimiser: torch.optim.Optimizer,
    progress: Arrays | None,
    train: tuple[Loss, int],
    held_out: tuple[Loss, int],
    *,
    epochs: int,
    batch_size: int,
    clip: float | None,
) -> Arrays:
    """The progress after one more. After the last: the weights of the best on the held-out rows.

    Each loss comes with its number of rows. `network` has the latest weights.
    """
    epoch = epochs_done(progress)
    train_loss, train_rows = train
    held_loss, held_rows = held_out

    def batches(rows: IntArray) -> list[IntArray]:
        return np.split(rows, range(batch_size, len(rows), batch_size))

    if progress:
        _restore_optimiser(network, optimiser, progress)
    for rows in batches(torch.randperm(train_rows).numpy()):
        optimiser.zero_grad()
        train_loss(rows).backward()
        if clip:
            nn.utils.clip_grad_norm_(network.parameters(), clip)
        optimiser.step()
    network.eval()
    with torch.no_grad():
        error = sum(held_loss(rows).item() * len(rows) for rows in batches(np.arange(held_rows)))
    require_finite(error, epoch)

    best = weights = network.to_arrays()
    if progress and progress["best_error"][0] <= error:
        best = without_prefix("best.", progress)
        error = progress["best_error"][0]
    if epoch + 1 == epochs:
        return best
    return {
        "steps": np.array([epoch + 1]),
        "best_error": np.array([error], np.float64),
        **_optimiser_state(network, optimiser),
        **prefixed("weights.", weights),
        **prefixed("best.", best),
    }
