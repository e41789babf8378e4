"""Frames on their way to a device, without their repeats. Nothing is lost.

Each row is cut into tiles, and a tile that equals the one above it is not kept again. Drawn scenes
shrink to about a sixth, and are put together in the one copy that a device needs anyway.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from raycascade.arrays import Images
from raycascade.lazy import lazy_kernel

SMALLEST_TILE_BYTES = 64


@dataclass(frozen=True)
class TiledFrames:
    tiles: NDArray[np.uint8]
    """(tiles, bytes)."""
    places: NDArray[np.int32]
    """(frames, tiles of a frame): the tile that belongs in each place."""
    frame_shape: tuple[int, ...]

    @classmethod
    def of(cls, frames: Iterable[Images], count: int) -> Self:
        """Each of `count` frames is read as it comes, while the processor's cache still has it."""
        remaining = iter(frames)
        first = next(remaining)
        shape, row_bytes = first.shape, first[0].size
        sizes = range(SMALLEST_TILE_BYTES, row_bytes)
        tile_bytes = next((size for size in sizes if row_bytes % size == 0), row_bytes)
        word = np.uint64 if tile_bytes % 8 == 0 else np.uint8
        places = np.empty((count, first.size // tile_bytes), np.int32)
        # Room for every tile: pages that stay unused cost nothing.
        tiles = np.empty((places.size, tile_bytes), np.uint8)
        kept, words = 0, tiles.view(word)
        for frame, own in zip(chain([first], remaining), places, strict=True):
            if frame.shape != shape:
                raise ValueError(f"Expected a frame of shape {shape}, got {frame.shape}.")
            new = np.ascontiguousarray(frame, np.uint8).reshape(-1, tile_bytes).view(word)
            kept = _add_frame(new, row_bytes // tile_bytes, words, kept, own)
        return cls(tiles[:kept], places, shape)

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        if len(parts) == 1:
            return parts[0]
        offsets = np.cumsum([0, *(len(part.tiles) for part in parts[:-1])]).tolist()
        places = [part.places + offset for part, offset in zip(parts, offsets, strict=True)]
        tiles = np.concatenate([part.tiles for part in parts])
        return replace(parts[0], tiles=tiles, places=np.concatenate(places))

    @property
    def shape(self) -> tuple[int, ...]:
        return len(self), *self.frame_shape

    @property
    def dtype(self) -> np.dtype[np.uint8]:
        return self.tiles.dtype

    def __len__(self) -> int:
        return len(self.places)

    def __getitem__(self, frames: slice) -> Self:
        return replace(self, places=self.places[frames])

    def copy_to(self, frames: Images) -> None:
        """Into a contiguous array of this shape."""
        by_tile = frames.reshape(*self.places.shape, -1, copy=False)
        # In its default mode, `take` goes through a buffer.
        self.tiles.take(self.places, axis=0, out=by_tile, mode="clip")

    def whole(self) -> Images:
        frames = np.empty(self.shape, np.uint8)
        self.copy_to(frames)
        return frames


@lazy_kernel
def _add_frame(
    frame: NDArray[Any], per_row: int, tiles: NDArray[Any], kept: int, places: NDArray[np.int32]
) -> int:
    """Adds to the `kept` tiles, and fills in the frame's `places`. Returns how many are kept."""
    # Unsigned indices need no check for negative ones.
    words = np.uintp(frame.shape[1])
    for index in range(np.uintp(len(frame))):
        above = np.uintp(index - per_row)
        is_new = index < per_row
        if not is_new:
            for word in range(words):
                is_new |= frame[index, word] != frame[above, word]
        if is_new:
            for word in range(words):
                tiles[np.uintp(kept), word] = frame[index, word]
            places[index] = kept
            kept += 1
        else:
            places[index] = places[above]
    return kept
