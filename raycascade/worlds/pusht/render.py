"""PushT frames. pygame rasterises them, because its pixels are gym-pusht's."""

import math
import os
import warnings
from collections.abc import Iterable, Sequence
from functools import cache

import numpy as np

from raycascade.arrays import Images
from raycascade.errors import RaycascadeError
from raycascade.records import sha256
from raycascade.worlds.pusht.geometry import FRAME_SIZE, PUSHER_RADIUS, WALLS, Point, block_outlines
from raycascade.worlds.pusht.view import copy_area

os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")
with warnings.catch_warnings(action="ignore"):  # pygame's import uses a deprecated API.
    import pygame

GOAL_POSE = (256.0, 256.0, math.pi / 4)
GOAL_COLOUR = (144, 238, 144)
WALL_COLOUR = (211, 211, 211)
BLOCK_EDGE, BLOCK_FILL = (119, 136, 153), (143, 163, 184)
PUSHER_EDGE, PUSHER_FILL = (65, 105, 225), (78, 126, 255)
CONTACT_COLOUR = (231, 76, 60)
STROKE_RADIUS = 2

Pixel = tuple[int, int]

_WALLS = WALLS.astype(int).tolist()
_FRAME = pygame.Rect(0, 0, FRAME_SIZE, FRAME_SIZE)
_WITHIN_WALLS = _FRAME.inflate(-20, -20)

# These slopes blend exactly in binary, so the frame does not depend on a platform's rounding.
KNOWN_CONTACTS = (((200, 200), (204, 201)), ((250, 300), (248, 304)), ((100, 120), (103, 123)))
KNOWN_STATE = (100.0, 120.0, 250.0, 300.0, 0.3)
KNOWN_FRAME_SHA256 = "7e7b881a067c52d4bb3de366c5d7aea486d04c13d2e2401ef08611abb473017f"


def _pixel(point: Point) -> Pixel:
    return round(point[0]), round(point[1])


def _area_around(pixels: list[Pixel], margin: int) -> pygame.Rect:
    """The part of it that is in the frame, which may be none."""
    xs, ys = zip(*pixels, strict=True)
    left, top = min(xs) - margin, min(ys) - margin
    area = pygame.Rect(left, top, max(xs) + margin + 1 - left, max(ys) + margin + 1 - top)
    return area.clip(_FRAME) or pygame.Rect(0, 0, 0, 0)


def _slices(area: pygame.Rect) -> tuple[slice, slice]:
    return slice(area.top, area.bottom), slice(area.left, area.right)


class Painter:
    """Draws into one reused buffer, and only what has moved: copy a frame to keep it."""

    def __init__(self) -> None:
        # Four bytes a pixel: pygame blends smooth lines wrongly on three.
        self._canvas = np.full((FRAME_SIZE, FRAME_SIZE, 4), 255, np.uint8)
        self._surface = pygame.image.frombuffer(self._canvas.data, (FRAME_SIZE, FRAME_SIZE), "RGBX")
        for outline in block_outlines(*GOAL_POSE):
            self._fill(list(map(_pixel, outline)), GOAL_COLOUR)
        for start, end in _WALLS:
            self._stroke(start, end, WALL_COLOUR)
        self._background = self._canvas.copy()
        self._is_wall = (self._canvas[..., :3] == WALL_COLOUR).all(axis=-1)
        self._background_frame = self._canvas[..., :3].copy()
        self._frame = self._background_frame.copy()
        self._read_only_frame = self._frame.view()
        self._read_only_frame.flags.writeable = False
        self._drawn: list[pygame.Rect] = []

    def paint(self, state: Sequence[float], contacts: Iterable[tuple[Point, Point]]) -> Images:
        _require_known_pixels()
        return self._paint(state, contacts)

    def _paint(self, state: Sequence[float], contacts: Iterable[tuple[Point, Point]]) -> Images:
        for place in map(_slices, self._drawn):
            self._canvas[place] = self._background[place]
            self._frame[place] = self._background_frame[place]
        self._drawn = [self._draw_block(state[2:]), self._draw_pusher(_pixel(state))]
        for area in self._drawn:
            if not _WITHIN_WALLS.contains(area):  # Walls lie on top.
                place = _slices(area)
                self._canvas[place][self._is_wall[place], :3] = WALL_COLOUR
        for start, end in contacts:
            ends = [_pixel(start), _pixel(end)]
            pygame.draw.aalines(self._surface, CONTACT_COLOUR, False, ends)
            self._drawn.append(_area_around(ends, 2))
        for area in self._drawn:
            copy_area(self._canvas, self._frame, *area)
        return self._read_only_frame

    def _draw_block(self, pose: Sequence[float]) -> pygame.Rect:
        bar, stem = (list(map(_pixel, outline)) for outline in block_outlines(*pose))
        for corners in bar, stem:
            self._fill(corners, BLOCK_FILL)
            for start, end in zip(corners, corners[1:] + corners[:1], strict=True):
                self._stroke(start, end, BLOCK_EDGE)
        return _area_around(bar + stem, 2 * STROKE_RADIUS)

    def _draw_pusher(self, centre: Pixel) -> pygame.Rect:
        pygame.draw.circle(self._surface, PUSHER_EDGE, centre, PUSHER_RADIUS)
        pygame.draw.circle(self._surface, PUSHER_FILL, centre, PUSHER_RADIUS - 4)
        return _area_around([centre], math.ceil(PUSHER_RADIUS))

    def _fill(self, corners: list[Pixel], colour: tuple[int, int, int]) -> None:
        pygame.draw.polygon(self._surface, colour, corners + corners[:1])

    def _stroke(self, start: Pixel, end: Pixel, colour: tuple[int, int, int]) -> None:
        """A thick line with round ends."""
        ends = (x0, y0), (x1, y1) = start, end
        pygame.draw.lines(self._surface, colour, False, ends, 2 * STROKE_RADIUS)
        # Unsigned offsets skew the band on one diagonal, as they do in gym-pusht.
        scale = STROKE_RADIUS / math.sqrt((x1 - x0) ** 2 + (y1 - y0) ** 2)
        dx, dy = round(abs(y1 - y0) * scale), round(abs(x1 - x0) * scale)
        band = [(x0 - dx, y0 - dy), (x0 + dx, y0 + dy), (x1 + dx, y1 + dy), (x1 - dx, y1 - dy)]
        pygame.draw.polygon(self._surface, colour, band)
        for centre in ends:
            pygame.draw.circle(self._surface, colour, centre, STROKE_RADIUS)


@cache
def _require_known_pixels() -> None:
    """pygame-ce installs itself under pygame's name, and draws other pixels."""
    frame = Painter()._paint(KNOWN_STATE, KNOWN_CONTACTS)
    if sha256(frame.tobytes()) != KNOWN_FRAME_SHA256:
        name = "pygame-ce" if getattr(pygame, "IS_CE", False) else "pygame"
        raise RaycascadeError(
            f"{name} {pygame.version.ver}, in {pygame.__path__[0]}, draws other pixels than "
            "pygame 2.6, so PushT's frames would be wrong. Replace it: "
            "pip uninstall --yes pygame-ce pygame && pip install 'pygame>=2.6,<2.7'"
        )
