"""M: a mixture-density model of the next latent, with heads for contact and reward."""

import math
from collections.abc import Sequence
from typing import Self

import numpy as np
import torch
from torch import Tensor, nn

from raycascade.arrays import Arrays, IntArray, concatenate
from raycascade.devices.hardware import Precision
from raycascade.records import derive_seed
from raycascade.studies.occlusion.controllers.contract import states_of
from raycascade.studies.occlusion.published.autoencoder import sampled
from raycascade.studies.occlusion.recipes import MemoryRecipe, Variant
from raycascade.training.loop import seeded
from raycascade.training.network import Stored
from raycascade.training.resumable import computing_in, epochs_done, latest_weights, next_epoch
from raycascade.worlds.occlusion.geometry import ACTIONS, CONTACT, PADDLE, X, Y

Recurrent = tuple[Tensor, Tensor]
"""M's output and its cells, each (1, episodes, units)."""

_LOG_DEVIATIONS = (-7.0, 2.0)


class Memory(Stored):
    def __init__(self, latents: int, units: int, components: int, *, recurrent: bool) -> None:
        super().__init__()
        self.components, self.units = components, units
        inputs = latents + ACTIONS
        self.core: nn.Module
        if recurrent:
            self.core = nn.LSTM(inputs, units, batch_first=True)
        else:
            self.core = nn.Sequential(
                nn.Linear(inputs, units), nn.Tanh(), nn.Linear(units, units), nn.Tanh()
            )
        self.mixture = nn.Linear(units, components * (1 + 2 * latents))
        self.events = nn.Linear(units, 2)
        """The contact's logit, and the reward."""
        self.position = nn.Linear(units, 2)
        """Trained only in the variant `poshead`."""
        self.register_buffer("centre", torch.zeros(latents))
        self.register_buffer("scale", torch.ones(latents))

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> Self:
        latents = len(arrays["centre"])
        outputs, units = arrays["mixture.weight"].shape
        components = outputs // (1 + 2 * latents)
        recurrent = "core.weight_hh_l0" in arrays
        return cls(latents, units, components, recurrent=recurrent).loaded(arrays)

    def forward(
        self, latents: Tensor, actions: Tensor, state: Recurrent | None = None
    ) -> tuple[Tensor, Recurrent]:
        """(episodes, steps, latents) and (episodes, steps) -> each step's output and the state."""
        inputs = torch.cat([latents, nn.functional.one_hot(actions, ACTIONS)], dim=-1)
        if isinstance(self.core, nn.LSTM):
            return self.core(inputs, state)
        outputs = self.core(inputs)
        return outputs, (outputs[None, :, -1],) * 2

    def standardised(self, latents: Tensor) -> Tensor:
        return (latents - self.get_buffer("centre")) / self.get_buffer("scale")

    def _mixture(self, outputs: Tensor) -> tuple[Tensor, Tensor]:
        """Logits (..., components), and means and log-deviations (..., components, 2, latents)."""
        values = self.mixture(outputs)
        normals = values[..., self.components :].unflatten(-1, (self.components, 2, -1))
        return values[..., : self.components], normals

    def surprise(self, outputs: Tensor, changes: Tensor) -> Tensor:
        """The mean negative log-likelihood of the latent's changes."""
        logits, normals = self._mixture(outputs)
        means, logs = normals[..., 0, :], normals[..., 1, :].clamp(*_LOG_DEVIATIONS)
        errors = (changes[..., None, :] - means) * (-logs).exp()
        densities = -(errors.square() / 2 + logs + math.log(2 * math.pi) / 2).sum(-1)
        return -(logits.log_softmax(-1) + densities).logsumexp(-1).mean()

    def change(self, outputs: Tensor, temperature: float, gumbel: Tensor, normal: Tensor) -> Tensor:
        """A draw for each of (episodes, units). At zero it is the top component's mean."""
        logits, normals = self._mixture(outputs)
        picks = (logits + temperature * gumbel).argmax(-1)
        means, logs = normals[torch.arange(len(picks)), picks].unbind(1)
        return means + temperature * logs.clamp(*_LOG_DEVIATIONS).exp() * normal


def sequences(splits: Sequence[tuple[Arrays, Arrays]]) -> Arrays:
    """From each split's episodes and posteriors. Labels are those after each step."""
    rows = concatenate(episodes | encoded for episodes, encoded in splits)
    after = states_of(rows)[:, 1:].astype(np.float32)
    return {
        "posteriors": rows["posteriors"],
        "actions": rows["actions"].astype(np.int64),
        "contact": after[..., CONTACT],
        "reward": 1 - abs(after[..., X] - after[..., PADDLE]),
        "position": after[..., [X, Y]],
    }


def train_epoch(
    train: Arrays,
    held_out: Arrays,
    recipe: MemoryRecipe,
    variant: Variant,
    seed: int,
    precision: Precision,
    progress: Arrays | None,
    *,
    device: str,
) -> Arrays:
    """The best likelihood on `held_out` picks the checkpoint."""
    firsts = np.arange(0, train["actions"].shape[1] - recipe.window + 1, recipe.stride)
    contacts = max(float(train["contact"].sum()), 1)
    balance = torch.tensor(train["contact"].size / contacts - 1, device=device)

    def run(data: Arrays, windows: IntArray) -> tuple[dict[str, Tensor], Tensor, Tensor]:
        episode = windows[:, None] // len(firsts)
        first = firsts[windows % len(firsts), None]
        batch = {}
        for name, values in data.items():
            # There is one more frame than there are actions.
            length = recipe.window + 1 if name == "posteriors" else recipe.window
            steps = first + np.arange(length)
            batch[name] = torch.from_numpy(values[episode, steps]).to(device)
        latents = sampled(batch["posteriors"])
        with computing_in(precision, device):
            outputs = network(latents[:, :-1], batch["actions"])[0].float()
        return batch, outputs, network.surprise(outputs, latents.diff(dim=1))

    def train_loss(windows: IntArray) -> Tensor:
        batch, outputs, loss = run(train, windows)
        contact, reward = network.events(outputs).unbind(-1)
        loss = loss + nn.functional.mse_loss(reward, batch["reward"])
        if variant == "poshead":
            loss = loss + nn.functional.mse_loss(network.position(outputs), batch["position"])
        return loss + nn.functional.binary_cross_entropy_with_logits(
            contact, batch["contact"], pos_weight=balance
        )

    def held_loss(windows: IntArray) -> Tensor:
        torch.manual_seed(int(windows[0]))  # Every epoch is judged on the same samples.
        return run(held_out, windows)[2]

    with seeded(derive_seed(seed, epochs_done(progress))):
        if progress:
            network = Memory.from_arrays(latest_weights(progress))
        else:
            latents = sampled(torch.tensor(train["posteriors"])).flatten(0, 1)
            recurrent = variant != "ff"
            network = Memory(latents.shape[1], recipe.units, recipe.components, recurrent=recurrent)
            network.centre, network.scale = latents.mean(0), latents.std(0)
        network.to(device)
        return next_epoch(
            network,
            torch.optim.Adam(network.parameters(), recipe.learning_rate, fused=True),
            progress,
            (train_loss, len(train["actions"]) * len(firsts)),
            (held_loss, len(held_out["actions"]) * len(firsts)),
            epochs=recipe.epochs,
            batch_size=recipe.batch_size,
            clip=recipe.gradient_clip,
        )
