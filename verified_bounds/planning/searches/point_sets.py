"""Small sets of points that stand for larger ones."""

import math

import numpy as np

from verified_bounds.arithmetic.compiled.jit import Floats, Ints
from verified_bounds.proof.objective import Box
from verified_bounds.search.runs.worst_run import placed
from verified_bounds.search.trees import grid_counts

_CODE_BITS = 52
_MOST_BITS_PER_AXIS = 26


def diverse(points: Floats, scores: Floats, count: int) -> Ints:
    """The best-scoring point in each cell of the finest grid that has at most `count` occupied cells."""
    codes = _interleaved(points)
    ordered = np.sort(codes)
    # Neighbours in this order part at their highest differing bit.
    parting = np.sort(np.frexp(ordered[1:] ^ ordered[:-1])[1])[::-1]
    ranked = np.argsort(-scores, kind="stable")
    cells = codes[ranked] >> (parting[count - 1] if count <= len(parting) else 0)
    return ranked[np.sort(np.unique(cells, return_index=True)[1])]


def _interleaved(points: Floats) -> Ints:
    """Morton codes: each further bit halves the points' hull along the next axis."""
    points = points.clip(-1e300, 1e300)
    low, high = points.min(axis=0), points.max(axis=0)
    wide = np.flatnonzero(high - low > 1e-12 * np.abs(high))[:_CODE_BITS]
    codes = np.zeros(len(points), np.int64)
    bits = min(_CODE_BITS // max(len(wide), 1), _MOST_BITS_PER_AXIS)
    places = np.arange(bits)
    for number, axis in enumerate(wide):
        # The odd factor keeps points of a regular lattice off the edges, where rounding would scatter them.
        position = ((points[:, axis] - low[axis]) / (high[axis] - low[axis]) * 0.999713 * 2**bits).astype(
            np.int64
        )
        codes += (position[:, np.newaxis] >> places & 1) @ (1 << (places * len(wide) + number))
    return codes


def values_in(box: Box) -> float:
    """How many points the box holds: infinitely many unless each side is whole or a point."""
    sides = np.where(box.whole, box.high - box.low + 1, np.where(box.inner_low < box.inner_high, np.inf, 1))
    return float(sides.prod())


def lattice(box: Box, count: int, random: np.random.Generator) -> Floats:
    """About `count` evenly spread points, with the middle and the corners, or some corners if they are too many."""
    wide = box.inner_low < box.inner_high
    if not wide.any():
        return placed(box, np.zeros((1, len(wide))))
    if 2 ** int(wide.sum()) > count:
        position = random.integers(0, 2, (count, len(wide))).astype(float)
        position[0], position[1] = 0.0, 1.0
    else:
        counts = np.maximum(grid_counts(box.inner_low, box.inner_high, box.whole, count), 1 + wide)
        places = np.unravel_index(np.arange(math.prod(counts)), counts.tolist())
        position = np.column_stack(places) / np.maximum(counts - 1, 1)
    return np.unique(placed(box, np.vstack([position, np.full(len(wide), 0.5)])), axis=0)
