"""The leaves of a tree, and which of them cover a box. A batch of boxes is a range of states × boxes."""

from collections.abc import Iterator

import numpy as np

from ..certificate.records import Tree
from ..control import tick
from ..numbers.ranges import Range

PAIRS = 2**14  # of a box and a node, at once
ONE_LEAF = Tree(np.array([-1]), np.zeros(1), np.array([-1]), np.array([-1]))


def columns(boxes: Range, chosen: np.ndarray) -> Range:
    return Range(boxes.low.take(chosen, axis=1), boxes.high.take(chosen, axis=1))


def inside(boxes: Range, outer: Range) -> np.ndarray:
    return np.logical_and.reduce((boxes.low >= outer.low) & (boxes.high <= outer.high))


def joined(*batches: Range) -> Range:
    return Range(np.hstack([x.low for x in batches]), np.hstack([x.high for x in batches]))


class Partition:
    """Leaves are numbered from 0 in preorder. `rows` gives each one's row in its proof's arrays."""

    def __init__(self, tree: Tree, whole: np.ndarray, within: Range | None = None) -> None:
        """With `within`, boxes inside it are covered only by leaves that cover it."""
        self.axes, self.cuts, self.right = tree.axes.astype(np.intp), tree.cuts.copy(), tree.right
        leaves = self.axes < 0
        self.numbers, self.rows = np.cumsum(leaves) - 1, tree.leaf[leaves]
        low, high = np.full((len(whole), len(leaves)), -np.inf), np.full((len(whole), len(leaves)), np.inf)
        nodes = np.zeros(1, np.intp)
        while len(nodes := nodes[~leaves[nodes]]):
            tick()
            axes, cuts, left, right = self.axes[nodes], self.cuts[nodes], nodes + 1, self.right[nodes]
            for ends in (low, high):
                ends[:, left] = ends[:, right] = ends[:, nodes]
            high[axes, left] = np.minimum(high[axes, left], cuts)
            low[axes, right] = np.maximum(low[axes, right], cuts)
            nodes = np.concatenate([left, right])
        self.regions = Range(low[:, leaves], high[:, leaves]).inward(whole[:, None])
        if within is not None:
            self.cuts[within.low[self.axes] >= tree.cuts] = -np.inf
            self.cuts[within.high[self.axes] <= tree.cuts] = np.inf

    def cover(self, boxes: Range) -> Iterator[tuple[np.ndarray, np.ndarray, Range]]:
        """In batches: a box, a leaf that covers it, and its part in that leaf's region, which is not empty."""
        count = boxes.low.shape[1]
        low, high = boxes.low.ravel(), boxes.high.ravel()
        waiting = [(np.arange(count), np.zeros(count, np.intp))] if count else []
        found: list[tuple[np.ndarray, np.ndarray]] = []
        while waiting:
            tick()
            box, node = waiting.pop()
            if len(box) > PAIRS:
                waiting += zip(np.array_split(box, 2), np.array_split(node, 2), strict=True)
                continue
            axis = self.axes[node]
            if np.count_nonzero(done := axis < 0):
                found.append((box[done], node[done]))
                box, node, axis = box[~done], node[~done], axis[~done]
            if len(box):
                cut, side = self.cuts[node], axis * count + box
                to_right = high[side] > cut
                left, right = np.flatnonzero(~to_right | (low[side] < cut)), np.flatnonzero(to_right)
                children = np.concatenate([node[left] + 1, self.right[node[right]]])
                waiting.append((box[np.concatenate([left, right])], children))
            if found and (not waiting or sum(len(box) for box, _ in found) >= PAIRS):
                box, node = map(np.concatenate, zip(*found, strict=True))
                found, leaf = [], self.numbers[node]
                parts = columns(boxes, box).cut(columns(self.regions, leaf))
                kept = np.flatnonzero(~(parts.low > parts.high).any(axis=0))
                yield box[kept], leaf[kept], columns(parts, kept)

    def parts(self, boxes: Range) -> tuple[np.ndarray, np.ndarray, Range]:
        """All of `cover` at once, in order of the leaves."""
        nothing = np.zeros(0, np.intp)
        box, leaf, parts = zip((nothing, nothing, columns(boxes, nothing)), *self.cover(boxes), strict=True)
        order = np.argsort(np.concatenate(leaf), kind="stable")
        return np.concatenate(box)[order], np.concatenate(leaf)[order], columns(joined(*parts), order)
