"""Dense layers for a few rows at a time, in one fixed order of operations.

Every output is its bias plus each input's product in turn, with no fused multiply-add. So its bits
are the same for any batch, tile and CPU. Never use fastmath here.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from llvmlite import ir
from llvmlite.binding import get_host_cpu_features
from numba import njit, types
from numba.core import cgutils
from numba.extending import intrinsic

from raycascade.arrays import FloatArray, IntArray

LANES, ROWS = 16, 5
# Five rows of four vectors fill AVX-512's registers, and would overflow any others.
VECTORS = 4 if get_host_cpu_features().get("avx512f", False) else 1
# Rows that go through all layers together, so that their activations stay in the cache.
BLOCK = 8 * ROWS

# Φ(x) = ½ + x P(x²) / Q(x²) to within 1e-7, from a minimax fit on |x| ≤ 5.2.
_REACH = np.float32(5.2)
_ABOVE = (-1.61645022e-8, 5.37430462e-6, 4.11796267e-4, 6.08064776e-3, 0.060276796, 0.398941742)
_BELOW = (1.38323209e-4, 3.25337587e-3, 0.0432167521, 0.3177493, 1.0)
_P, _Q = tuple(map(np.float32, _ABOVE)), tuple(map(np.float32, _BELOW))


def pack(layers: Sequence[tuple[FloatArray, FloatArray]]) -> tuple[FloatArray, IntArray]:
    """The layers as panels of 16 outputs, each with its bias first; and their widths."""
    panels = []
    for weight, bias in layers:
        padded = np.pad(np.vstack([bias, weight]), ((0, 0), (0, -len(bias) % LANES)))
        panels.append(padded.reshape(len(padded), -1, LANES).swapaxes(0, 1).ravel())
    size = sum(map(len, panels))
    spare = np.empty(size + LANES, np.float32)
    start = -spare.ctypes.data // 4 % LANES  # Puts each vector within one cache line.
    values = spare[start : start + size]
    values[:] = np.concatenate(panels)
    first_weight, _ = layers[0]
    widths = [len(first_weight), *(len(bias) for _, bias in layers)]
    return values, np.array(widths)


def _tile(rows: int, vectors: int) -> Any:
    """Fills `rows` × 16 `vectors` of a target, whose sums stay in registers throughout."""

    def emit(context: Any, builder: Any, signature: Any, packed: Any) -> Any:
        arguments = cgutils.unpack_tuple(builder, packed[0])
        values, source, target = (
            context.make_array(kind)(context, builder, array)
            for kind, array in zip(signature.args[0], arguments[:3], strict=False)
        )
        start, inputs, row, column = arguments[3:]
        vector, number = ir.VectorType(ir.FloatType(), LANES), start.type

        def total(first: Any, step: Any, times: Any) -> Any:
            return builder.add(first, builder.mul(step, times))

        def vector_at(base: Any, offset: Any) -> Any:
            return builder.bitcast(builder.gep(base, [offset]), vector.as_pointer())

        def row_of(array: Any, index: int) -> Any:
            width = builder.extract_value(array.shape, 1)
            return builder.gep(array.data, [builder.mul(builder.add(row, number(index)), width)])

        panel = total(number(LANES), inputs, number(LANES))
        panels = [
            builder.gep(values.data, [total(start, panel, number(v))]) for v in range(vectors)
        ]
        biases = [builder.load(vector_at(each, number(0)), align=4) for each in panels]
        sums = [[cgutils.alloca_once_value(builder, b) for b in biases] for _ in range(rows)]
        sources = [row_of(source, index) for index in range(rows)]
        first, everywhere = ir.IntType(32)(0), ir.VectorType(ir.IntType(32), LANES)(None)
        with cgutils.for_range(builder, inputs) as loop:
            offset = total(number(LANES), loop.index, number(LANES))
            weights = [builder.load(vector_at(each, offset), align=4) for each in panels]
            for own, inputs_of_row in zip(sums, sources, strict=True):
                value = builder.load(builder.gep(inputs_of_row, [loop.index]))
                lone = builder.insert_element(vector(ir.Undefined), value, first)
                spread = builder.shuffle_vector(lone, lone, everywhere)
                for slot, weight in zip(own, weights, strict=True):
                    added = builder.fadd(builder.load(slot), builder.fmul(spread, weight))
                    builder.store(added, slot)
        for index, own in enumerate(sums):
            for v, slot in enumerate(own):
                place = vector_at(row_of(target, index), builder.add(column, number(v * LANES)))
                builder.store(builder.load(slot), place, align=4)
        return context.get_dummy_value()

    @intrinsic
    def tile(_: Any, *given: types.Type) -> Any:
        return types.void(types.StarArgTuple(given)), emit

    return tile


_many_wide, _many_narrow = _tile(ROWS, VECTORS), _tile(ROWS, 1)
_one_wide, _one_narrow = _tile(1, VECTORS), _tile(1, 1)


@njit(cache=True, nogil=True)
def _layer(
    values: FloatArray, start: int, inputs: int, source: FloatArray, target: FloatArray
) -> None:
    rows, width = target.shape
    column = 0
    while column < width:
        wide, row = column + VECTORS * LANES <= width, 0
        while row < rows:
            place, many = (start + column * (inputs + 1), inputs, row, column), row + ROWS <= rows
            if many and wide:
                _many_wide(values, source, target, *place)
            elif many:
                _many_narrow(values, source, target, *place)
            elif wide:
                _one_wide(values, source, target, *place)
            else:
                _one_narrow(values, source, target, *place)
            row += ROWS if many else 1
        column += VECTORS * LANES if wide else LANES


@njit(cache=True, inline="always", error_model="numpy")
def gelu_of(value: np.float32) -> np.float32:
    x = min(max(value, -_REACH), _REACH)
    s = x * x
    above = ((((_P[0] * s + _P[1]) * s + _P[2]) * s + _P[3]) * s + _P[4]) * s + _P[5]
    below = (((_Q[0] * s + _Q[1]) * s + _Q[2]) * s + _Q[3]) * s + _Q[4]
    return value * (np.float32(0.5) + x * above / below)


@njit(cache=True, nogil=True, error_model="numpy")
def _activate(values: FloatArray, gelu: bool) -> None:
    if not gelu:
        for i in range(len(values)):
            values[i] = max(values[i], np.float32(0))
        return
    for i in range(len(values)):
        values[i] = gelu_of(values[i])


@njit(cache=True, nogil=True)
def forward(
    values: FloatArray, widths: IntArray, centre: FloatArray, gelu: bool, inputs: FloatArray
) -> FloatArray:
    """(rows, inputs) − centre through packed layers, with a ReLU or GELU between them."""
    if inputs.shape[1] != widths[0]:
        raise ValueError("A network was given the wrong number of inputs.")
    outputs = np.empty((len(inputs), widths[-1]), np.float32)
    for first in range(0, len(inputs), BLOCK):
        rows, start = min(BLOCK, len(inputs) - first), 0
        source = np.empty((rows, widths[0]), np.float32)
        for i in range(rows):
            given, own = inputs[first + i], source[i]
            for k in range(len(own)):
                own[k] = np.float32(given[k]) - centre[k]
        for depth in range(1, len(widths)):
            target = np.empty((rows, -(-widths[depth] // LANES) * LANES), np.float32)
            _layer(values, start, widths[depth - 1], source, target)
            if depth < len(widths) - 1:
                _activate(target.ravel(), gelu)
            source, start = target, start + target.shape[1] * (widths[depth - 1] + 1)
        for i in range(rows):
            for j in range(widths[-1]):
                outputs[first + i, j] = source[i, j]
    return outputs
