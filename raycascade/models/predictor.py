"""The paper's predictor: a network for the latent's change, and a linear read-out of it."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn

from raycascade.arrays import Arrays, FloatArray
from raycascade.models.inference import run_in_fixed_batches


def mlp(widths: Sequence[int], activation: type[nn.Module]) -> nn.Sequential:
    layers = [layer for pair in pairwise(widths) for layer in (nn.Linear(*pair), activation())]
    return nn.Sequential(*layers[:-1])


class ResidualNetwork(nn.Module):
    """(latent, action) -> future latent − latent."""

    def __init__(self, latent_size: int, action_size: int, hidden: Sequence[int]) -> None:
        super().__init__()
        self.action_mean: Tensor = nn.Buffer(torch.zeros(action_size))
        self.action_deviation: Tensor = nn.Buffer(torch.ones(action_size))
        self.layers = mlp([latent_size + action_size, *hidden, latent_size], nn.GELU)

    def forward(self, latents: Tensor, actions: Tensor) -> Tensor:
        return self.layers(torch.cat([latents, self._standardised(actions)], -1))

    def calibrator_inputs(self, latents: Tensor, actions: Tensor) -> Tensor:
        return torch.cat([self(latents, actions), self._standardised(actions)], -1)

    def _standardised(self, actions: Tensor) -> Tensor:
        return (actions - self.action_mean) / self.action_deviation

    def to_arrays(self) -> Arrays:
        return {name: value.cpu().numpy().copy() for name, value in self.state_dict().items()}

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> "ResidualNetwork":
        depth = sum(name.endswith(".bias") for name in arrays)
        *hidden, latent_size = (len(arrays[f"layers.{2 * i}.bias"]) for i in range(depth))
        network = cls(latent_size, len(arrays["action_mean"]), hidden)
        network.load_state_dict({name: torch.tensor(value) for name, value in arrays.items()})
        return network


class Predictor:
    """Predicts each candidate's consequence. It is never shown a state or an outcome."""

    def __init__(self, weights: Arrays, calibrator: Arrays, device: str) -> None:
        self.device = device
        self._network = ResidualNetwork.from_arrays(weights).to(device).eval()
        self._weight = torch.tensor(calibrator["weight"], device=device)
        self._bias = torch.tensor(calibrator["bias"], device=device)

    def forward(self, latents: Tensor, actions: Tensor) -> Tensor:
        repeated = latents[:, None].expand(-1, actions.shape[1], -1)
        inputs = self._network.calibrator_inputs(repeated, actions)
        return nn.functional.linear(inputs, self._weight, self._bias)

    def predict(self, latents: FloatArray, actions: FloatArray) -> FloatArray:
        """(states, latent) and (states, candidates, inputs) -> (states, candidates, dim)."""
        return run_in_fixed_batches(self.forward, self.device, latents, actions)
