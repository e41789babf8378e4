"""Frames on their way to a device, without their repeats. Nothing is lost.

Each row is cut into tiles, and a tile that equals the one above it is not kept again. Drawn scenes
shrink to about a seventh, and are put together in the one copy that a device needs anyway.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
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
    def of(cls, frames: Images) -> Self:
        """From (frames, height, width, 3)."""
        row_bytes = frames[0, 0].size
        sizes = range(SMALLEST_TILE_BYTES, row_bytes)
        tile_bytes = next((size for size in sizes if row_bytes % size == 0), row_bytes)
        every_tile = np.require(frames, np.uint8, ["C", "W"]).reshape(-1, tile_bytes)
        words = every_tile.view(np.uint64) if tile_bytes % 8 == 0 else every_tile
        kept, places = _without_repeats(words, row_bytes // tile_bytes)
        return cls(every_tile.take(kept, axis=0), places.reshape(len(frames), -1), frames.shape[1:])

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
def _without_repeats(
    tiles: NDArray[Any], per_row: int
) -> tuple[NDArray[np.int32], NDArray[np.int32]]:
    """Which tiles to keep, and each tile's number among those."""
    kept, places = np.empty(len(tiles), np.int32), np.empty(len(tiles), np.int32)
    count = 0
    # Unsigned indices need no check for negative ones.
    for index in range(np.uintp(len(tiles))):
        differs = True
        above = np.uintp(index - per_row)
        if index >= per_row:
            differs = False
            for word in range(np.uintp(tiles.shape[1])):
                differs |= tiles[index, word] != tiles[above, word]
        if differs:
            kept[count], places[index] = index, count
            count += 1
        else:
            places[index] = places[above]
    return kept[:count], places
