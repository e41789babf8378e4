"""The paper's PushT network, which gives the latent's change."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from raycascade.arrays import Arrays
from raycascade.studies.cascade.predictors.network import Network
from raycascade.training.network import mlp


class ResidualNetwork(Network):
    """(latent, action) -> future latent − latent."""

    reads = "latents"

    def __init__(self, latent_size: int, action_size: int, hidden: Sequence[int]) -> None:
        super().__init__()
        self.action_mean: Tensor = nn.Buffer(torch.zeros(action_size))
        self.action_deviation: Tensor = nn.Buffer(torch.ones(action_size))
        self.layers = mlp([latent_size + action_size, *hidden, latent_size], nn.GELU)

    def forward(self, latents: Tensor, actions: Tensor) -> Tensor:
        return self.layers(torch.cat([latents, self._standardised(actions)], -1))

    def calibrator_inputs(self, latents: Tensor, actions: Tensor) -> Tensor:
        repeated = latents[:, None].expand(-1, actions.shape[1], -1)
        return torch.cat([self(repeated, actions), self._standardised(actions)], -1)

    def _standardised(self, actions: Tensor) -> Tensor:
        return (actions - self.action_mean) / self.action_deviation

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> "ResidualNetwork":
        depth = sum(name.endswith(".bias") for name in arrays)
        *hidden, latent_size = (len(arrays[f"layers.{2 * i}.bias"]) for i in range(depth))
        return cls(latent_size, len(arrays["action_mean"]), hidden).loaded(arrays)
