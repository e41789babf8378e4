"""The block in one compiled call, with the pixels that forty calls of pygame would give it.

It must lie within the frame, since pygame moves a line that it has to cut off.
"""

import math

import numpy as np
from numba import njit

from raycascade.arrays import IntArray
from raycascade.worlds.pusht.view import Rows, paint

STROKE_RADIUS = 2


@njit(cache=True, nogil=True)
def draw_block(frame: Rows, rectangles: IntArray, fill: Rows, edge: Rows) -> None:
    """`rectangles` are (2, 4, 2): the x and y of each one's corners."""
    spans = np.empty((len(frame), 2), np.int64)
    for corners in rectangles:
        _fill_convex(frame, corners, fill, spans)
        for index in range(4):
            start, end = corners[index], corners[(index + 1) % 4]
            _thick_line(frame, start, end, edge)
            _fill_convex(frame, band(start[0], start[1], end[0], end[1]), edge, spans)
            _round_end(frame, start[0], start[1], edge)


@njit(cache=True)
def band(x0: int, y0: int, x1: int, y1: int) -> IntArray:
    """The corners of a line's band. Unsigned offsets skew it on one diagonal, as in gym-pusht."""
    scale = STROKE_RADIUS / math.sqrt((x1 - x0) ** 2 + (y1 - y0) ** 2)
    dx, dy = round(abs(y1 - y0) * scale), round(abs(x1 - x0) * scale)
    return np.array(
        ((x0 - dx, y0 - dy), (x0 + dx, y0 + dy), (x1 + dx, y1 + dy), (x1 - dx, y1 - dy))
    )


@njit(cache=True, inline="always")
def _span(frame: Rows, y: int, first: int, last: int, colour: Rows) -> None:
    paint(frame[y][3 * first : 3 * last + 3], colour)


@njit(cache=True, _nrt=False, error_model="numpy")
def _fill_convex(frame: Rows, corners: IntArray, colour: Rows, spans: IntArray) -> None:
    """Each row from its first crossing of an edge to its last, both rounded down."""
    top = min(corners[0, 1], corners[1, 1], corners[2, 1], corners[3, 1])
    bottom = max(corners[0, 1], corners[1, 1], corners[2, 1], corners[3, 1])
    for y in range(top, bottom + 1):
        spans[y, 0], spans[y, 1] = len(frame), 0
    for index in range(4):
        upper, lower = corners[index - 1], corners[index]
        if upper[1] > lower[1]:
            upper, lower = lower, upper
        height, shift = lower[1] - upper[1], lower[0] - upper[0]
        if height == 0:
            continue
        for y in range(upper[1], lower[1] + 1):
            x = int(upper[0] + (y - upper[1]) * shift / height)
            spans[y, 0], spans[y, 1] = min(spans[y, 0], x), max(spans[y, 1], x)
    for y in range(top, bottom + 1):
        _span(frame, y, spans[y, 0], spans[y, 1], colour)


@njit(cache=True, _nrt=False, error_model="numpy")
def _thick_line(frame: Rows, start: IntArray, end: IntArray, colour: Rows) -> None:
    """Bresenham's line, with one more pixel before each of its own and two after."""
    dx, dy = end[0] - start[0], end[1] - start[1]
    is_steep = abs(dx) <= abs(dy)
    length, rise = (abs(dy), abs(dx)) if is_steep else (abs(dx), abs(dy))
    for along in range(length + 1):
        across = int((along * rise + (length - 1) // 2) / length)
        if is_steep:
            x, y = start[0] + np.sign(dx) * across, start[1] + np.sign(dy) * along
            _span(frame, y, x - 1, x + 2, colour)
        else:
            x, y = start[0] + np.sign(dx) * along, start[1] + np.sign(dy) * across
            for row in range(y - 1, y + 3):
                _span(frame, row, x, x, colour)


@njit(cache=True, _nrt=False)
def _round_end(frame: Rows, x: int, y: int, colour: Rows) -> None:
    """So small a disc is a square without its corners."""
    for row, reach in ((y - 2, 1), (y - 1, 2), (y, 2), (y + 1, 1)):
        _span(frame, row, x - reach, x + reach - 1, colour)
