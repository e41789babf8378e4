"""Networks in torch."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Self

import torch
from torch import nn

from raycascade.arrays import Arrays


class Stored(nn.Module):
    """A module whose weights are kept as plain arrays."""

    def to_arrays(self) -> Arrays:
        return {name: value.cpu().numpy().copy() for name, value in self.state_dict().items()}

    def loaded(self, arrays: Arrays) -> Self:
        self.load_state_dict({name: torch.tensor(value) for name, value in arrays.items()})
        return self


def mlp(widths: Sequence[int], activation: type[nn.Module]) -> nn.Sequential:
    layers = [layer for pair in pairwise(widths) for layer in (nn.Linear(*pair), activation())]
    return nn.Sequential(*layers[:-1])
