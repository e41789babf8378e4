"""pymunk's own C functions, made callable from compiled code.

Pointers travel as integers. A cpVect travels as a complex number: on Linux and macOS both are
passed and returned as two floating-point registers.
"""

import sys
from typing import Any

import llvmlite.binding
import pymunk
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from pymunk._chipmunk_cffi import ffi, lib

from raycascade.errors import RaycascadeError

if not pymunk.version.startswith("6.11."):
    raise RaycascadeError(
        f"PushT needs pymunk 6.11, but {pymunk.version} is installed and would give other "
        "outcomes. Install it with: pip install 'pymunk>=6.11,<7'"
    )
if sys.platform == "win32":
    raise RaycascadeError("PushT runs on Linux and macOS. On Windows, use WSL.")

_pointer, _real, _vector, _void = types.intp, types.float64, types.complex128, types.void


def _bind(name: str, result: types.Type, *parameters: types.Type) -> Any:
    # Linking by name, not by address, lets numba cache the callers on disk.
    symbol = f"raycascade_{name}"
    llvmlite.binding.add_symbol(symbol, int(ffi.cast("intptr_t", ffi.addressof(lib, name))))

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        arguments = [
            context.cast(builder, value, given, wanted)
            for value, given, wanted in zip(
                cgutils.unpack_tuple(builder, values[0]), signature.args[0], parameters, strict=True
            )
        ]
        returns = ir.VoidType() if result is _void else context.get_value_type(result)
        prototype = ir.FunctionType(returns, [argument.type for argument in arguments])
        function = cgutils.get_or_insert_function(builder.module, prototype, symbol)
        returned = builder.call(function, arguments)
        return context.get_dummy_value() if result is _void else returned

    @intrinsic
    def call(_: Any, *given: types.Type) -> Any:
        return result(types.StarArgTuple(given)), emit

    return call


space_new = _bind("cpSpaceNew", _pointer)
space_free = _bind("cpSpaceFree", _void, _pointer)
space_set_damping = _bind("cpSpaceSetDamping", _void, _pointer, _real)
space_set_bias = _bind("cpSpaceSetCollisionBias", _void, _pointer, _real)
space_static_body = _bind("cpSpaceGetStaticBody", _pointer, _pointer)
space_add_body = _bind("cpSpaceAddBody", _pointer, _pointer, _pointer)
space_add_shape = _bind("cpSpaceAddShape", _pointer, _pointer, _pointer)
space_remove_body = _bind("cpSpaceRemoveBody", _void, _pointer, _pointer)
space_remove_shape = _bind("cpSpaceRemoveShape", _void, _pointer, _pointer)
space_step = _bind("cpSpaceStep", _void, _pointer, _real)

body_new = _bind("cpBodyNew", _pointer, _real, _real)
body_new_kinematic = _bind("cpBodyNewKinematic", _pointer)
body_free = _bind("cpBodyFree", _void, _pointer)
body_position = _bind("cpBodyGetPosition", _vector, _pointer)
body_velocity = _bind("cpBodyGetVelocity", _vector, _pointer)
body_angle = _bind("cpBodyGetAngle", _real, _pointer)
body_set_position = _bind("cpBodySetPosition", _void, _pointer, _vector)
body_set_velocity = _bind("cpBodySetVelocity", _void, _pointer, _vector)
body_set_angle = _bind("cpBodySetAngle", _void, _pointer, _real)
body_set_centre = _bind("cpBodySetCenterOfGravity", _void, _pointer, _vector)
body_advance = _bind("cpBodyUpdatePosition", _void, _pointer, _real)

segment_new = _bind("cpSegmentShapeNew", _pointer, _pointer, _vector, _vector, _real)
circle_new = _bind("cpCircleShapeNew", _pointer, _pointer, _real, _vector)
polygon_new = _bind("cpPolyShapeNewRaw", _pointer, _pointer, types.intc, _pointer, _real)
shape_free = _bind("cpShapeFree", _void, _pointer)


class _SegmentRecorder(pymunk.SpaceDebugDrawOptions):
    def __init__(self) -> None:
        super().__init__()
        self.flags = self.DRAW_COLLISION_POINTS
        self.segments: list[tuple[pymunk.Vec2d, pymunk.Vec2d]] = []

    def draw_segment(self, a: pymunk.Vec2d, b: pymunk.Vec2d, color: object) -> None:
        self.segments.append((a, b))


def contact_marks(space: int) -> list[tuple[pymunk.Vec2d, pymunk.Vec2d]]:
    """The short lines that pymunk's debug view draws through a space's contact points."""
    recorder = _SegmentRecorder()
    handle = recorder._options.data = ffi.new_handle((recorder, None))
    lib.cpSpaceDebugDraw(ffi.cast("cpSpace *", space), recorder._options)
    del handle  # It had to stay alive for the call.
    return recorder.segments
