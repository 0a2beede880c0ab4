"""Lists too long to put in the graph whole, and the part of one that a run can reach."""

import math
from abc import abstractmethod
from collections.abc import Callable, Sequence
from fractions import Fraction
from typing import Any

import numpy as np

from verified_bounds.arithmetic.ops import Op
from verified_bounds.errors import InputError
from verified_bounds.model import limits
from verified_bounds.model.graph import Graph

LONG = 1_000  # a shorter list is kept whole
MARGIN = 64  # items kept on either side of those in reach, since an enclosure of the index may be loose


class Numbers(Sequence[Fraction]):
    """A table's column."""

    @abstractmethod
    def multiples(self) -> tuple[list[int], Fraction]:
        """All the numbers at once, as multiples of one positive unit."""


class LongList(Sequence[int]):
    """Nodes that are made when they are read. `numbers` has their values, if they are a table's."""

    def __init__(self, length: int, node: Callable[[int], int], numbers: Numbers | None = None) -> None:
        self._length, self._node, self.numbers = length, node, numbers

    def __len__(self) -> int:
        return self._length

    def __getitem__(self, key: Any) -> Any:
        places = range(self._length)[key]
        return self._node(places) if isinstance(places, int) else tuple(map(self._node, places))


class SpannedGraph(Graph):
    """A graph that knows, of some inputs, a range that they never leave."""

    def __init__(self) -> None:
        super().__init__()
        self.spans: dict[str, tuple[float, float]] = {}


def reach(graph: Graph, node: int) -> tuple[float, float]:
    """Ends for the node's value. Whoever relies on them must leave the result undefined outside."""
    from verified_bounds.model.evaluation.boxes import enclose_boxes

    nodes = graph.ancestors([node])
    if not isinstance(graph, SpannedGraph) or any(graph[own].op is Op.NETWORK for own in nodes):
        return -math.inf, math.inf
    spans = {name: graph.spans.get(name, (-math.inf, math.inf)) for name in graph.reads(node)}
    boxes = {name: (np.array([low], float), np.array([high], float)) for name, (low, high) in spans.items()}
    low, high, _ = enclose_boxes(graph, [node], boxes)
    return (float(low[0, 0]), float(high[0, 0])) if low[0, 0] <= high[0, 0] else (-math.inf, math.inf)


def require_within_reach_limit(graph: Graph, items: int) -> None:
    if isinstance(graph, SpannedGraph) and items > limits.REACHED_ITEMS:
        raise InputError(
            f"it may reach {items:,} items of a list, which is past the limit of {limits.REACHED_ITEMS:,}; "
            "use fewer rows, or confine what picks the item, as in `prices[clip(hour, 0, 167)]`"
        )
