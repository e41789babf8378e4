"""Matrix tiles on AVX-512's bfloat16 dot product, and conversions, for compiled code."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from numpy.typing import NDArray

from raycascade.arrays import FloatArray

Halves = NDArray[np.uint16]
"""bfloat16 values, which NumPy has no type for."""

LANES, ROWS, COLUMNS = 16, 6, 64
"""Six rows of four vectors are as many sums as the registers hold beside their operands."""

_FLOATS, _PAIRS = ir.VectorType(ir.FloatType(), LANES), ir.VectorType(ir.IntType(32), LANES)


def rounded(values: FloatArray) -> Halves:
    return ((np.ascontiguousarray(values, np.float32).view(np.uint32) + 0x8000) >> 16).astype(
        np.uint16
    )


def as_panel(weight: FloatArray) -> Halves:
    """(64 outputs, inputs) -> (inputs / 2, 64, 2), as a tile reads it."""
    return rounded(weight.reshape(COLUMNS, -1, 2).swapaxes(0, 1))


def aligned(shape: tuple[int, ...], dtype: type) -> Any:
    """Zeros, with each vector within one cache line."""
    size = int(np.prod(shape)) * np.dtype(dtype).itemsize
    spare = np.zeros(size + 64, np.uint8)
    return spare[-spare.ctypes.data % 64 :][:size].view(dtype).reshape(shape)


@intrinsic
def half(_: Any, value: types.Type) -> Any:
    """`rounded`, for one float32."""

    def emit(context: Any, builder: Any, signature: Any, given: Any) -> Any:
        bits = builder.bitcast(given[0], word := ir.IntType(32))
        return builder.trunc(
            builder.lshr(builder.add(bits, word(0x8000)), word(16)), ir.IntType(16)
        )

    return types.uint16(types.float32), emit


@intrinsic
def larger(_: Any, a: types.Type, b: types.Type) -> Any:
    """Unlike `max`, it lets a loop's running maximum be vectorised."""

    def emit(context: Any, builder: Any, signature: Any, given: Any) -> Any:
        prototype = ir.FunctionType(ir.FloatType(), [ir.FloatType()] * 2)
        function = cgutils.get_or_insert_function(builder.module, prototype, "llvm.maxnum.f32")
        return builder.call(function, given, fastmath=("fast",))

    return types.float32(types.float32, types.float32), emit


@intrinsic
def times_power_of_two(_: Any, value: types.Type, whole: types.Type) -> Any:
    def emit(context: Any, builder: Any, signature: Any, given: Any) -> Any:
        bits = builder.bitcast(given[0], word := ir.IntType(32))
        exponent = builder.shl(builder.fptosi(given[1], word), word(23))
        return builder.bitcast(builder.add(bits, exponent), ir.FloatType())

    return types.float32(types.float32, types.float32), emit


@intrinsic
def prefetch(_: Any, address: types.Type) -> Any:
    """Into the second-level cache. The address need not be valid."""

    def emit(context: Any, builder: Any, signature: Any, given: Any) -> Any:
        word = ir.IntType(32)
        prototype = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, word, word, word])
        function = cgutils.get_or_insert_function(builder.module, prototype, "llvm.prefetch.p0")
        builder.call(
            function, [builder.inttoptr(given[0], cgutils.voidptr_t), *map(word, (0, 2, 1))]
        )
        return context.get_dummy_value()

    return types.void(types.uintp), emit


def summing(count: int, *, squares: bool = False) -> Any:
    """total(values, centre): the sum of the first `count` values less `centre`, or of the squares.

    It is vectorised, in one fixed order.
    """

    def emit(context: Any, builder: Any, signature: Any, given: Any) -> Any:
        data = context.make_array(signature.args[0])(context, builder, given[0]).data
        vectors, word = builder.bitcast(data, _FLOATS.as_pointer()), ir.IntType(32)
        lone = builder.insert_element(_FLOATS(ir.Undefined), given[1], word(0))
        centre = builder.shuffle_vector(lone, lone, _PAIRS(None))
        loaded = (
            builder.load(builder.gep(vectors, [word(i)]), align=4) for i in range(count // LANES)
        )
        terms = [builder.fsub(each, centre) for each in loaded]
        terms = [builder.fmul(each, each) for each in terms] if squares else terms
        while len(terms) > 1:
            terms = [*terms[2:], builder.fadd(*terms[:2])]
        (total,) = terms
        for shift in (8, 4, 2, 1):
            partners = _PAIRS([lane ^ shift for lane in range(LANES)])
            total = builder.fadd(total, builder.shuffle_vector(total, total, partners))
        return builder.extract_element(total, word(0))

    @intrinsic
    def total(_: Any, values: types.Type, centre: types.Type) -> Any:
        return types.float32(values, types.float32), emit

    return total


def _tile(vectors: int, *, adds: bool) -> Any:
    """tile(source, row, panel, bias, target, row, column): six rows of bias + source × panel.

    `source` is (rows, inputs) and `panel` (inputs / 2, 64, 2). If it `adds`, the target's are kept.
    """

    def emit(context: Any, builder: Any, signature: Any, packed: Any) -> Any:
        source, row, panel, bias, target, target_row, column = (
            context.make_array(kind)(context, builder, value)
            if isinstance(kind, types.Array)
            else context.cast(builder, value, kind, types.intp)
            for kind, value in zip(
                signature.args[0], cgutils.unpack_tuple(builder, packed[0]), strict=True
            )
        )
        number = row.type

        def at(base: Any, offset: Any, kind: Any) -> Any:
            offset = number(offset) if isinstance(offset, int) else offset
            return builder.bitcast(builder.gep(base, [offset]), kind.as_pointer())

        def rows_of(array: Any, first: Any) -> list[Any]:
            width = builder.extract_value(array.shape, 1)
            starts = (builder.mul(builder.add(first, number(each)), width) for each in range(ROWS))
            return [builder.gep(array.data, [start]) for start in starts]

        prototype = ir.FunctionType(_FLOATS, [_FLOATS, _PAIRS, _PAIRS])
        name = "llvm.x86.avx512bf16.dpbf16ps.512"
        dot = cgutils.get_or_insert_function(builder.module, prototype, name)
        biases = [builder.load(at(bias.data, v * LANES, _FLOATS), align=4) for v in range(vectors)]
        sums = [[cgutils.alloca_once_value(builder, b) for b in biases] for _ in range(ROWS)]
        sources, word = rows_of(source, row), ir.IntType(32)
        with cgutils.for_range(builder, builder.extract_value(panel.shape, 0)) as loop:
            line = builder.gep(panel.data, [builder.mul(loop.index, number(2 * COLUMNS))])
            weights = [
                builder.load(at(line, 2 * v * LANES, _PAIRS), align=4) for v in range(vectors)
            ]
            for own, inputs in zip(sums, sources, strict=True):
                pair = builder.load(at(inputs, builder.mul(loop.index, number(2)), word), align=2)
                lone = builder.insert_element(_PAIRS(ir.Undefined), pair, word(0))
                spread = builder.shuffle_vector(lone, lone, _PAIRS(None))
                for slot, weight in zip(own, weights, strict=True):
                    builder.store(builder.call(dot, [builder.load(slot), spread, weight]), slot)
        for own, outputs in zip(sums, rows_of(target, target_row), strict=True):
            for v, slot in enumerate(own):
                place = at(outputs, builder.add(column, number(v * LANES)), _FLOATS)
                value = builder.load(slot)
                if adds:
                    value = builder.fadd(value, builder.load(place, align=4))
                builder.store(value, place, align=4)
        return context.get_dummy_value()

    @intrinsic
    def tile(_: Any, *given: types.Type) -> Any:
        return types.void(types.StarArgTuple(given)), emit

    return tile


tile, adding_tile = _tile(COLUMNS // LANES, adds=False), _tile(COLUMNS // LANES, adds=True)
narrow_tile = _tile(1, adds=False)
"""Only the first 16 columns."""
