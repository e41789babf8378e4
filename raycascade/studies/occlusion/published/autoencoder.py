"""V: a variational autoencoder of single frames."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import count, pairwise
from typing import Self

import numpy as np
import torch
from torch import Tensor, nn

from raycascade.arrays import Arrays, FloatArray, Images, IntArray
from raycascade.devices.batches import run_in_fixed_batches
from raycascade.devices.hardware import Precision
from raycascade.records import derive_seed
from raycascade.studies.occlusion.controllers.contract import states_of
from raycascade.studies.occlusion.recipes import AutoencoderRecipe
from raycascade.training.loop import seeded
from raycascade.training.network import Stored
from raycascade.training.resumable import computing_in, epochs_done, latest_weights, next_epoch
from raycascade.worlds.occlusion.geometry import FRAME_SIZE, STATE_SIZE, Band
from raycascade.worlds.occlusion.render import render

BATCH = 32
"""Rows in each call of a trained network, so that no result depends on their number."""

_CHANNELS = (3, 16, 32, 64, 128)
_CORE = (4, 4, 128)
_CHUNK = 2048


class Autoencoder(Stored):
    def __init__(self, latents: int) -> None:
        super().__init__()
        down = [nn.Conv2d(a, b, 4, 2, 1) for a, b in pairwise(_CHANNELS)]
        up = [nn.ConvTranspose2d(a, b, 4, 2, 1) for a, b in pairwise(_CHANNELS[::-1])]
        self.down = nn.Sequential(*(part for conv in down for part in (conv, nn.ReLU(True))))
        self.up = nn.Sequential(*(part for conv in up for part in (nn.ReLU(), conv)))
        self.posterior = nn.Linear(int(np.prod(_CORE)), 2 * latents)
        self.expand = nn.Linear(latents, int(np.prod(_CORE)))
        self.to(memory_format=torch.channels_last)

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> Self:
        return cls(arrays["expand.weight"].shape[1]).loaded(arrays)

    def encode(self, frames: Tensor) -> Tensor:
        """uint8 (n, 64, 64, 3) -> (n, 2, latents): the posterior's mean and log-variance."""
        maps = self.down(frames.float().div_(255).permute(0, 3, 1, 2))
        return self.posterior(maps.permute(0, 2, 3, 1).flatten(1)).unflatten(1, (2, -1)).float()

    def decode(self, latents: Tensor) -> Tensor:
        """(n, latents) -> (n, 64, 64, 3), from 0 to 1."""
        maps = self.expand(latents).unflatten(1, _CORE).permute(0, 3, 1, 2)
        return self.up(maps).permute(0, 2, 3, 1).float().sigmoid()

    def posteriors(self, frames: Images) -> FloatArray:
        """`encode`, for any leading shape."""
        flat = frames.reshape(-1, *frames.shape[-3:])
        encoded = run_in_fixed_batches(self.encode, "cpu", flat, size=BATCH)
        return encoded.reshape(*frames.shape[:-3], 2, -1)

    def pictures(self, latents: FloatArray) -> Images:
        def decode(batch: Tensor) -> Tensor:
            return self.decode(batch).mul_(255).round_().byte()

        flat = latents.reshape(-1, latents.shape[-1])
        frames = np.asarray(run_in_fixed_batches(decode, "cpu", flat, size=BATCH), np.uint8)
        return frames.reshape(*latents.shape[:-1], *frames.shape[1:])


def sampled(posteriors: Tensor) -> Tensor:
    mean, log_variance = posteriors.unbind(-2)
    return mean + (log_variance / 2).exp() * torch.randn_like(mean)


@dataclass(frozen=True)
class Footage:
    """The frames of some episodes, drawn when they are wanted: that is faster than reading them."""

    states: FloatArray
    bands: list[Band]
    band_of: IntArray

    @classmethod
    def of(cls, splits: Sequence[tuple[Arrays, Band]]) -> Self:
        states = [states_of(episodes).reshape(-1, STATE_SIZE) for episodes, _ in splits]
        band_of = np.repeat(np.arange(len(splits)), [len(each) for each in states])
        return cls(np.concatenate(states), [band for _, band in splits], band_of)

    def __len__(self) -> int:
        return len(self.states)

    def __getitem__(self, rows: IntArray) -> Images:
        frames = np.empty((len(rows), FRAME_SIZE, FRAME_SIZE, 3), np.uint8)
        for index, band in enumerate(self.bands):
            own = self.band_of[rows] == index
            frames[own] = render(self.states[rows[own]], band)
        return frames

    def chunks(self) -> Iterator[Images]:
        for first in range(0, len(self), _CHUNK):
            yield self[np.arange(first, min(first + _CHUNK, len(self)))]


def train_epoch(
    train: Footage,
    held_out: Footage,
    recipe: AutoencoderRecipe,
    seed: int,
    precision: Precision,
    progress: Arrays | None,
    *,
    device: str,
) -> Arrays:
    epoch = epochs_done(progress)
    steps = count(1)

    def loss_on(footage: Footage, rows: IntArray, weight: float) -> Tensor:
        frames = torch.from_numpy(footage[rows]).to(device)
        with computing_in(precision, device):
            posteriors = network.encode(frames)
            decoded = network.decode(sampled(posteriors))
        error = nn.functional.mse_loss(decoded, frames.float().div_(255), reduction="sum")
        mean, log_variance = posteriors.unbind(1)
        nats = (mean.square() + log_variance.exp() - 1 - log_variance).mean(0) / 2
        return error / len(rows) + weight * nats.clamp(min=recipe.free_nats).sum()

    def ramped(rows: IntArray) -> Tensor:
        done = epoch + next(steps) * recipe.batch_size / len(train)
        return loss_on(train, rows, min(1, done / recipe.ramp_epochs))

    with seeded(derive_seed(seed, epoch)):
        network = Autoencoder(recipe.latents)
        if progress:
            network.loaded(latest_weights(progress))
        else:  # From mid-grey, the first steps would saturate the sigmoid at black.
            colour = next(train.chunks()).mean(axis=(0, 1, 2)) / 255
            network.state_dict()["up.7.bias"][:] = torch.tensor(colour).logit()
        network.to(device)
        return next_epoch(
            network,
            # Not fused: restored moments need not have their parameters' memory layout.
            torch.optim.Adam(network.parameters(), recipe.learning_rate, foreach=False),
            progress,
            (ramped, len(train)),
            (lambda rows: loss_on(held_out, rows, 1), len(held_out)),
            epochs=recipe.epochs,
            batch_size=recipe.batch_size,
            clip=None,
        )


def encode_split(weights: Arrays, episodes: Arrays, band: Band) -> Arrays:
    """`posteriors`: (episodes, steps + 1, 2, latents)."""
    network = Autoencoder.from_arrays(weights)
    parts = [network.posteriors(frames) for frames in Footage.of([(episodes, band)]).chunks()]
    posteriors = np.concatenate(parts)
    return {"posteriors": posteriors.reshape(len(episodes["start"]), -1, *posteriors.shape[1:])}
