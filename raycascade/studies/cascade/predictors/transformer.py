"""The PyBullet predictor: an action-conditioned Transformer that gives each token's change."""

import torch
from torch import Tensor, nn

from raycascade.arrays import Arrays
from raycascade.studies.cascade.predictors.network import Network


class _Block(nn.Module):
    """Normalisation comes first, and dropout falls on the two residual branches."""

    def __init__(self, width: int, heads: int, dropout: float) -> None:
        super().__init__()
        self._heads = heads
        self.drop = nn.Dropout(dropout)
        self.norm1, self.norm2 = nn.LayerNorm(width), nn.LayerNorm(width)
        self.qkv = nn.Linear(width, 3 * width)
        self.mix = nn.Linear(width, width)
        self.expand = nn.Linear(width, 4 * width)
        self.contract = nn.Linear(4 * width, width)

    def forward(self, x: Tensor) -> Tensor:
        qkv = self.qkv(self.norm1(x)).unflatten(-1, (3, self._heads, -1))
        query, key, value = qkv.permute(2, 0, 3, 1, 4)
        # Plain products: the backward pass of fused attention is not repeatable on a GPU.
        weights = (query @ key.transpose(-1, -2) * query.shape[-1] ** -0.5).softmax(-1)
        attended = (weights @ value).transpose(1, 2).flatten(2)
        x = x + self.drop(self.mix(attended))
        hidden = nn.functional.gelu(self.expand(self.norm2(x)))
        return x + self.drop(self.contract(hidden))


class TokenTransformer(Network):
    """(tokens, actions) -> each candidate's future tokens − tokens, in units of `change_scale`."""

    reads = "features"

    def __init__(
        self,
        token_shape: tuple[int, ...],
        action_size: int,
        width: int,
        heads: int,
        layers: int,
        dropout: float = 0,
    ) -> None:
        super().__init__()
        tokens, channels = token_shape
        self.heads: Tensor = nn.Buffer(torch.tensor([heads]))
        self.centre: Tensor = nn.Buffer(torch.zeros(token_shape))
        self.scale: Tensor = nn.Buffer(torch.ones(1))
        self.change_scale: Tensor = nn.Buffer(torch.ones(1))
        self.embed = nn.Linear(channels, width)
        self.embed_action = nn.Linear(action_size, width)
        self.position = nn.Parameter(0.02 * torch.randn(tokens, width))
        self.blocks = nn.Sequential(*(_Block(width, heads, dropout) for _ in range(layers)))
        self.norm = nn.LayerNorm(width)
        self.head = nn.Linear(width, channels)

    def forward(self, features: Tensor, actions: Tensor) -> Tensor:
        """(states, *token_shape), (states, candidates, n) -> (states, candidates, *token_shape)."""
        seen = self.embed((features - self.centre) / self.scale) + self.position
        x = seen[:, None] + self.embed_action(actions)[:, :, None]
        changes = self.head(self.norm(self.blocks(x.flatten(0, 1))))
        return changes.unflatten(0, x.shape[:2])

    def calibrator_inputs(self, features: Tensor, actions: Tensor) -> Tensor:
        """The predicted future itself: a change alone does not say where anything is."""
        future = (features - self.centre)[:, None] + self.change_scale * self(features, actions)
        return torch.cat([future.flatten(2) / self.scale, actions], -1)

    @classmethod
    def from_arrays(cls, arrays: Arrays, dropout: float = 0) -> "TokenTransformer":
        width, action_size = arrays["embed_action.weight"].shape
        layers = sum(name.endswith(".qkv.bias") for name in arrays)
        heads = int(arrays["heads"][0])
        network = cls(arrays["centre"].shape, action_size, width, heads, layers, dropout)
        return network.loaded(arrays)
