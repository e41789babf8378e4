"""The part of a frame that an encoder sees."""

from numba import njit

from raycascade.arrays import FloatArray, Images


@njit(cache=True)
def crop(frame: Images, centre: FloatArray, view: Images) -> None:
    """Fill `view` from around `centre` (x, y), repeating the frame's edge where it sticks out."""
    side, last = len(view), len(frame) - 1
    left, top = round(centre[0]) - side // 2, round(centre[1]) - side // 2
    for y in range(side):
        row = frame[min(max(top + y, 0), last)]
        for x in range(side):
            column = min(max(left + x, 0), last)
            for channel in range(3):
                view[y, x, channel] = row[column, channel]
