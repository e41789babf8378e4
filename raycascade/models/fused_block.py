"""A ViT block rearranged for the CPU: packed weights, with scales, GELU and sums fused in."""

import torch
from timm.models.vision_transformer import Block
from torch import Tensor, nn

_onednn = torch.ops.mkldnn


def fusing_pays(dtype: torch.dtype) -> bool:
    if not torch.backends.mkldnn.is_available():
        return False
    if dtype == torch.float32:  # With AVX2 alone, timm's own block is a fifth faster.
        return torch.backends.cpu.get_cpu_capability() == "AVX512"
    return _onednn._is_mkldnn_bf16_supported()


class _PackedLinear:
    """scale × linear(x), with its weights in oneDNN's own layout."""

    def __init__(self, linear: nn.Linear, scale: Tensor, dtype: torch.dtype, rows: int) -> None:
        weight = (linear.weight * scale[:, None]).to(dtype)
        self._weight = _onednn._reorder_linear_weight(weight, rows)
        self._bias = (linear.bias * scale).to(dtype)

    def __call__(self, x: Tensor, activation: str = "none") -> Tensor:
        return _onednn._linear_pointwise(x, self._weight, self._bias, activation, [], "none")

    def plus(self, x: Tensor, residual: Tensor) -> Tensor:
        return _onednn._linear_pointwise.binary(x, residual, self._weight, self._bias, "add")


class FusedBlock(nn.Module):
    """Computes what timm's float32 `block` does, in `dtype`."""

    def __init__(self, block: Block, dtype: torch.dtype, tokens: int) -> None:
        super().__init__()
        attention, mlp = block.attn, block.mlp
        self.norm1, self.norm2, self._heads = block.norm1, block.norm2, attention.num_heads
        query_scale = torch.ones(attention.qkv.out_features)
        query_scale[: attention.qkv.in_features] = attention.scale
        self._qkv = _PackedLinear(attention.qkv, query_scale, dtype, tokens)
        self._mix = _PackedLinear(attention.proj, block.ls1.gamma, dtype, tokens)
        self._expand = _PackedLinear(mlp.fc1, torch.ones(1), dtype, tokens)
        self._contract = _PackedLinear(mlp.fc2, block.ls2.gamma, dtype, tokens)

    def forward(self, x: Tensor) -> Tensor:
        qkv = self._qkv(self.norm1(x)).unflatten(-1, (3, self._heads, -1))
        query, key, value = qkv.permute(2, 0, 3, 1, 4)
        # Softmax ignores this shift, and smaller logits lose less to bfloat16.
        key = key - key.mean(-2, keepdim=True)
        # At 257 tokens in bfloat16, two plain products take under half the time of torch's
        # fused attention.
        attended = (query @ key.transpose(-1, -2)).softmax(-1) @ value
        x = self._mix.plus(attended.transpose(1, 2).flatten(2), x)
        return self._contract.plus(self._expand(self.norm2(x), "gelu"), x)
