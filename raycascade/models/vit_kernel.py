"""The blocks of a ViT-S on 257 tokens, compiled around the bfloat16 dot product.

Every layer is cut into panels of 384 inputs and 64 outputs, which are stored in the order of their
use. So activations stay in the second-level cache, and the next panel arrives while one is in use.
Sums, norms, softmax and the residual stream are in float32. Never use fastmath here: a kernel that
has just been compiled would then give other bits than the same one from the cache.
"""

import math
from functools import partial

import numpy as np
from numba import njit

from raycascade.arrays import FloatArray
from raycascade.models.bfloat16 import (
    COLUMNS,
    LANES,
    ROWS,
    Halves,
    adding_tile,
    aligned,
    half,
    larger,
    narrow_tile,
    prefetch,
    summing,
    tile,
    times_power_of_two,
)
from raycascade.models.kernels import gelu_of

WIDTH, HEADS, TOKENS, EXPANSION, EPSILON = 384, 6, 257, 4, 1e-6
PADDED = TOKENS + 1
"""A whole number of tiles. The last row is never attended to."""

_KEYS = TOKENS // LANES * LANES + LANES
_LINES_PER_TILE = -(-WIDTH * COLUMNS * 2 // 64 // (PADDED // ROWS))
_LEAST_EXPONENT = np.float32(-100)
# 2^x on |x| ≤ ½ by its Taylor series, to within 5e-5.
_E1, _E2, _E3, _E4 = (np.float32(math.log(2) ** n / math.factorial(n)) for n in range(1, 5))

_sum, _squares, _sum_of_keys = summing(WIDTH), summing(WIDTH, squares=True), summing(_KEYS)
_kernel = partial(njit, cache=True, nogil=True, error_model="numpy", _nrt=False)


def workspace() -> tuple[FloatArray | Halves, ...]:
    """The last arguments of `forward`, for one thread."""
    mask = aligned((2, COLUMNS), np.float32)
    mask[1, 1:] = -1e30
    return (
        aligned((2, PADDED, WIDTH), np.uint16),
        aligned((3, PADDED, COLUMNS), np.uint16),
        aligned((-(-TOKENS // COLUMNS), COLUMNS // 2, COLUMNS, 2), np.uint16),
        aligned((PADDED // 2, COLUMNS, 2), np.uint16),
        aligned((ROWS, _KEYS), np.float32),
        aligned((ROWS, _KEYS), np.uint16),
        aligned((ROWS,), np.float32),
        mask,
    )


@_kernel(inline="always")
def _fetch_next(panel: Halves, row: int) -> None:
    first = panel.ctypes.data + np.uintp(panel.nbytes + row // ROWS * _LINES_PER_TILE * 64)
    for line in range(_LINES_PER_TILE):
        prefetch(first + np.uintp(64 * line))


@_kernel
def _add_layer(source: Halves, panels: Halves, biases: FloatArray, x: FloatArray) -> None:
    """Adds the product with the first six of `panels` to `x`."""
    for index in range(WIDTH // COLUMNS):
        for row in range(0, PADDED, ROWS):
            _fetch_next(panels[index], row)
            adding_tile(source, row, panels[index], biases[index], x, row, index * COLUMNS)


@_kernel
def _project(
    source: Halves,
    panel: Halves,
    bias: FloatArray,
    sums: FloatArray,
    target: Halves,
    column: int,
    gelu: bool,
) -> None:
    for row in range(0, PADDED, ROWS):
        _fetch_next(panel, row)
        tile(source, row, panel, bias, sums, 0, 0)
        for each in range(ROWS):
            values, outputs = sums[each], target[row + each, column:]
            if gelu:
                for i in range(COLUMNS):
                    outputs[i] = half(gelu_of(values[i]))
            else:
                for i in range(COLUMNS):
                    outputs[i] = half(values[i])


@_kernel(inline="always")
def moments(values: FloatArray) -> tuple[np.float32, np.float32]:
    """A token's mean, and the reciprocal of its deviation."""
    mean = _sum(values, 0) / np.float32(WIDTH)
    squares = _squares(values, mean)
    return mean, np.float32(1) / np.sqrt(squares / np.float32(WIDTH) + np.float32(EPSILON))


@_kernel
def _normalise(x: FloatArray, target: Halves) -> None:
    """Without the scale and the shift, which are folded into the next layer."""
    for row in range(PADDED):
        values, outputs = x[row], target[row]
        mean, scale = moments(values)
        for i in range(WIDTH):
            outputs[i] = half((values[i] - mean) * scale)


@_kernel
def _as_panels(head: Halves, keys: Halves, values: Halves) -> None:
    for token in range(TOKENS):
        panel, column = keys[token // COLUMNS], token % COLUMNS
        for pair in range(COLUMNS // 2):
            panel[pair, column, 0] = head[1, token, 2 * pair]
            panel[pair, column, 1] = head[1, token, 2 * pair + 1]
    for pair in range(PADDED // 2):
        even, odd, line = head[2, 2 * pair], head[2, 2 * pair + 1], values[pair]
        for i in range(COLUMNS):
            line[i, 0], line[i, 1] = even[i], odd[i]


@_kernel
def _exponentials(logits: FloatArray, weights: Halves) -> np.float32:
    """Base 2, over the largest. Returns the reciprocal of their sum."""
    top = logits[0]
    for i in range(_KEYS):
        top = larger(top, logits[i])
    for i in range(_KEYS):
        x = larger(logits[i] - top, _LEAST_EXPONENT)
        whole = np.rint(x)
        x -= whole
        value = times_power_of_two(
            np.float32(1) + x * (_E1 + x * (_E2 + x * (_E3 + x * _E4))), whole
        )
        logits[i], weights[i] = value, half(value)
    return np.float32(1) / _sum_of_keys(logits, 0)


@_kernel
def _attend(
    queries: Halves,
    keys: Halves,
    values: Halves,
    sums: FloatArray,
    weights: Halves,
    scales: FloatArray,
    mask: FloatArray,
    target: Halves,
    column: int,
) -> None:
    for row in range(0, PADDED, ROWS):
        for index in range(len(keys) - 1):
            tile(queries, row, keys[index], mask[0], sums, 0, index * COLUMNS)
        narrow_tile(queries, row, keys[-1], mask[1], sums, 0, _KEYS - LANES)
        for each in range(ROWS):
            scales[each] = _exponentials(sums[each], weights[each])
        tile(weights, 0, values, mask[0], sums, 0, 0)
        for each in range(ROWS):
            mixed, outputs, scale = sums[each], target[row + each, column:], scales[each]
            for i in range(COLUMNS):
                outputs[i] = half(mixed[i] * scale)


@_kernel
def forward(
    x: FloatArray,
    patches: Halves,
    panels: Halves,
    biases: FloatArray,
    wide: Halves,
    head: Halves,
    keys: Halves,
    values: Halves,
    sums: FloatArray,
    weights: Halves,
    scales: FloatArray,
    mask: FloatArray,
) -> None:
    """Takes (258, 384) position embeddings in `x` to the last block's tokens."""
    normal, inner, at, across = wide[0], wide[1], 0, WIDTH // COLUMNS
    for part in range(len(patches)):
        _add_layer(patches[part], panels[at:], biases[at:], x)
        at += across
    while at < len(panels):
        _normalise(x, normal)
        for index in range(HEADS):
            for role in range(3):
                _project(normal, panels[at], biases[at], sums, head[role], 0, False)
                at += 1
            _as_panels(head, keys, values)
            _attend(head[0], keys, values, sums, weights, scales, mask, inner, index * COLUMNS)
        _add_layer(inner, panels[at:], biases[at:], x)
        at += across
        _normalise(x, normal)
        for _ in range(EXPANSION):
            for index in range(across):
                _project(normal, panels[at], biases[at], sums, inner, index * COLUMNS, True)
                at += 1
            _add_layer(inner, panels[at:], biases[at:], x)
            at += across
