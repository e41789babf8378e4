"""What the networks behind a calibrated read-out provide."""

from typing import ClassVar

from torch import Tensor

from raycascade.training.network import Stored


class Network(Stored):
    reads: ClassVar[str]
    """The column that it takes as the current view."""

    def calibrator_inputs(self, views: Tensor, actions: Tensor) -> Tensor:
        """(states, ...), (states, candidates, n) -> what a linear map turns into consequences."""
        raise NotImplementedError
