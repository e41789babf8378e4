"""From frames to the ball's and the paddle's positions, and back."""

from dataclasses import dataclass, fields
from functools import cached_property
from typing import Self

import numpy as np
from numba import njit

from raycascade.arrays import Arrays, FloatArray, Images, IntArray
from raycascade.errors import RaycascadeError

BALL, PADDLE = range(2)
SIGHTING = SHOWING, SEEN_X, SEEN_Y, SEEN_PADDLE = tuple(range(4))
"""The share of the ball that shows, its centre if any does, and the paddle's x."""

_REACH, _FINE = 10, 8
"""A shape is kept for so many pixels around its centre, in so many steps to a pixel."""
_HEIGHTS, _FAINT, _LEAST_AREA = 2048, 0.02, 0.1
_SAMPLE, _SHAPE_SAMPLE, _CHUNK = 2000, 8000, 4096


@dataclass(frozen=True)
class Detector:
    background: Images
    colours: FloatArray
    """(2, 3): what each object adds to the background where it is opaque."""
    clearness: FloatArray
    """How much of an object each row lets through."""
    shapes: FloatArray
    """(2, n, n): each object's opacity around its centre."""
    paddle_y: FloatArray

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> Self:
        return cls(*(np.array(arrays[field.name]) for field in fields(cls)))

    def locate(self, frames: Images) -> FloatArray:
        """(n, size, size, 3) -> (n, 4) sightings."""
        rows, across = _rows(frames, self.background, self._unmixing)
        areas = rows.sum(axis=2)
        heights, expected = self._expected_rows
        sightings = np.zeros((len(frames), len(SIGHTING)))
        sightings[:, [SEEN_X, SEEN_PADDLE]] = across / np.maximum(areas, 1e-9)
        seen = areas[:, BALL] >= _LEAST_AREA
        sightings[seen, SHOWING] = areas[seen, BALL] / self._ball_area
        sightings[seen, SEEN_Y] = heights[_best_match(rows[seen, BALL], expected)]
        return sightings

    def showing(self) -> FloatArray:
        """The share of the ball that `locate` would see at evenly spaced heights from 0 to 1."""
        areas = self._expected_rows[1].sum(axis=1)
        return (areas >= _LEAST_AREA) * areas / self._ball_area

    def pictures(self, places: FloatArray) -> Images:
        """(n, 3): the ball's x and y, and the paddle's x."""
        paddle_ys = np.full(len(places), self.paddle_y[0])
        centres = np.column_stack([places, paddle_ys]).reshape(-1, 2, 2)
        frames = np.repeat(self.background[None], len(places), axis=0)
        _paint(frames, centres, self.colours, self.clearness, self.shapes)
        return frames

    @cached_property
    def _unmixing(self) -> FloatArray:
        return np.linalg.pinv(self.colours)

    @cached_property
    def _ball_area(self) -> float:
        return float(self.shapes[BALL].sum()) / _FINE**2

    @cached_property
    def _expected_rows(self) -> tuple[FloatArray, FloatArray]:
        """Heights, and how much ball each row shows at each. So a sliver gives the centre."""
        size = len(self.clearness)
        heights = (np.arange(_HEIGHTS) + 0.5) / _HEIGHTS
        offsets = np.arange(size) + 0.5 - (1 - heights[:, None]) * size
        steps = (np.arange(2 * _REACH * _FINE) + 0.5) / _FINE - _REACH
        widths = self.shapes[BALL].sum(axis=1) / _FINE
        return heights, np.interp(offsets, steps, widths, 0, 0) * self.clearness


def learn_detector(frames: Images, actions: IntArray, rng: np.random.Generator) -> Detector:
    """From (episodes, steps + 1, size, size, 3) and (episodes, steps)."""
    flat = frames.reshape(-1, *frames.shape[2:])
    sample = flat[rng.choice(len(flat), _SAMPLE, replace=False)]
    background = np.median(sample, axis=0).astype(np.uint8)
    colours = _colours(sample.astype(np.int16) - background)
    rows, across = _rows(flat, background, np.linalg.pinv(colours))
    areas = np.maximum(rows.sum(axis=2), 1e-9)
    size = len(background)
    down = rows @ (np.arange(size) + 0.5) / size
    centres = np.stack([across / areas, 1 - down / areas], axis=-1)

    # The paddle is the object whose motion the actions explain.
    moves = np.diff(centres[..., 0].reshape(*frames.shape[:2], 2), axis=1)
    explained = np.var([moves[actions == each].mean(axis=0) for each in np.unique(actions)], axis=0)
    order = np.argsort(explained / moves.var(axis=(0, 1)))
    colours, areas, centres = colours[order], areas[:, order], centres[:, order]

    unmixing = np.linalg.pinv(colours)
    shapes = []
    for which in (BALL, PADDLE):
        whole = np.flatnonzero(areas[:, which] > 0.98 * np.quantile(areas[:, which], 0.98))
        chosen = rng.permutation(whole)[:_SHAPE_SAMPLE]
        shapes.append(_shape(flat, chosen, centres[:, which], background, unmixing[:, which]))
    paddle_y = np.median(centres[:, PADDLE, 1], keepdims=True)
    clearness = _clearness(flat, background, unmixing)
    return Detector(background, colours, clearness, np.array(shapes), paddle_y)


def _colours(changes: IntArray) -> FloatArray:
    """The commonest change to a pixel, and the commonest in another direction."""
    pixels = changes.reshape(-1, 3)
    found, counts = np.unique(pixels[pixels.any(axis=1)], axis=0, return_counts=True)
    found = found[np.argsort(-counts, kind="stable")].astype(np.float64)
    directions = found / np.linalg.norm(found, axis=1, keepdims=True)
    others = found[directions @ directions[0] < 0.9] if len(found) else found
    if not len(others):
        raise RaycascadeError("The frames do not show two moving objects. Does the band hide one?")
    return np.array([found[0], others[0]])


@njit(cache=True, inline="always")
def _opacity(
    frame: Images, background: Images, row: int, column: int, weights: FloatArray
) -> float:
    total = 0.0
    for channel in range(3):
        change = np.int32(frame[row, column, channel]) - np.int32(background[row, column, channel])
        total += change * weights[channel]
    return total if total > _FAINT else 0.0


@njit(cache=True, inline="always")
def _differs(a: Images, b: Images) -> bool:
    ours, theirs = a.reshape(-1), b.reshape(-1)
    bits = np.uint8(0)
    for index in range(len(ours)):
        bits |= ours[index] ^ theirs[index]
    return bool(bits)


@njit(cache=True, nogil=True)
def _rows(
    frames: Images, background: Images, unmixing: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """Each object's area in each row, (n, 2, size), and its area-weighted sum of x, (n, 2)."""
    size = len(background)
    rows = np.zeros((len(frames), 2, size))
    across = np.zeros((len(frames), 2))
    for index in range(len(frames)):
        for row in range(size):
            if not _differs(frames[index, row], background[row]):
                continue
            for which in range(2):
                weights = unmixing[:, which]
                for column in range(size):
                    opacity = _opacity(frames[index], background, row, column, weights)
                    rows[index, which, row] += opacity
                    across[index, which] += opacity * (column + 0.5) / size
    return rows, across


@njit(cache=True, nogil=True)
def _clearness(frames: Images, background: Images, unmixing: FloatArray) -> FloatArray:
    """The greatest opacity that each row has ever shown."""
    most = np.zeros(len(background))
    weights = unmixing.sum(axis=1)
    for index in range(len(frames)):
        frame = frames[index]
        for row in range(len(most)):
            if most[row] < 1 and _differs(frame[row], background[row]):
                for column in range(len(most)):
                    most[row] = max(most[row], _opacity(frame, background, row, column, weights))
    return np.minimum(most, 1)


@njit(cache=True, inline="always")
def _near(centre: float, size: int) -> range:
    first = int(centre * size) - _REACH + 1
    return range(max(first, 0), min(first + 2 * _REACH - 1, size))


@njit(cache=True, inline="always")
def _cell(pixel: int, centre: float, size: int) -> int:
    return int((pixel + 0.5 - centre * size + _REACH) * _FINE)


@njit(cache=True, nogil=True)
def _shape(
    frames: Images, chosen: IntArray, centres: FloatArray, background: Images, weights: FloatArray
) -> FloatArray:
    """The mean opacity at each offset from the centre, over the chosen frames."""
    sums, counts = np.zeros((2, 2 * _REACH * _FINE, 2 * _REACH * _FINE))
    size = len(background)
    for index in chosen:
        x, down = centres[index, 0], 1 - centres[index, 1]
        for row in _near(down, size):
            for column in _near(x, size):
                cell = _cell(row, down, size), _cell(column, x, size)
                sums[cell] += _opacity(frames[index], background, row, column, weights)
                counts[cell] += 1
    return sums / np.maximum(counts, 1)


@njit(cache=True, nogil=True)
def _paint(
    frames: Images,
    centres: FloatArray,
    colours: FloatArray,
    clearness: FloatArray,
    shapes: FloatArray,
) -> None:
    size = len(clearness)
    for index in range(len(frames)):
        for which in (PADDLE, BALL):
            x, down = centres[index, which, 0], 1 - centres[index, which, 1]
            for row in _near(down, size):
                for column in _near(x, size):
                    opacity = shapes[which, _cell(row, down, size), _cell(column, x, size)]
                    if not opacity:
                        continue
                    for channel in range(3):
                        value = frames[index, row, column, channel]
                        value += opacity * clearness[row] * colours[which, channel]
                        frames[index, row, column, channel] = min(max(round(value), 0), 255)


@njit(cache=True, nogil=True)
def _best_match(rows: FloatArray, expected: FloatArray) -> IntArray:
    """The nearest of the expected, among those within reach of the fullest row."""
    best = np.zeros(len(rows), np.int64)
    size = rows.shape[1]
    per_row = len(expected) // size
    for index in range(len(rows)):
        seen = rows[index]
        least = np.inf
        fullest = seen.argmax()
        near = max(fullest - 2 * _REACH, 0), min(fullest + 2 * _REACH, size)
        lowest = (size - fullest - _REACH) * per_row
        highest = lowest + 2 * _REACH * per_row
        stride = 8
        for _ in range(2):  # Coarsely, and then around the best.
            for height in range(max(lowest, 0), min(highest, len(expected)), stride):
                error = 0.0
                for row in range(near[0], near[1]):
                    error += (seen[row] - expected[height, row]) ** 2
                if error < least:
                    best[index], least = height, error
            lowest, highest = best[index] - stride, best[index] + stride
            stride = 1
    return best
