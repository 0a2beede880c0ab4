"""The formula language's functions, as builders of primitives. Each takes the graph, then nodes.

A function that is one primitive needs no builder: `graph.add(Op.SIN, x)`.
"""

import math
import sys
from bisect import bisect
from collections.abc import Callable, Sequence
from fractions import Fraction
from functools import partial, reduce
from itertools import pairwise

from verified_bounds.arithmetic.ops import Op
from verified_bounds.arithmetic.rounding import float_down
from verified_bounds.errors import InputError
from verified_bounds.model import limits
from verified_bounds.model.evaluation.exact import NoValue, Point
from verified_bounds.model.graph import Graph
from verified_bounds.model.language.long_lists import (
    LONG,
    MARGIN,
    LongList,
    reach,
    require_within_reach_limit,
)

# A tournament has a node for each pair of items.
LARGEST_TOURNAMENT = 64


def truth(graph: Graph, x: int) -> int:
    """1 where x is not 0."""
    return x if graph.is_condition(x) else not_equal(graph, x, graph.constant(0))


def select(graph: Graph, condition: int, then: int, otherwise: int) -> int:
    return graph.add(Op.SELECT, truth(graph, condition), then, otherwise)


def logical_not(graph: Graph, x: int) -> int:
    return select(graph, x, graph.constant(0), graph.constant(1))


def logical_and(graph: Graph, left: int, right: int) -> int:
    return select(graph, left, right, graph.constant(0))


def logical_or(graph: Graph, left: int, right: int) -> int:
    return select(graph, left, graph.constant(1) if graph.is_condition(left) else left, right)


def implies(graph: Graph, premise: int, conclusion: int) -> int:
    return select(graph, premise, truth(graph, conclusion), graph.constant(1))


def all_of(graph: Graph, items: Sequence[int]) -> int:
    """`a and b and …`, nested so that the first item is tested first and once."""
    return reduce(lambda rest, item: logical_and(graph, item, rest), reversed(items))


def any_of(graph: Graph, items: Sequence[int]) -> int:
    return reduce(lambda rest, item: logical_or(graph, item, rest), reversed(items))


def not_equal(graph: Graph, left: int, right: int) -> int:
    return logical_not(graph, graph.add(Op.EQ, left, right))


def greater(graph: Graph, left: int, right: int) -> int:
    return graph.add(Op.LT, right, left)


def greater_equal(graph: Graph, left: int, right: int) -> int:
    return graph.add(Op.LE, right, left)


def minimum(graph: Graph, items: Sequence[int]) -> int:
    return reduce(partial(graph.add, Op.MIN), items)


def maximum(graph: Graph, items: Sequence[int]) -> int:
    return reduce(partial(graph.add, Op.MAX), items)


def total(graph: Graph, items: Sequence[int]) -> int:
    return reduce(partial(graph.add, Op.ADD), items)


def clip(graph: Graph, x: int, low: int, high: int) -> int:
    return graph.add(Op.MIN, graph.add(Op.MAX, x, low), high)


def wrap(graph: Graph, x: int, low: int, high: int) -> int:
    """x, moved into [low, high) by whole periods."""
    offset = graph.add(Op.MOD, graph.add(Op.SUB, x, low), graph.add(Op.SUB, high, low))
    return graph.add(Op.ADD, low, offset)


def sign(graph: Graph, x: int) -> int:
    zero = graph.constant(0)
    return select(graph, graph.add(Op.LT, x, zero), graph.constant(-1), graph.add(Op.LT, zero, x))


def ceil(graph: Graph, x: int) -> int:
    return graph.add(Op.NEG, graph.add(Op.FLOOR, graph.add(Op.NEG, x)))


def floor_divide(graph: Graph, left: int, right: int) -> int:
    return graph.add(Op.FLOOR, graph.add(Op.DIV, left, right))


def round_half_even(graph: Graph, x: int) -> int:
    """⌊(x + ½)/2⌋ − ⌊(½ − x)/2⌋. Both terms rise with x, so an interval loses nothing, and nothing forks."""
    half, two = graph.constant(Fraction(1, 2)), graph.constant(2)
    up, down = graph.add(Op.ADD, x, half), graph.add(Op.SUB, half, x)
    return graph.add(Op.SUB, floor_divide(graph, up, two), floor_divide(graph, down, two))


def nearest_double(graph: Graph, x: int) -> int:
    value = graph.value(x)
    if value is None or abs(value) > sys.float_info.max:
        raise InputError("`double` takes a plain number of at most 1.7e308, as in double(0.1)")
    return graph.constant(float(value))


def power(graph: Graph, base: int, exponent: int) -> int:
    """Python's `**` on the reals: a negative base is defined wherever the exponent is whole."""
    fixed, fixed_base = graph.value(exponent), graph.value(base)
    if fixed == Fraction(1, 2):
        return graph.add(Op.SQRT, base)
    if fixed is not None and fixed.denominator == 1 and abs(fixed) <= limits.WHOLE_EXPONENT:
        return graph.add(Op.POWI, base, exponent)
    plain = graph.add(Op.POW, base, exponent)
    if (fixed is not None and fixed.denominator != 1) or (fixed_base is not None and fixed_base > 0):
        return plain
    zero = graph.constant(0)
    both_zero = logical_and(graph, graph.add(Op.EQ, base, zero), graph.add(Op.EQ, exponent, zero))
    unsigned = select(graph, both_zero, graph.constant(1), plain)
    return select(graph, graph.add(Op.LT, base, zero), _power_of_negative(graph, base, exponent), unsigned)


def _power_of_negative(graph: Graph, base: int, exponent: int) -> int:
    size = graph.add(Op.POW, graph.add(Op.NEG, base), exponent)
    parity = graph.add(Op.MOD, exponent, graph.constant(2))
    even, odd = (graph.add(Op.EQ, parity, graph.constant(remainder)) for remainder in (0, 1))
    nowhere = undefined(graph, "a fractional power (**) of a negative number")
    return select(graph, even, size, select(graph, odd, graph.add(Op.NEG, size), nowhere))


def undefined(graph: Graph, why: str) -> int:
    return graph.add(Op.UNDEFINED, payload=why)


def argmax(graph: Graph, items: Sequence[int]) -> int:
    """The first largest item's position. Comparing only the items themselves keeps each fork's test sharp."""
    if len(items) == 1:
        return graph.add(Op.FLOOR, graph.add(Op.MUL, graph.constant(0), items[0]))  # 0 where it is defined
    if len(items) > LARGEST_TOURNAMENT:
        return _running_argmax(graph, items)
    # winners[b] is the answer, given that item b leads those before the challenger.
    winners = [graph.constant(position) for position in range(len(items))]
    for challenger in reversed(range(1, len(items))):
        winners = [
            select(graph, graph.add(Op.LT, items[b], items[challenger]), winners[challenger], winners[b])
            for b in range(challenger)
        ]
    return winners[0]


def _running_argmax(graph: Graph, items: Sequence[int]) -> int:
    best, winner = items[0], graph.constant(0)
    for position, item in enumerate(items[1:], 1):
        winner = select(graph, graph.add(Op.LT, best, item), graph.constant(position), winner)
        best = graph.add(Op.MAX, best, item)
    return winner


def argmin(graph: Graph, items: Sequence[int]) -> int:
    return argmax(graph, [graph.add(Op.NEG, item) for item in items])


def piecewise(graph: Graph, x: int, edges: Sequence[int], pieces: Sequence[int]) -> int:
    """The piece numbered by how many of the rising edges are at most x, as a balanced tree."""
    if not edges:
        return pieces[0]
    middle = len(edges) // 2
    below = piecewise(graph, x, edges[:middle], pieces[: middle + 1])
    above = piecewise(graph, x, edges[middle + 1 :], pieces[middle + 1 :])
    return select(graph, graph.add(Op.LT, x, edges[middle]), below, above)


def _within_reach(graph: Graph, x: int, edges: Sequence[int], piece: Callable[[int], int]) -> int:
    """`piecewise`, which for many edges leaves out the pieces that x cannot reach."""
    first, stop = 0, len(edges)
    if stop > LONG:
        constants = Point(graph)
        low, high = (
            bisect(edges, end, key=lambda edge: float_down(constants.enclose(edge)[0]))
            for end in reach(graph, x)
        )
        first, stop = max(low - MARGIN, 0), min(high + MARGIN, stop)
        require_within_reach_limit(graph, stop - first)
    pieces = [piece(k) for k in range(first, stop + 1)]
    for end, cut in ((0, first > 0), (-1, stop < len(edges))):
        if cut:
            pieces[end] = undefined(
                graph, "a row of a long table that no run of the problem as written reaches"
            )
    return piecewise(graph, x, edges[first:stop], pieces)


def index(graph: Graph, items: Sequence[int], position: int, whole: bool = False) -> int:
    """`items[position]`. If the position is known to be `whole`, that is not tested."""
    fixed = graph.value(position)
    if fixed is None and len(items) > LONG:
        low, high = (min(max(end, 0), len(items)) for end in reach(graph, position))
        first, stop = max(math.floor(low) - MARGIN, 0), min(math.ceil(high) + MARGIN, len(items))
        if isinstance(items, LongList):
            require_within_reach_limit(graph, stop - first)
        items, position = items[first:stop], graph.add(Op.SUB, position, graph.constant(first))
    count = len(items)
    nowhere = undefined(graph, f"an index that is out of range, or not whole, for a list of {count}")
    if fixed is not None or not items:
        valid = fixed is not None and fixed.denominator == 1 and 0 <= fixed < count
        return items[int(fixed or 0)] if valid else nowhere
    changes = [k for k in range(1, count) if items[k] != items[k - 1]]
    require_within_reach_limit(graph, len(changes))
    edges = [graph.constant(k) for k in changes]
    chosen = piecewise(graph, position, edges, [items[k] for k in (0, *changes)])
    if not whole:
        fraction = graph.add(Op.MOD, position, graph.constant(1))
        chosen = select(graph, fraction, nowhere, chosen)
    chosen = select(graph, graph.add(Op.LT, position, graph.constant(count)), chosen, nowhere)
    return select(graph, graph.add(Op.LT, position, graph.constant(0)), nowhere, chosen)


def interp(graph: Graph, x: int, xs: Sequence[int], ys: Sequence[int]) -> int:
    """Straight lines through the points, and constant outside them."""
    if len(xs) != len(ys):
        raise InputError(f"interp has {len(xs)} xs but {len(ys)} ys; give one y for each x")
    _require_rising(graph, xs, "interp's xs")

    def line(k: int) -> int:
        if k in (0, len(xs)):
            return ys[max(k - 1, 0)]
        x0, x1, y0, y1 = xs[k - 1], xs[k], ys[k - 1], ys[k]
        slope = graph.add(Op.DIV, graph.add(Op.SUB, y1, y0), graph.add(Op.SUB, x1, x0))
        rise = graph.add(Op.MUL, slope, graph.add(Op.SUB, x, x0))
        return y0 if y0 == y1 else graph.add(Op.ADD, y0, rise)

    return _within_reach(graph, x, xs, line)


def lookup(graph: Graph, x: int, edges: Sequence[int], values: Sequence[int]) -> int:
    """The value of the band that holds x. A band includes its lower edge.

    With one value more than edges, the bands cover every x. With as many, each edge starts a band. With one
    fewer, the bands lie between the edges, and the last includes its upper edge too.
    """
    _require_rising(graph, edges, "lookup's edges")
    nowhere = undefined(graph, "lookup of a number outside its edges")
    match len(values) - len(edges):
        case 1:
            return _within_reach(graph, x, edges, values.__getitem__)
        case 0:
            return _within_reach(graph, x, edges, lambda k: values[k - 1] if k else nowhere)
        case -1:
            starts = LongList(len(edges) - 1, edges.__getitem__)
            inside = _within_reach(graph, x, starts, lambda k: values[k - 1] if k else nowhere)
            return select(graph, graph.add(Op.LE, x, edges[-1]), inside, nowhere)
    raise InputError(f"lookup has {len(edges)} edges but {len(values)} values; give one value for each band")


def _require_rising(graph: Graph, points: Sequence[int], what: str) -> None:
    if isinstance(points, LongList) and points.numbers is not None:
        rising = [left < right for left, right in pairwise(points.numbers.multiples()[0])]
        if not all(rising):
            raise _not_rising(what, rising.index(False) + 2)
        return
    if read := graph.reads(*points):
        raise InputError(f"{what} must be constants, but they read `{min(read)}`")
    constants = Point(graph)
    for position, (left, right) in enumerate(pairwise(points), 2):
        try:
            rises = constants.compare(left, right) < 0
        except NoValue as error:
            raise InputError(f"{what} cannot be put in order at item {position}: {error}") from None
        if not rises:
            raise _not_rising(what, position)


def _not_rising(what: str, position: int) -> InputError:
    return InputError(f"{what} must rise, but item {position} is not above the one before; sort them")
