"""DINOv2 ViT-S/14 at 224 pixels for `vit_kernel`: its weights rearranged, and a frame's way in."""

import threading
from collections.abc import Iterator

import numpy as np
import safetensors.numpy
from numba import njit
from PIL import Image

from raycascade.arrays import Arrays, FloatArray, Images, without_prefix
from raycascade.models import vit_kernel
from raycascade.models.bfloat16 import COLUMNS, Halves, aligned, as_panel, half
from raycascade.models.vit_kernel import EXPANSION, HEADS, PADDED, WIDTH

SIZE, PATCH, GRID, POOL, DEPTH = 224, 14, 16, 4, 12
_MEAN, _DEVIATION = 255 * np.array([(0.485, 0.456, 0.406), (0.229, 0.224, 0.225)], np.float32)
# Whole numbers of this size are exact in bfloat16.
_OFFSET = _MEAN.round()

Layer = tuple[FloatArray, FloatArray]
"""A weight of shape (outputs, inputs), and a bias."""


def _embedding(state: Arrays) -> Layer:
    """From a patch's pixels less `_OFFSET`, padded to two layers' inputs."""
    weight = state["patch_embed.proj.weight"].transpose(0, 2, 3, 1) / _DEVIATION
    bias = state["patch_embed.proj.bias"] + (weight * (_OFFSET - _MEAN)).sum(axis=(1, 2, 3))
    return np.pad(weight.reshape(WIDTH, -1), [(0, 0), (0, 2 * WIDTH - 3 * PATCH**2)]), bias


def _positions(state: Arrays) -> FloatArray:
    """Shrunk as timm does it, with an antialiased bicubic filter."""
    first, grid = np.split(state["pos_embed"][0], [1])
    side = round(len(grid) ** 0.5)
    planes = (Image.fromarray(plane) for plane in grid.T.reshape(WIDTH, side, side).copy())
    shrunk = np.array([plane.resize((GRID, GRID), Image.Resampling.BICUBIC) for plane in planes])
    return np.vstack([first + state["cls_token"][0], shrunk.reshape(WIDTH, -1).T, 0 * first])


def _block(block: Arrays) -> Iterator[Layer]:
    """In the order of `vit_kernel.forward`."""

    def after(norm: str, name: str) -> Layer:
        weight, bias = block[f"{name}.weight"], block[f"{name}.bias"]
        return weight * block[f"{norm}.weight"], bias + (weight * block[f"{norm}.bias"]).sum(axis=1)

    def scaled(name: str, scale: str) -> Layer:
        return block[f"{name}.weight"] * block[scale][:, None], block[f"{name}.bias"] * block[scale]

    weight, bias = (
        part.reshape(3, HEADS, COLUMNS, *part.shape[1:]) for part in after("norm1", "attn.qkv")
    )
    for part in weight, bias:
        part[0] *= np.log2(np.e) / np.sqrt(COLUMNS)
    bias[1] = 0  # Softmax ignores a shift of all keys, and smaller ones lose less to rounding.
    yield weight.swapaxes(0, 1).reshape(-1, WIDTH), bias.swapaxes(0, 1).ravel()
    yield scaled("attn.proj", "ls1.gamma")
    (expand, expand_bias), (contract, bias) = (
        after("norm2", "mlp.fc1"),
        scaled("mlp.fc2", "ls2.gamma"),
    )
    for index in range(EXPANSION):
        own = slice(index * WIDTH, (index + 1) * WIDTH)
        yield expand[own], expand_bias[own]
        yield contract[:, own], bias * (index == 0)


class CompiledDinov2:
    def __init__(self, weights: bytes) -> None:
        state = safetensors.numpy.load(weights)
        weight, bias = _embedding(state)
        self._start = _positions(state)
        self._start[1:] += bias
        layers = [(part, 0 * bias) for part in np.split(weight, 2, axis=1)]
        for index in range(DEPTH):
            layers += _block(without_prefix(f"blocks.{index}.", state))
        biases = np.concatenate([bias for _, bias in layers]).reshape(-1, COLUMNS)
        self._panels = aligned((len(biases), WIDTH // 2, COLUMNS, 2), np.uint16)
        parts = (part for weight, _ in layers for part in weight.reshape(-1, COLUMNS, WIDTH))
        for panel, part in zip(self._panels, parts, strict=True):
            panel[:] = as_panel(part)
        self._biases, self._norm = biases.astype(np.float32), without_prefix("norm.", state)
        self._own = threading.local()

    def __call__(self, views: Images) -> FloatArray:
        """(n, height, width, 3) -> (n, 16, 384)."""
        return np.stack([self._features(view) for view in views])

    def _features(self, view: Images) -> FloatArray:
        image = np.asarray(Image.fromarray(view).resize((SIZE, SIZE), Image.Resampling.BICUBIC))
        if not hasattr(own := self._own, "x"):
            own.x, own.patches = (
                aligned((PADDED, WIDTH), np.float32),
                aligned((2, PADDED, WIDTH), np.uint16),
            )
            own.workspace = vit_kernel.workspace()
        own.x[:] = self._start
        _cut(image, own.patches)
        vit_kernel.forward(own.x, own.patches, self._panels, self._biases, *own.workspace)
        return _pooled(own.x) * self._norm["weight"] + self._norm["bias"]


@njit(cache=True, nogil=True)
def _pooled(x: FloatArray) -> FloatArray:
    """The mean of the normalised tokens in each square of 4 × 4 patches."""
    pooled = np.zeros((POOL * POOL, WIDTH), np.float32)
    for token in range(GRID * GRID):
        values, sums = x[1 + token], pooled[token // GRID // POOL * POOL + token % GRID // POOL]
        mean, scale = vit_kernel.moments(values)
        for i in range(WIDTH):
            sums[i] += (values[i] - mean) * scale
    return pooled / np.float32(POOL * POOL)


@njit(cache=True, nogil=True)
def _cut(image: Images, patches: Halves) -> None:
    for token in range(GRID * GRID):
        top, left, index = token // GRID * PATCH, token % GRID * PATCH, np.uintp(0)
        for row in range(top, top + PATCH):
            for column in range(left, left + PATCH):
                for channel in range(3):
                    value = half(np.float32(image[row, column, channel]) - _OFFSET[channel])
                    patches[index // np.uintp(WIDTH), 1 + token, index % np.uintp(WIDTH)] = value
                    index += np.uintp(1)
