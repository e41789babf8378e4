"""Frames, and how much of the ball they show."""

import math
from functools import lru_cache
from typing import Any

import numpy as np
from numba import njit

from raycascade.arrays import FloatArray, Images, as_compiled
from raycascade.worlds.occlusion.geometry import (
    BACKGROUND_COLOUR,
    BALL_COLOUR,
    BAND_COLOUR,
    FRAME_SIZE,
    HALF_PADDLE,
    PADDLE,
    PADDLE_COLOUR,
    PADDLE_HEIGHT,
    RADIUS,
    STATE_SIZE,
    Band,
    X,
    Y,
)

HIDDEN = 0.001
"""With less than this share showing, the ball counts as fully hidden."""
BALL_PIXELS = math.pi * (RADIUS * FRAME_SIZE) ** 2
CENTRES = (np.arange(FRAME_SIZE) + 0.5) / FRAME_SIZE
"""Each column's x. Reversed, each row's y."""

_REDNESS = tuple(colour[0] - colour[2] for colour in (BACKGROUND_COLOUR, BALL_COLOUR))


def visible_share(heights: FloatArray, band: Band) -> FloatArray:
    """The exact share of the disc that lies outside the band."""

    def share_below(edge: float) -> FloatArray:
        t = np.clip((edge - heights) / RADIUS, -1, 1)
        return 0.5 + (np.arcsin(t) + t * np.sqrt(1 - t * t)) / np.pi

    return 1 - share_below(band[1]) + share_below(band[0])


def render(states: FloatArray, band: Band) -> Images:
    """(..., 7) -> (..., 64, 64, 3), with row 0 on top."""
    flat = as_compiled(states, np.float64).reshape(-1, STATE_SIZE)
    cover, empty = _scenery(band)
    frames = np.empty((len(flat), *empty.shape), np.uint8)
    frames[:] = empty
    _draw(flat, cover, frames)
    return frames.reshape(*states.shape[:-1], *empty.shape)


@njit(cache=True, inline="always")
def _opacity(depth: float) -> float:
    return min(max(0.5 + depth * FRAME_SIZE, 0.0), 1.0)


@njit(cache=True, inline="always")
def _painted(channel: int, paddle: float, ball: float, band: float) -> int:
    value = BACKGROUND_COLOUR[channel] * (1 - paddle) + PADDLE_COLOUR[channel] * paddle
    value = value * (1 - ball) + BALL_COLOUR[channel] * ball
    return np.uint8(np.rint(value * (1 - band) + BAND_COLOUR[channel] * band))  # type: ignore[return-value]


@lru_cache(maxsize=16)
def _scenery(band: Band) -> tuple[FloatArray, Images]:
    """The band's opacity in each row, and the frame with nothing else in it."""
    cover = [_opacity.py_func(min(y - band[0], band[1] - y)) for y in CENTRES[::-1]]
    rows = [[_painted.py_func(channel, 0, 0, each) for channel in range(3)] for each in cover]
    return np.array(cover), np.array(rows, np.uint8)[:, None].repeat(FRAME_SIZE, axis=1)


@njit(cache=True, inline="always")
def _span(centre: float, reach: float) -> tuple[int, int]:
    """The pixels that a shape can colour, counted from the left or the top."""
    first, last = int((centre - reach) * FRAME_SIZE), int((centre + reach) * FRAME_SIZE)
    return max(first, 0), min(last + 1, FRAME_SIZE)


@njit(cache=True, nogil=True, error_model="numpy")
def _draw(states: FloatArray, cover: FloatArray, frames: Images) -> None:
    """Repaints the boxes around the paddle and the ball."""
    for index in range(len(states)):
        x, y, paddle = states[index, X], states[index, Y], states[index, PADDLE]
        frame = frames[index]
        for rows, columns in (
            (_span(1.0, PADDLE_HEIGHT), _span(paddle, HALF_PADDLE)),
            (_span(1 - y, RADIUS), _span(x, RADIUS)),
        ):
            for row in range(rows[0], rows[1]):
                if cover[row] == 1:
                    continue
                height = 1 - (row + 0.5) / FRAME_SIZE
                upright = _opacity(min(height, PADDLE_HEIGHT - height))
                for column in range(columns[0], columns[1]):
                    across = (column + 0.5) / FRAME_SIZE
                    of_paddle = upright * _opacity(HALF_PADDLE - abs(across - paddle))
                    of_ball = _opacity(RADIUS - math.sqrt((across - x) ** 2 + (height - y) ** 2))
                    frame[row, column, 0] = _painted(0, of_paddle, of_ball, cover[row])
                    frame[row, column, 1] = _painted(1, of_paddle, of_ball, cover[row])
                    frame[row, column, 2] = _painted(2, of_paddle, of_ball, cover[row])


@njit(cache=True, nogil=True, error_model="numpy")
def ball_in_rows(frames: Images, first: int, stop: int, sharp: bool) -> FloatArray:
    """For each frame: the pixels' worth of ball colour in these rows, and its sums of x and y.

    If `sharp`, a pixel counts wholly or not at all, so that a faint haze is no ball.
    """
    found = np.zeros((len(frames), 3))
    floor, scale = int(_REDNESS[0]), int(_REDNESS[1] - _REDNESS[0])
    for index in range(len(frames)):
        for row in range(first, stop):
            pixels = frames[index, row].reshape(-1)
            mass, moment = 0, 0
            for column in range(FRAME_SIZE):
                red: Any = np.int32(pixels[3 * column]) - np.int32(pixels[3 * column + 2]) - floor
                red = (2 * red > scale) * scale if sharp else max(red, 0)
                mass += red
                moment += red * column
            found[index, 0] += mass / scale
            found[index, 1] += (moment + mass / 2) / scale / FRAME_SIZE
            found[index, 2] += mass / scale * (1 - (row + 0.5) / FRAME_SIZE)
    return found


def first_row_beneath(band: Band) -> int:
    """The highest row below the band's middle: from here down, what shows is beneath it."""
    return round((1 - sum(band) / 2) * FRAME_SIZE)
