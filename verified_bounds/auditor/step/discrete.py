"""Which logged value a discrete action equals, exactly. Doubles cannot show that of 0.1, but its formula can."""

from collections.abc import Callable
from fractions import Fraction
from functools import cache
from itertools import pairwise, product

from ..certificate.exact import apply
from ..control import tick
from ..formulas.graph import Graph

NONE = -1  # the number of a value that may not be in the log
# Limits on the effort. Past them, fewer actions are recognised.
FEW, DEPTH, STEPS, BITS = 64, 100, 10**5, 4096


def number_of_action(graph: Graph, action: int, numbers: dict[Fraction, int]) -> int:
    """A formula for the number of the action's value among the logged ones."""
    few, none = _few_values(graph, action), graph.number(NONE)

    def by_value(node: int, values: set[Fraction], entry: Callable[[Fraction], int]) -> int:
        """The entry for the nearest of these values."""
        rising = sorted(values)
        edges = [(a + b) / 2 for a, b in pairwise(rising)]
        return graph.table(node, edges, [entry(value) for value in rising] or [none])

    @cache
    def follow(node: int, scale: Fraction, shift: Fraction, depth: int) -> int:
        """The number of scale·node + shift."""
        tick()
        op, x, _ = graph.nodes[node]

        def number(value: Fraction) -> int:
            return graph.number(numbers.get(scale * value + shift, NONE))

        def inner(operand: int, factor: Fraction | int = 1, term: Fraction | int = 0) -> int:
            return follow(operand, scale * factor, scale * term + shift, depth + 1)

        bits = max(abs(part) for value in (scale, shift) for part in value.as_integer_ratio()).bit_length()
        if depth > DEPTH or follow.cache_info().misses > STEPS or bits > BITS:
            return none
        if node in few or not scale:
            return by_value(node, few[node] if scale else {Fraction(0)}, number)
        if op == "NEG":
            return inner(x[0], -1)
        if op == "SELECT":
            return graph.make(op, x[0], inner(x[1]), inner(x[2]))
        if op in ("MIN", "MAX") and not graph.whole[node]:
            first = graph.make("LT", *(x if op == "MIN" else x[::-1]))
            return graph.make("SELECT", first, inner(x[0]), inner(x[1]))
        if op in ("ADD", "SUB", "MUL", "DIV"):
            (a, b), sign = x, -1 if op == "SUB" else 1
            if op == "DIV" and b in few and 0 not in few[b]:
                return by_value(b, few[b], lambda value: inner(a, 1 / value))
            if op != "DIV" and a in few:
                return by_value(a, few[a], lambda v: inner(b, v) if op == "MUL" else inner(b, sign, v))
            if op != "DIV" and b in few:
                return by_value(b, few[b], lambda v: inner(a, v) if op == "MUL" else inner(a, 1, sign * v))

        wanted = {(value - shift) / scale for value in numbers}
        if graph.whole[node]:
            # Each wanted number has a band of its own, and one that is not wanted starts a band that has none.
            edges = sorted({value + step for value in wanted if value % 1 == 0 for step in (0, 1)})
            return graph.table(node, edges, [none, *map(number, edges)])
        equal = {value: graph.make("EQ", node, graph.number(value)) for value in wanted}
        return by_value(node, wanted, lambda value: graph.make("SELECT", equal[value], number(value), none))

    return follow(action, Fraction(1), Fraction(0), 0)


def _few_values(graph: Graph, root: int) -> dict[int, set[Fraction]]:
    """For each part of a formula that takes few values, a set that holds them."""
    few: dict[int, set] = {}
    for node in graph.reached([root]):
        tick()
        op, operands, payload = graph.nodes[node]
        sets = [few.get(operand, set()) for operand in operands]
        if op in ("CONST", "LT"):
            values = {payload} if op == "CONST" else {Fraction(0), Fraction(1)}
        elif op == "SELECT" and sets[1] and sets[2]:
            values = sets[1] | sets[2]
        elif op in ("NEG", "ADD", "SUB", "MUL", "DIV", "MIN", "MAX"):
            results = [apply(op, *arguments) for arguments in product(*sets)]
            values = set(results) if all(isinstance(result, Fraction) for result in results) else set()
        else:
            continue
        if 0 < len(values) <= FEW:
            few[node] = values
    return few
