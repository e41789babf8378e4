"""Branching from the middle of an episode, by putting pymunk's own memory back in place.

Poses do not restore a scene: the order of its collisions, and the impulses that its solver starts
from, depend on all that went before. Those live in a few blocks of memory that point to each
other, so a copy is valid at the same addresses, for as long as pymunk has allocated no more.
"""

import weakref

import numpy as np
from numba import njit
from numpy.typing import NDArray

from raycascade.arrays import FloatArray, IntArray
from raycascade.sims.contract import Position
from raycascade.worlds.pusht import layout as at
from raycascade.worlds.pusht import physics
from raycascade.worlds.pusht.layout import address_at, copy_memory, int_at
from raycascade.worlds.pusht.physics import BLOCK, PUSHER, SPACE
from raycascade.worlds.pusht.solver import MOST_CONTACTS

# A collision that comes to nothing also writes its contacts, before it takes them back.
_USED_RING_SIZE = at.RING_HEADER_SIZE + (MOST_CONTACTS + 2) * at.CONTACT_SIZE
_POINTER_SIZE = 8


@njit(cache=True)
def _items(array: int) -> list[int]:
    first, length = address_at(array + at.ARRAY_ITEMS), int_at(array + at.ARRAY_LENGTH)
    return [address_at(first + _POINTER_SIZE * index) for index in range(length)]


@njit(cache=True)
def _is_in_ring(head: int, buffer: int) -> bool:
    member = address_at(head + at.RING_NEXT)
    while member != buffer and member != head:
        member = address_at(member + at.RING_NEXT)
    return member == buffer


@njit(cache=True)
def _changing_blocks(scene: IntArray) -> IntArray:
    """(blocks, 2): the address and the size of all the memory that a step may change."""
    space = scene[SPACE]
    blocks = [(space, at.SPACE_SIZE), (scene[PUSHER], at.BODY_SIZE), (scene[BLOCK], at.BODY_SIZE)]
    for field in (at.TOUCHING, at.SPARE_PAIRS):
        array = address_at(space + field)
        size = _POINTER_SIZE * int_at(array + at.ARRAY_CAPACITY)
        blocks += [(array, at.ARRAY_SIZE), (address_at(array + at.ARRAY_ITEMS), size)]

    pairs = address_at(space + at.REMEMBERED_PAIRS)
    size = _POINTER_SIZE * int_at(pairs + at.SET_SLOTS)
    blocks += [(pairs, at.SET_SIZE), (address_at(pairs + at.SET_TABLE), size)]
    blocks += [(buffer, at.BUFFER_SIZE) for buffer in _items(address_at(pairs + at.SET_BUFFERS))]

    for field in (at.STATIC_TREE, at.MOVING_TREE):
        tree = address_at(space + field)
        blocks.append((tree, at.TREE_SIZE))
        blocks += [(each, at.BUFFER_SIZE) for each in _items(address_at(tree + at.TREE_BUFFERS))]

    ring = address_at(space + at.CONTACT_RING)
    for buffer in _items(address_at(space + at.SPACE_BUFFERS)):
        blocks.append((buffer, _USED_RING_SIZE if _is_in_ring(ring, buffer) else at.BUFFER_SIZE))
    return np.array(blocks)


@njit(cache=True)
def _save(scene: IntArray) -> tuple[IntArray, NDArray[np.uint8]]:
    blocks = _changing_blocks(scene)
    memory = np.empty(blocks[:, 1].sum(), np.uint8)
    place = np.intp(memory.ctypes.data)
    for address, size in blocks:
        copy_memory(place, address, size)
        place += size
    return blocks, memory


@njit(cache=True)
def _restore(scene: IntArray, blocks: IntArray, memory: NDArray[np.uint8]) -> bool:
    """False, with nothing changed, if the scene has since allocated more."""
    if not np.array_equal(_changing_blocks(scene), blocks):
        return False
    place = np.intp(memory.ctypes.data)
    for address, size in blocks:
        copy_memory(address, place, size)
        place += size
    return True


@njit(cache=True, nogil=True)
def _branch(
    scene: IntArray,
    blocks: IntArray,
    memory: NDArray[np.uint8],
    actions: FloatArray,
    hold: int,
    reach: float,
    finals: FloatArray,
) -> int:
    """Fills in `finals` for as many candidates as the saved memory serves, and says how many."""
    for candidate in range(len(actions)):
        if not _restore(scene, blocks, memory):
            return candidate
        physics.play(scene, actions[candidate], hold, reach)
        physics.read_final(scene, finals[candidate])
    return len(actions)


def _discard(scene: IntArray) -> None:
    physics.leave(scene)
    physics.free(scene)


class SavedScene:
    """One episode, saved at a position. Moving it on costs only the steps in between."""

    def __init__(self, position: Position, hold: int, reach: float, quick: bool) -> None:
        self._control = hold, reach
        self._scene = physics.arena(quick)
        physics.enter(self._scene, position.checkpoint)
        weakref.finalize(self, _discard, self._scene)
        self._play_and_save(position.history, position)

    def move_to(self, position: Position) -> None:
        remaining = self._position.actions_to(position)
        if remaining is not None and not len(remaining):
            return
        if remaining is not None and _restore(self._scene, *self._saved):
            self._play_and_save(remaining, position)
        else:
            self._replay(position)

    def finals(self, actions: FloatArray) -> FloatArray:
        """(candidates, length, 2) -> (candidates, 7): states and the pusher's velocities."""
        finals, done = np.empty((len(actions), 7)), 0
        while True:
            done += _branch(
                self._scene, *self._saved, actions[done:], *self._control, finals[done:]
            )
            if done == len(actions):
                return finals
            # An arena keeps what it has allocated, so this happens only a few times in its life.
            self._replay(self._position)

    def after(self, actions: FloatArray) -> IntArray:
        """The scene, to be read, after one candidate."""
        self.finals(actions[None])
        return self._scene

    def _replay(self, position: Position) -> None:
        physics.leave(self._scene)
        physics.enter(self._scene, position.checkpoint)
        self._play_and_save(position.history, position)

    def _play_and_save(self, actions: FloatArray, position: Position) -> None:
        physics.play_every_step(self._scene, actions, *self._control)
        self._position, self._saved = position.copy(), _save(self._scene)
