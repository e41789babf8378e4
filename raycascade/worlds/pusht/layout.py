"""Where pymunk keeps its numbers, and reading and writing them from compiled code."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from pymunk._chipmunk_cffi import ffi

# Of a pair of shapes that touch, and of one of its contact points.
FIRST_BODY, SECOND_BODY, FIRST_NEXT, SECOND_NEXT, COUNT, CONTACTS, NORMAL = (
    ffi.offsetof("struct cpArbiter", name)
    for name in ("body_a", "body_b", "thread_a", "thread_b", "count", "contacts", "n")
)
FIRST_ARM, SECOND_ARM, MASS, IMPULSE = (
    ffi.offsetof("struct cpContact", name) for name in ("r1", "r2", "nMass", "jnAcc")
)
CONTACT_SIZE = ffi.sizeof("struct cpContact")
# pymunk does not describe a body or a space. These hold for 6.11, which `chipmunk` requires.
INVERSE_MOMENT, CENTRE, VELOCITY, SPIN = 40, 64, 80, 120
BIAS_VELOCITY, BIAS_SPIN, PAIRS = 192, 208, 232
ITERATIONS, SHAPE_COUNT = 0, 128
SPACE_SIZE, BODY_SIZE, TREE_SIZE, SET_SIZE, ARRAY_SIZE, BUFFER_SIZE = 568, 272, 88, 48, 16, 32768
# What a space points to, and its steps change.
STATIC_TREE, MOVING_TREE, TOUCHING, CONTACT_RING = 136, 144, 160, 168
REMEMBERED_PAIRS, SPARE_PAIRS, SPACE_BUFFERS = 176, 184, 192
# Of a tree, a hash set, an array, and a buffer in the ring of contacts.
TREE_BUFFERS = 72
SET_SLOTS, SET_TABLE, SET_BUFFERS = 4, 24, 40
ARRAY_LENGTH, ARRAY_CAPACITY, ARRAY_ITEMS = 0, 4, 8
RING_NEXT, RING_HEADER_SIZE = 8, 24


def _memory(kind: types.Type) -> tuple[Any, Any]:
    """Functions that read and write a value of this type at an address."""

    def pointer(context: Any, builder: Any, address: Any) -> Any:
        return builder.inttoptr(address, ir.PointerType(context.get_value_type(kind)))

    @intrinsic
    def read(_: Any, address: types.Type) -> Any:
        return kind(types.intp), lambda c, builder, _, given: builder.load(
            pointer(c, builder, *given)
        )

    @intrinsic
    def write(_: Any, address: types.Type, value: types.Type) -> Any:
        def emit(context: Any, builder: Any, _: Any, given: Any) -> Any:
            builder.store(given[1], pointer(context, builder, given[0]))
            return context.get_dummy_value()

        return types.void(types.intp, kind), emit

    return read, write


real_at, set_real = _memory(types.float64)
vector_at, set_vector = _memory(types.complex128)
int_at, set_int = _memory(types.intc)
address_at, set_address = _memory(types.intp)


@intrinsic
def copy_memory(_: Any, target: types.Type, source: types.Type, size: types.Type) -> Any:
    def emit(context: Any, builder: Any, _: Any, given: Any) -> Any:
        target, source = (builder.inttoptr(address, cgutils.voidptr_t) for address in given[:2])
        cgutils.raw_memcpy(builder, target, source, given[2], 1)
        return context.get_dummy_value()

    return types.void(types.intp, types.intp, types.intp), emit
