"""The paper's predictors: a network for the view's change, and a linear read-out of it."""

from collections.abc import Callable
from typing import ClassVar

import torch
from torch import Tensor, nn

from raycascade.arrays import Arrays, FloatArray
from raycascade.devices.batches import run_in_fixed_batches
from raycascade.studies.cascade.predictors.predictor import Predictor, Views
from raycascade.training.network import Stored


class Network(Stored):
    reads: ClassVar[str]
    """The column that it takes as the current view."""

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> "Network":
        raise NotImplementedError

    def calibrator_inputs(self, views: Tensor, actions: Tensor) -> Tensor:
        """(states, ...), (states, candidates, n) -> what a linear map turns into consequences."""
        raise NotImplementedError


class TorchPredictor(Predictor):
    def __init__(self, views: Views, network: Network, calibrator: Arrays, device: str) -> None:
        super().__init__(views, network.reads)
        self.device = device
        self._network = network.to(device).eval()
        self._weight = torch.tensor(calibrator["weight"], device=device)
        self._bias = torch.tensor(calibrator["bias"], device=device)

    def forward(self, view: FloatArray, actions: FloatArray) -> FloatArray:
        return run_in_fixed_batches(self._on_tensors, self.device, view, actions)

    def forward_call(self, view: FloatArray, actions: FloatArray) -> Callable[[], object]:
        inputs = [torch.tensor(array, device=self.device) for array in (view, actions)]
        return lambda: self._on_tensors(*inputs).cpu()  # The copy waits for the device.

    def _on_tensors(self, view: Tensor, actions: Tensor) -> Tensor:
        inputs = self._network.calibrator_inputs(view, actions)
        return nn.functional.linear(inputs, self._weight, self._bias)
