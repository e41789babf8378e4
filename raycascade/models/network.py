"""What every network provides."""

from typing import ClassVar, Self

import torch
from torch import Tensor, nn

from raycascade.arrays import Arrays


class Stored(nn.Module):
    """A module whose weights are kept as plain arrays."""

    def to_arrays(self) -> Arrays:
        return {name: value.cpu().numpy().copy() for name, value in self.state_dict().items()}

    def loaded(self, arrays: Arrays) -> Self:
        self.load_state_dict({name: torch.tensor(value) for name, value in arrays.items()})
        return self


class Network(Stored):
    """A predictor's."""

    reads: ClassVar[str]
    """The column that it takes as the current view."""

    def calibrator_inputs(self, views: Tensor, actions: Tensor) -> Tensor:
        """(states, ...), (states, candidates, n) -> what a linear map turns into consequences."""
        raise NotImplementedError
