"""The paper's predictors: a network for the view's change, and a linear read-out of it."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn

from raycascade.arrays import Arrays, FloatArray
from raycascade.devices.batches import run_in_fixed_batches
from raycascade.studies.cascade.predictors.compiled import Predictor
from raycascade.studies.cascade.predictors.network import Network
from raycascade.studies.cascade.predictors.transformer import TokenTransformer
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


def load_network(weights: Arrays, device: str) -> Network:
    kind = TokenTransformer if "heads" in weights else ResidualNetwork
    return kind.from_arrays(weights).to(device).eval()


class TorchPredictor(Predictor):
    def __init__(self, weights: Arrays, calibrator: Arrays, device: str) -> None:
        self.device = device
        self._network = load_network(weights, device)
        self.reads = self._network.reads
        self._weight = torch.tensor(calibrator["weight"], device=device)
        self._bias = torch.tensor(calibrator["bias"], device=device)

    def forward(self, views: Tensor, actions: Tensor) -> Tensor:
        inputs = self._network.calibrator_inputs(views, actions)
        return nn.functional.linear(inputs, self._weight, self._bias)

    def predict(self, views: FloatArray, actions: FloatArray) -> FloatArray:
        return run_in_fixed_batches(self.forward, self.device, views, actions)

    def forward_call(self, views: FloatArray, actions: FloatArray) -> Callable[[], object]:
        inputs = [torch.tensor(array, device=self.device) for array in (views, actions)]
        return lambda: self.forward(*inputs).cpu()  # The copy waits for the device.
