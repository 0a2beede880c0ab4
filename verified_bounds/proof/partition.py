"""Partitions of space as binary trees. Any tree covers every point, so a tree is a hint and needs no proof."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from verified_bounds.arithmetic.compiled.jit import Floats, Ints, inlined, kernel
from verified_bounds.arithmetic.rounding import INF
from verified_bounds.proof.objective import Box

LEAF = -1
DEEPEST = 4096


class Tree(NamedTuple):
    """Nodes in preorder: the left child of node i is i + 1. It takes x[axis] ≤ cut; the right one, x[axis] ≥ cut."""

    axis: Ints
    cut: Floats
    right: Ints


class Partition:
    def __init__(self, axis: Ints, cut: Floats) -> None:
        self.tree = Tree(axis, cut, np.zeros(len(axis), np.int64))
        if not _link(self.tree, np.empty((DEEPEST, 2), np.int64)):
            raise ValueError("the nodes do not form one tree of the allowed depth")

    @classmethod
    def whole(cls) -> "Partition":
        return cls(np.full(1, LEAF), np.zeros(1))

    def __len__(self) -> int:
        return len(self.tree.axis)

    @cached_property
    def leaves(self) -> Ints:
        return np.flatnonzero(self.tree.axis == LEAF)

    def regions(self, box: Box) -> tuple[Floats, Floats]:
        """Each node's closed part of a box. Some low end exceeds the high one where the part is empty."""
        low, high = np.empty((2, len(self), len(box.low)))
        low[0], high[0] = box.low, box.high
        _regions(self.tree, box.whole, low, high)
        return low, high

    def locate(self, points: Floats) -> Ints:
        """A leaf that holds each point."""
        nodes = np.zeros(len(points), np.int64)
        _locate(self.tree, points, nodes)
        return nodes

    def least_below(self, values: Floats) -> Floats:
        """Fill in each inner node with the least value of its leaves, in place."""
        _least_below(self.tree, values)
        return values

    def least_over(self, values: Floats, low: Floats, high: Floats) -> Floats:
        """For each box, the least value among leaves that cover it. `values` comes from `least_below`."""
        least = np.empty(len(low))
        _least_over(self.tree, values, low, high, np.empty(DEEPEST + 2, np.int64), least)
        return least


@inlined
def sides(tree: Tree, node: int, low: float, high: float) -> tuple[bool, bool]:
    """Which children are needed to cover [low, high] along the node's axis. One is enough for the cut itself."""
    goes_right = high > tree.cut[node]
    return low < tree.cut[node] or not goes_right, goes_right


@kernel
def _link(tree: Tree, waiting: Ints) -> bool:
    top, depth = 0, 0
    for node in range(len(tree.axis)):
        if tree.axis[node] != LEAF:
            depth += 1
            if depth >= len(waiting):
                return False
            waiting[top, 0], waiting[top, 1] = node, depth
            top += 1
        elif top == 0:
            return node == len(tree.axis) - 1
        else:
            top -= 1
            tree.right[waiting[top, 0]], depth = node + 1, waiting[top, 1]
    return False


@kernel
def _regions(tree: Tree, whole: Ints, low: Floats, high: Floats) -> None:
    for node in range(len(tree.axis)):
        axis, cut, right = tree.axis[node], tree.cut[node], tree.right[node]
        if axis != LEAF:
            for i in range(low.shape[1]):
                low[node + 1, i] = low[right, i] = low[node, i]
                high[node + 1, i] = high[right, i] = high[node, i]
            high[node + 1, axis] = min(high[node, axis], np.floor(cut) if whole[axis] else cut)
            low[right, axis] = max(low[node, axis], np.ceil(cut) if whole[axis] else cut)


@kernel
def _locate(tree: Tree, points: Floats, nodes: Ints) -> None:
    for i in range(len(points)):
        while tree.axis[nodes[i]] != LEAF:
            node = nodes[i]
            nodes[i] = tree.right[node] if points[i, tree.axis[node]] > tree.cut[node] else node + 1


@kernel
def _least_below(tree: Tree, values: Floats) -> None:
    for node in range(len(tree.axis) - 1, -1, -1):
        if tree.axis[node] != LEAF:
            values[node] = min(values[node + 1], values[tree.right[node]])


@kernel
def _least_over(tree: Tree, values: Floats, low: Floats, high: Floats, stack: Ints, least: Floats) -> None:
    for box in range(len(low)):
        least[box], stack[0], top = INF, 0, 1
        while top > 0:
            top -= 1
            node = stack[top]
            axis = tree.axis[node]
            if values[node] >= least[box]:
                continue
            if axis == LEAF:
                least[box] = values[node]
                continue
            left, right = sides(tree, node, low[box, axis], high[box, axis])
            stack[top] = tree.right[node]
            top += right
            stack[top] = node + 1
            top += left
