"""Lets a tube use what it knows of a product beyond its affine form.

For ends A of a's range and B of b's, (a − A)(b − B) = ab − B·a − A·b + A·B has a known sign: + if both ends are
low or both high, else −. Any multiple of it with that sign may be taken off the return, and the bound stays
true. Well chosen, the multiple cancels the product's error of linearisation.
"""

from verified_bounds.arithmetic.compiled.jit import Floats, routine
from verified_bounds.arithmetic.forms.affine import combine, settle
from verified_bounds.arithmetic.forms.layout import HIGH, LOW
from verified_bounds.arithmetic.ops import Op
from verified_bounds.arithmetic.rounding import INF, mul_down, mul_up
from verified_bounds.step.system import System

MOST_PRODUCTS = 8
CORNERS = 4  # (A, B) is: (low, low), (low, high), (high, low), (high, high)


def products_of(system: System) -> list[int]:
    """The first products of two variable quantities in the next states, outside any `if`.

    They are in the order in which a depth-first walk, from left to right, finishes them.
    """
    graph = system.graph
    seen = {node for node in graph.ancestors(system.next) if graph[node].op is Op.SELECT}
    variable, found = set(seen), []
    for root in system.next:
        for node in graph.depth_first(root, seen):
            op, operands, _ = graph[node]
            seen.add(node)
            if op is Op.INPUT or variable.intersection(operands):
                variable.add(node)
            if op is Op.MUL and variable.issuperset(operands):
                found.append(node)
    return found[:MOST_PRODUCTS]


@routine
def take_off(forms: Floats, total: int, multipliers: Floats, symbols: int) -> None:
    """Lower the return in row `total`. Each product has three rows after it, a, b and ab, and one more is free."""
    spare = total + 1 + 3 * len(multipliers)
    for product in range(len(multipliers)):
        a, b, ab = total + 1 + 3 * product, total + 2 + 3 * product, total + 3 + 3 * product
        for corner in range(CORNERS):
            a_end, b_end = forms[a, HIGH if corner & 2 else LOW], forms[b, HIGH if corner & 1 else LOW]
            multiplier = multipliers[product, corner]
            if multiplier > 0.0 and abs(a_end) < INF and abs(b_end) < INF:
                weight = -multiplier if corner == 0 or corner == 3 else multiplier
                forms[spare, LOW], forms[spare, HIGH], forms[total, LOW] = -INF, INF, -INF
                combine(
                    forms, spare, -b_end, a, -a_end, b, mul_down(a_end, b_end), mul_up(a_end, b_end), symbols
                )
                settle(forms, spare, symbols)
                forms[spare, LOW], forms[spare, HIGH] = -INF, INF
                combine(forms, spare, 1.0, spare, 1.0, ab, 0.0, 0.0, symbols)
                settle(forms, spare, symbols)
                combine(forms, total, 1.0, total, weight, spare, 0.0, 0.0, symbols)
                settle(forms, total, symbols)
