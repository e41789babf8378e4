"""Finding the episodes in a file of starts that does not name them."""

import numpy as np

from raycascade.arrays import FloatArray, IntArray

# A step counts as one of an episode up to so many times the upper quartile of all steps.
LONGEST_STEP = 3
NEIGHBOURS, MOST_CLUMPED_ROWS, LARGEST_CLUMP_SHARE = 6, 200_000, 0.2


def consecutive_rows(places: FloatArray) -> IntArray | None:
    """Each row's run, which ends at a long step. None if the next row is no nearer than any."""
    steps = np.linalg.norm(np.diff(places, axis=0), axis=1)
    shuffled = np.random.default_rng(0).permutation(places)
    near = np.median(np.linalg.norm(places - shuffled, axis=1)) / 2
    if not len(steps) or np.median(steps) > near:
        return None
    longest = min(near, LONGEST_STEP * np.quantile(steps, 0.75))
    return np.r_[0, np.cumsum(steps > longest)]


def connected_groups(places: FloatArray) -> IntArray | None:
    """Each row's clump, for rows in any order.

    None if one is large, as it is among independent rows in two dimensions or more.
    """
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components
    from scipy.spatial import KDTree

    count = len(places)
    if not NEIGHBOURS < count <= MOST_CLUMPED_ROWS:
        return None
    distances, neighbours = KDTree(places).query(places, NEIGHBOURS + 1, eps=1, workers=-1)
    rows, ranks = np.nonzero(distances <= LONGEST_STEP * np.quantile(distances[:, 1], 0.75))
    links = coo_array((np.ones(len(rows)), (rows, neighbours[rows, ranks])), (count, count))
    found = connected_components(links, directed=False)[1].astype(np.int64)
    return found if np.bincount(found).max() <= LARGEST_CLUMP_SHARE * count else None
