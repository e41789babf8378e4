"""PushT frames, with pygame's pixels, which are gym-pusht's."""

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
from raycascade.worlds.pusht.quick_block import STROKE_RADIUS, band, draw_block
from raycascade.worlds.pusht.view import as_rows, copy_area

os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")
with warnings.catch_warnings(action="ignore"):  # pygame's import uses a deprecated API.
    import pygame

GOAL_POSE = (256.0, 256.0, math.pi / 4)
GOAL_COLOUR = (144, 238, 144)
WALL_COLOUR = (211, 211, 211)
BLOCK_EDGE, BLOCK_FILL = (119, 136, 153), (143, 163, 184)
PUSHER_EDGE, PUSHER_FILL = (65, 105, 225), (78, 126, 255)
CONTACT_COLOUR = (231, 76, 60)

Pixel = tuple[int, int]

_WALLS = WALLS.astype(int).tolist()
_FRAME = pygame.Rect(0, 0, FRAME_SIZE, FRAME_SIZE)
_NOWHERE = pygame.Rect(0, 0, 0, 0)
_WITHIN_WALLS = _FRAME.inflate(-20, -20)
_UNCUT = _FRAME.inflate(-2, -2)
_BLOCK_COLOURS = tuple(np.array([BLOCK_FILL, BLOCK_EDGE], np.uint8))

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
    return area.clip(_FRAME) or _NOWHERE


def _slices(area: pygame.Rect) -> tuple[slice, slice]:
    return slice(area.top, area.bottom), slice(area.left, area.right)


class Painter:
    """Draws into one reused buffer, and only what has moved: copy a frame to keep it."""

    def __init__(self, *, has_short_cuts: bool) -> None:
        self._has_short_cuts = has_short_cuts
        self._frame = np.full((FRAME_SIZE, FRAME_SIZE, 3), 255, np.uint8)
        self._surface = pygame.image.frombuffer(self._frame.data, _FRAME.size, "RGB")
        # pygame blends smooth lines wrongly unless a pixel has four bytes.
        self._blending = pygame.Surface(_FRAME.size, depth=32)
        for outline in block_outlines(*GOAL_POSE):
            self._fill(list(map(_pixel, outline)), GOAL_COLOUR)
        for start, end in _WALLS:
            self._stroke(start, end, WALL_COLOUR)
        self._rows = as_rows(self._frame)
        self._background = self._rows.copy()
        self._is_wall = (self._frame == WALL_COLOUR).all(axis=-1)
        self._read_only_frame = self._frame.view()
        self._read_only_frame.flags.writeable = False
        self._drawn: list[pygame.Rect] = []

    def paint(self, state: Sequence[float], contacts: Iterable[tuple[Point, Point]]) -> Images:
        _require_known_pixels()
        return self._paint(state, contacts)

    def _paint(self, state: Sequence[float], contacts: Iterable[tuple[Point, Point]]) -> Images:
        for area in self._drawn:
            copy_area(self._background, self._rows, *area)
        self._drawn = [self._draw_block(state[2:]), self._draw_pusher(_pixel(state))]
        for area in self._drawn:
            if not _WITHIN_WALLS.contains(area):  # Walls lie on top.
                place = _slices(area)
                self._frame[place][self._is_wall[place]] = WALL_COLOUR
        for start, end in contacts:
            self._drawn.append(self._draw_contact([_pixel(start), _pixel(end)]))
        return self._read_only_frame

    def _draw_contact(self, ends: list[Pixel]) -> pygame.Rect:
        area = _area_around(ends, 2)
        self._blending.blit(self._surface, area, area)
        pygame.draw.aalines(self._blending, CONTACT_COLOUR, False, ends)
        self._surface.blit(self._blending, area, area)
        return area

    def _draw_block(self, pose: Sequence[float]) -> pygame.Rect:
        bar, stem = (list(map(_pixel, outline)) for outline in block_outlines(*pose))
        area = _area_around(bar + stem, 2 * STROKE_RADIUS)
        if self._has_short_cuts and area and _UNCUT.contains(area):
            draw_block(self._rows, np.array((bar, stem)), *_BLOCK_COLOURS)
            return area
        for corners in bar, stem:
            self._fill(corners, BLOCK_FILL)
            for start, end in zip(corners, corners[1:] + corners[:1], strict=True):
                self._stroke(start, end, BLOCK_EDGE)
        return area

    def _draw_pusher(self, centre: Pixel) -> pygame.Rect:
        area = pygame.draw.circle(self._surface, PUSHER_EDGE, centre, PUSHER_RADIUS)
        pygame.draw.circle(self._surface, PUSHER_FILL, centre, PUSHER_RADIUS - 4)
        return area or _NOWHERE

    def _fill(self, corners: list[Pixel], colour: tuple[int, int, int]) -> None:
        pygame.draw.polygon(self._surface, colour, corners + corners[:1])

    def _stroke(self, start: Pixel, end: Pixel, colour: tuple[int, int, int]) -> None:
        """A thick line with round ends."""
        ends = start, end
        pygame.draw.lines(self._surface, colour, False, ends, 2 * STROKE_RADIUS)
        pygame.draw.polygon(self._surface, colour, band(*start, *end).tolist())
        for centre in ends:
            pygame.draw.circle(self._surface, colour, centre, STROKE_RADIUS)


@cache
def _require_known_pixels() -> None:
    """pygame-ce installs itself under pygame's name, and draws other pixels."""
    frame = Painter(has_short_cuts=False)._paint(KNOWN_STATE, KNOWN_CONTACTS)
    if sha256(frame.tobytes()) != KNOWN_FRAME_SHA256:
        name = "pygame-ce" if getattr(pygame, "IS_CE", False) else "pygame"
        raise RaycascadeError(
            f"{name} {pygame.version.ver}, in {pygame.__path__[0]}, draws other pixels than "
            "pygame 2.6, so PushT's frames would be wrong. Replace it: "
            "pip uninstall --yes pygame-ce pygame && pip install 'pygame>=2.6,<2.7'"
        )
