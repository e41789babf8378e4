"""Copying pixels between PushT's frames, and to the part of one that an encoder sees."""

import numpy as np
from numba import njit

from raycascade.arrays import FloatArray, Images


@njit(cache=True, inline="always")
def _copy(source: Images, target: Images) -> None:
    # Unsigned indices need no check for negative ones, so the loop is vectorised.
    for index in range(np.uintp(len(source))):
        target[index] = source[index]


@njit(cache=True, nogil=True)
def crop(frame: Images, centre: FloatArray, view: Images) -> None:
    """Fill `view` from around `centre` (x, y), repeating the frame's edge where it sticks out.

    Both are contiguous.
    """
    side, size = len(view), len(frame)
    left, top = round(centre[0]) - side // 2, round(centre[1]) - side // 2
    first = min(max(-left, 0), side)
    end = min(max(size - left, 0), side)
    for y in range(side):
        source = frame[min(max(top + y, 0), size - 1)].reshape(-1)
        target = view[y].reshape(-1)
        _repeat(source[:3], target[: 3 * first])
        _copy(source[3 * (left + first) : 3 * (left + end)], target[3 * first : 3 * end])
        _repeat(source[-3:], target[3 * end :])


@njit(cache=True, inline="always")
def _repeat(pixel: Images, target: Images) -> None:
    red, green, blue = pixel[0], pixel[1], pixel[2]
    for index in range(np.uintp(len(target) // 3)):
        target[3 * index], target[3 * index + 1], target[3 * index + 2] = red, green, blue


@njit(cache=True, nogil=True)
def copy_area(canvas: Images, frame: Images, left: int, top: int, width: int, height: int) -> None:
    """From four bytes a pixel to three."""
    for y in range(top, top + height):
        source, target = canvas[y, left:].reshape(-1), frame[y, left:].reshape(-1)
        for x in range(np.uintp(width)):
            target[3 * x] = source[4 * x]
            target[3 * x + 1] = source[4 * x + 1]
            target[3 * x + 2] = source[4 * x + 2]
