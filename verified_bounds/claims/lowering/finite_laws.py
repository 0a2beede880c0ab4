"""The formulas that follow from `values` with `probabilities`."""

from collections.abc import Sequence

from verified_bounds.arithmetic.ops import Op
from verified_bounds.model.graph import Graph
from verified_bounds.model.language.builders import all_of, clip, piecewise, select, total
from verified_bounds.model.laws import Ends


def picked(graph: Graph, index: int, items: Sequence[int]) -> int:
    return piecewise(graph, index, [graph.constant(edge) for edge in range(1, len(items))], items)


def possible_values(graph: Graph, values: Sequence[int], masses: Sequence[Ends]) -> list[int]:
    """Where a value has no probability, the first that has some takes its place."""
    zero, one, lows = graph.constant(0), graph.constant(1), total(graph, [low for low, _ in masses])
    possible = [
        all_of(
            graph,
            [graph.add(Op.LT, zero, high)]
            + [graph.add(Op.LT, graph.add(Op.SUB, lows, low), one)] * (low != high),
        )
        for low, high in masses
    ]
    first = values[-1]
    for value, condition in zip(values[-2::-1], possible[-2::-1], strict=True):
        first = select(graph, condition, value, first)
    return [select(graph, condition, value, first) for value, condition in zip(values, possible, strict=True)]


def cumulative(graph: Graph, masses: Sequence[Ends]) -> list[Ends]:
    """For each index but the last, the least and greatest probability of at most that index."""
    before, after = [masses[0]], [masses[-1]]
    for sums, rest in ((before, masses[1:-1]), (after, masses[-2:0:-1])):
        for low, high in rest:
            sums.append((graph.add(Op.ADD, sums[-1][0], low), graph.add(Op.ADD, sums[-1][1], high)))
    if all(low == high for low, high in masses):
        return before[: len(masses) - 1]
    one = graph.constant(1)
    return [
        (
            graph.add(Op.MAX, low, graph.add(Op.SUB, one, other_high)),
            graph.add(Op.MIN, high, graph.add(Op.SUB, one, other_low)),
        )
        for (low, high), (other_low, other_high) in zip(before, after[::-1], strict=True)
    ][: len(masses) - 1]


def index_at(graph: Graph, level: int, free: int, masses: Sequence[Ends]) -> int:
    """The index that a uniform level draws. Where probabilities are ranges, `free` picks among those it may."""
    most, least = (
        total(
            graph,
            [graph.constant(0), *(graph.add(Op.LT, ends[end], level) for ends in cumulative(graph, masses))],
        )
        for end in (0, 1)
    )
    return least if least == most else clip(graph, free, least, most)
