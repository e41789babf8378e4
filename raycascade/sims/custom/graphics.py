"""Keeping each MuJoCo scene in its own OpenGL context.

Gymnasium's viewer makes its context current once, and from then on draws and frees in whichever
is current. With two scenes in a process, one gets wrong or black frames.
"""

import gc
import sys
import weakref
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

_freed_in_own_context: weakref.WeakSet[Any] = weakref.WeakSet()


class _Current(NamedTuple):
    """For each backend, the arguments that make a context current again, or None for no context."""

    egl: tuple[Any, ...] | None = None
    osmesa: tuple[Any, ...] | None = None


class Graphics:
    """Lets one environment draw as if it were alone in the process."""

    def __init__(self) -> None:
        self._own = _Current()

    @contextmanager
    def entered(self) -> Iterator[None]:
        """Whatever context it left current is so again, and afterwards the caller's is."""
        callers = _current()
        with _without_collection():
            _make_current(self._own)
            try:
                yield
            finally:
                self._own = _current()
                _make_current(callers)


def gymnasium_renderers(parts: Iterable[Any]) -> list[Any]:
    """The MuJoCo renderers of these environments."""
    module = sys.modules.get("gymnasium.envs.mujoco.mujoco_rendering")
    if module is None:
        return []
    held = (getattr(part, "mujoco_renderer", None) for part in parts)
    return [each for each in held if isinstance(each, module.MujocoRenderer)]


def free_in_own_context(renderer: Any) -> None:
    """When it is collected. Otherwise it would delete the textures of the scene that is current."""
    if renderer not in _freed_in_own_context:
        _freed_in_own_context.add(renderer)
        weakref.finalize(renderer, _free, vars(renderer)).atexit = False


def _free(renderer_attributes: dict[str, Any]) -> None:
    viewer = renderer_attributes["viewer"]
    if viewer is not None:
        with Graphics().entered():
            viewer.make_context_current()
            viewer.con.free()


@contextmanager
def _without_collection() -> Iterator[None]:
    """Another scene that was collected now would free its textures in this one's context."""
    pauses = gc.isenabled() and "mujoco" in sys.modules
    if pauses:
        gc.disable()
    try:
        yield
    finally:
        if pauses:
            gc.enable()


def _current() -> _Current:
    return _Current(_current_egl(), _current_osmesa())


def _make_current(wanted: _Current) -> None:
    now = _current()
    if wanted.egl or now.egl:
        egl = sys.modules["mujoco.egl"].EGL
        nothing = egl.EGL_NO_SURFACE, egl.EGL_NO_SURFACE, egl.EGL_NO_CONTEXT
        arguments = wanted.egl or (egl.eglGetCurrentDisplay(), *nothing)
        egl.eglMakeCurrent(*arguments)
    if wanted.osmesa or now.osmesa:
        module = sys.modules["mujoco.osmesa"]
        arguments = wanted.osmesa or (None, None, module.GL.GL_FLOAT, 0, 0)
        module.osmesa.OSMesaMakeCurrent(*arguments)


def _current_egl() -> tuple[Any, ...] | None:
    egl = getattr(sys.modules.get("mujoco.egl"), "EGL", None)
    context = egl and egl.eglGetCurrentContext()
    if egl is None or not context:
        return None
    surfaces = map(egl.eglGetCurrentSurface, (egl.EGL_DRAW, egl.EGL_READ))
    return egl.eglGetCurrentDisplay(), *surfaces, context


def _current_osmesa() -> tuple[Any, ...] | None:
    module = sys.modules.get("mujoco.osmesa")
    context = module and module.osmesa.OSMesaGetCurrentContext()
    if module is None or not context:
        return None
    width, height, _, buffer = module.osmesa.OSMesaGetColorBuffer(context)
    return context, buffer, module.GL.GL_FLOAT, width, height
