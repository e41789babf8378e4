"""States that are equal in so many digits that chance is no explanation."""

import numpy as np

from raycascade.arrays import BoolArray, FloatArray, IntArray

GRID_DECIMALS = 3


def exact_copies(ours: FloatArray, theirs: FloatArray) -> IntArray:
    """Our rows that equal one of theirs. A file may have been through float32.

    Separate episodes meet on a grid or at a limit, so a copy must agree in numbers that lie on no
    grid and that no other row has: in one to all its digits, or in two to float32's.
    """
    size = min(ours.shape[1], theirs.shape[1])
    ours, theirs = ours[:, :size], theirs[:, :size]
    rounded = theirs.astype(np.float32) + 0  # Without negative zeros.
    is_alone = np.stack([_is_alone(column) for column in rounded.T], axis=1)
    is_telling = _is_off_the_grid(theirs) & is_alone
    rows_of = {rounded[row].tobytes(): row for row in np.flatnonzero(is_telling.any(axis=1))}

    def is_copy(state: FloatArray) -> bool:
        row = rows_of.get((state.astype(np.float32) + 0).tobytes())
        if row is None:
            return False
        is_double = state != rounded[row]
        is_equal_double = is_double & (state == theirs[row])
        return bool(is_telling[row].sum() >= 2 or (is_telling[row] & is_equal_double).any())

    return np.flatnonzero(list(map(is_copy, ours)))


def _is_off_the_grid(values: FloatArray) -> BoolArray:
    return ~np.isclose(values, values.round(GRID_DECIMALS), rtol=2e-7, atol=1e-9)


def _is_alone(column: FloatArray) -> BoolArray:
    _, places, counts = np.unique(column, return_inverse=True, return_counts=True)
    return counts[places] == 1
