"""Binary trees that cut up the state space, and the bounds that a proof gives on the start region."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from .archive import Arrays, require
from .ranges import EVERYTHING, INF, Box, ceil, floor
from .system import Side

LEAF = -1


class Tree:
    """Nodes in preorder. The left child of node i is i + 1 and takes x[axis] ≤ cut; the right takes x[axis] ≥ cut."""

    def __init__(self, nodes: Iterator[tuple[int, float]], states: Sequence[Side]) -> None:
        """Takes one whole tree from `nodes`."""
        self.nodes: list[tuple[int, float]] = []
        self.right: dict[int, int] = {}
        self.regions: dict[int, Box] = {}  # by leaf, in preorder
        waiting: list[tuple[int | None, Box, int]] = [(None, (EVERYTHING,) * len(states), 0)]
        while waiting:
            (parent, box, depth), node = waiting.pop(), len(self.nodes)
            self.nodes.append(next(nodes))
            axis, cut = self.nodes[node]
            if parent is not None:
                self.right[parent] = node
            if axis == LEAF:
                self.regions[node] = box
                continue
            require(0 <= axis < len(states) and depth < 4095, "a tree is too deep, or an axis is not a state")
            (low, high), whole = box[axis], states[axis].whole
            sides = (
                (max(low, ceil(cut) if whole else cut), high),
                (low, min(high, floor(cut) if whole else cut)),
            )
            right, left = ((*box[:axis], side, *box[axis + 1 :]) for side in sides)
            waiting += [(node, right, depth + 1), (None, left, depth + 1)]

    def children(self, node: int, box: Box) -> tuple[int, ...]:
        """Those that are needed to cover a box. One is enough for the cut itself."""
        axis, cut = self.nodes[node]
        low, high = box[axis]
        return (
            (node + 1,)
            if high <= cut
            else (self.right[node],)
            if low >= cut
            else (node + 1, self.right[node])
        )

    def cover(self, box: Box) -> dict[int, Box]:
        """Leaves, and their parts of the box, which together hold each of its points."""
        parts, stack = {}, [0]
        while stack:
            if (node := stack.pop()) in self.right:
                stack += self.children(node, box)
            elif part := common(box, self.regions[node]):
                parts[node] = part
        return parts


def single_leaf(states: Sequence[Side]) -> Tree:
    return Tree(iter([(LEAF, 0.0)]), states)


def by_step(trees: Sequence[Tree], states: Sequence[Side]) -> dict[int, Tree]:
    """Steps beyond the trees have a single leaf."""
    leaf = single_leaf(states)
    return defaultdict(lambda: leaf, enumerate(trees))


def common(a: Box, b: Box) -> Box | None:
    part = []
    for (a_low, a_high), (b_low, b_high) in zip(a, b, strict=False):
        if a_low > b_high or b_low > a_high or b_low > b_high:
            return None
        part.append((a_low if a_low > b_low else b_low, a_high if a_high < b_high else b_high))
    return tuple(part)


def halves(box: Box, states: Sequence[Side], turn: int) -> list[Box]:
    """The box cut in two, along each of its wide sides in turn."""
    wide = [axis for axis, (low, high) in enumerate(box) if 1e-12 * abs(high) < high - low < INF]
    if not wide:
        return [box]
    axis = wide[turn % len(wide)]
    low, high = box[axis]
    cut = low / 2 + high / 2
    counted = states[axis].whole and all(end == floor(end) and abs(end) < 2**50 for end in (low, high))
    sides = [(low, floor(cut)), (floor(cut) + 1, high)] if counted else [(low, cut), (cut, high)]
    return [(*box[:axis], side, *box[axis + 1 :]) for side in sides]


def read_trees(arrays: Arrays, states: Sequence[Side], most: int) -> list[Tree]:
    axes = arrays.get("axes", "int16", None)
    cuts = iter(arrays.get("cuts", "float64", len(axes) - axes.count(LEAF)))
    nodes, trees, used = iter([(axis, 0.0 if axis == LEAF else next(cuts)) for axis in axes]), list[Tree](), 0
    while used < len(axes):
        trees.append(Tree(nodes, states))
        used += len(trees[-1].nodes)
    require(1 <= len(trees) <= most, "the number of trees")
    return trees


class Landscape(NamedTuple):
    """Every run from `pieces[leaf]` returns at least `values[leaf]`. The pieces are the tree's cover of `start`."""

    tree: Tree
    start: Box
    pieces: dict[int, Box]
    values: dict[int, float]

    @classmethod
    def flat(cls, states: Sequence[Side], value: float) -> "Landscape":
        start = tuple(state.outer for state in states)
        return cls(single_leaf(states), start, {0: start}, {0: value})

    def least_over(self, box: Box) -> float:
        """For a part of the start box."""
        least, stack = INF, [0]
        while stack:
            if (node := stack.pop()) in self.tree.right:
                ours = self.tree.children(node, self.start)
                stack += self.tree.children(node, box) if len(ours) == 2 else ours
            elif node in self.pieces and common(box, self.pieces[node]):
                least = min(least, self.values[node])
        return least

    def raised_by(self, other: "Landscape") -> "Landscape":
        values = {leaf: max(self.values[leaf], other.least_over(box)) for leaf, box in self.pieces.items()}
        return self._replace(values=values)

    @property
    def bound(self) -> float:
        """If no run is left at all, nothing is proved."""
        least = min(self.values.values())
        return least if least < INF else -INF
