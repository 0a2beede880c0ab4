"""Builds and edits partitions."""

import numpy as np
from numpy.typing import NDArray

from verified_bounds.arithmetic.compiled.jit import Floats, Ints, kernel
from verified_bounds.proof.partition import LEAF, Partition

Mask = NDArray[np.bool_]


def middles(low: Floats, high: Floats, whole: Ints) -> tuple[Floats, Mask]:
    """Where to halve each side of each box, and whether that can be done."""
    middle = low / 2 + high / 2
    middle = np.where(whole, np.floor(middle) + 0.5, middle)
    return middle, (low < middle) & (middle < high) & (high - low > 1e-13 * np.abs(middle) + 1e-280)


def refined(
    partition: Partition,
    alive: Mask | None,
    nodes: Ints,
    low: Floats,
    high: Floats,
    whole: Ints,
    halvings: Ints,
) -> tuple[Partition, Ints]:
    """Halve side j of leaf nodes[i]'s box halvings[i, j] times, and drop the subtrees with no leaf alive.

    Also returns, for each new node, the old one that it came from.
    """
    axis, cut, right = partition.tree
    origin = np.arange(len(axis))
    if alive is not None:
        alive = partition.least_below(np.where(alive, 0.0, 1.0)) == 0.0
        origin = np.flatnonzero(alive & ((axis == LEAF) | (np.roll(alive, -1) & alive[right])))
    position = np.full(len(axis), -1)
    position[nodes] = np.arange(len(nodes))
    room = len(origin) + int((2 << halvings.sum(axis=1)).sum())
    new_axis, new_origin, new_cut = *np.empty((2, room), np.int64), np.empty(room)
    pending = np.empty((int(halvings.sum(axis=1).max(initial=0)) + 2, 3, len(whole)))
    size = _rebuild(
        axis,
        cut,
        origin,
        position,
        low,
        high,
        whole,
        halvings.astype(np.float64),
        pending,
        new_axis,
        new_cut,
        new_origin,
        0,
    )
    return Partition(new_axis[:size], new_cut[:size]), new_origin[:size]


def grid(low: Floats, high: Floats, whole: Ints, counts: Ints) -> Partition:
    """A box cut into counts[j] equal parts along side j."""
    room = 2 * int(counts.prod())
    axis, cut = np.empty(room, np.int64), np.empty(room)
    pending = np.empty((int(np.log2(counts).sum()) + len(counts) + 2, 3, len(whole)))
    pending[0] = low, high, counts
    size = _grow(pending, whole, axis, cut, 0)
    return Partition(axis[:size], cut[:size])


def grid_counts(low: Floats, high: Floats, whole: Ints, cells: int) -> Ints:
    """At most `cells` in all, shared equally among the sides that can be cut."""
    most = np.where(middles(low, high, whole)[1], np.where(whole, high - low + 1, np.inf), 1)
    counts = np.ones(len(low), np.int64)
    for done, side in enumerate(np.argsort(most)):
        counts[side] = max(1, min(most[side], int((cells / counts.prod()) ** (1 / (len(low) - done)) + 1e-9)))
    return counts


@kernel
def _grow(pending: Floats, whole: Ints, axis: Ints, cut: Floats, size: int) -> int:
    """Append the tree for the box pending[0] = (low, high, parts along each side), and return the new size."""
    top = 1
    while top > 0:
        box, side = pending[top - 1], 0
        for j in range(len(whole)):
            if whole[j]:
                box[2, j] = min(box[2, j], box[1, j] - box[0, j] + 1.0)
            side = j if box[2, j] > box[2, side] else side
        parts = box[2, side]
        axis[size], cut[size], size, top = LEAF, 0.0, size + 1, top - 1
        if parts > 1.0:
            left = np.floor(parts / 2.0)
            at = box[0, side] * (1.0 - left / parts) + box[1, side] * (left / parts)
            at = np.floor(at) + 0.5 if whole[side] else at
            axis[size - 1], cut[size - 1] = side, at
            for row in range(3):
                for j in range(len(whole)):
                    pending[top + 1, row, j] = box[row, j]
            box[0, side], box[2, side] = at + 0.5 * whole[side], parts - left
            pending[top + 1, 1, side], pending[top + 1, 2, side] = at - 0.5 * whole[side], left
            top += 2
    return size


@kernel
def _rebuild(
    axis: Ints, cut: Floats, kept: Ints, position: Ints, low: Floats, high: Floats, whole: Ints, halvings: Floats,
    pending: Floats, new_axis: Ints, new_cut: Floats, origin: Ints, size: int,
) -> int:  # fmt: skip
    for node in kept:
        begin, box = size, position[node]
        if box < 0:
            new_axis[size], new_cut[size], size = axis[node], cut[node], size + 1
        else:
            for j in range(len(whole)):
                pending[0, 0, j], pending[0, 1, j], pending[0, 2, j] = (
                    low[box, j],
                    high[box, j],
                    2.0 ** halvings[box, j],
                )
            size = _grow(pending, whole, new_axis, new_cut, size)
        for new in range(begin, size):
            origin[new] = node
    return size
