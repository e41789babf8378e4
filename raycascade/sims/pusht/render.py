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
from raycascade.sims.pusht.geometry import FRAME_SIZE, PUSHER_RADIUS, WALLS, Point, block_outlines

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

_WALLS = WALLS.tolist()

# These slopes blend exactly in binary, so the frame does not depend on a platform's rounding.
KNOWN_CONTACTS = (((200, 200), (204, 201)), ((250, 300), (248, 304)), ((100, 120), (103, 123)))
KNOWN_STATE = (100.0, 120.0, 250.0, 300.0, 0.3)
KNOWN_FRAME_SHA256 = "7e7b881a067c52d4bb3de366c5d7aea486d04c13d2e2401ef08611abb473017f"


def _pixel(point: Point) -> tuple[int, int]:
    return round(point[0]), round(point[1])


class Painter:
    """Draws into one reused buffer: copy a frame to keep it."""

    def __init__(self) -> None:
        # Four bytes a pixel: pygame blends smooth lines wrongly on three.
        self._frame = np.full((FRAME_SIZE, FRAME_SIZE, 4), 255, np.uint8)
        self._surface = pygame.image.frombuffer(self._frame.data, (FRAME_SIZE, FRAME_SIZE), "RGBX")
        for outline in block_outlines(*GOAL_POSE):
            self._fill(outline, GOAL_COLOUR)
        self._background = self._frame.copy()

    def paint(self, state: Sequence[float], contacts: Iterable[tuple[Point, Point]]) -> Images:
        _require_known_pixels()
        return self._paint(state, contacts)

    def _paint(self, state: Sequence[float], contacts: Iterable[tuple[Point, Point]]) -> Images:
        self._frame[:] = self._background
        for outline in block_outlines(*state[2:]):
            self._fill(outline, BLOCK_FILL)
            for start, end in zip(outline, outline[1:] + outline[:1], strict=True):
                self._stroke(start, end, BLOCK_EDGE)
        pygame.draw.circle(self._surface, PUSHER_EDGE, _pixel(state), PUSHER_RADIUS)
        pygame.draw.circle(self._surface, PUSHER_FILL, _pixel(state), PUSHER_RADIUS - 4)
        for start, end in _WALLS:
            self._stroke(start, end, WALL_COLOUR)
        for start, end in contacts:
            pygame.draw.aalines(self._surface, CONTACT_COLOUR, False, [_pixel(start), _pixel(end)])
        return self._frame[..., :3]

    def _fill(self, outline: list[Point], colour: tuple[int, int, int]) -> None:
        pygame.draw.polygon(self._surface, colour, [_pixel(p) for p in outline + outline[:1]])

    def _stroke(self, start: Point, end: Point, colour: tuple[int, int, int]) -> None:
        """A thick line with round ends."""
        ends = (x0, y0), (x1, y1) = _pixel(start), _pixel(end)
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
