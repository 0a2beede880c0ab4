"""Lets a tube use what it knows of a product beyond its affine form.

For ends A of a's range and B of b's, (a − A)(b − B) = ab − B·a − A·b + A·B has a known sign: + if both ends are
low or both high, else −. Any multiple of it with that sign may be taken off the return, and the bound stays
true. Well chosen, the multiple cancels the product's error of linearisation.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from verified_bounds.arithmetic.compiled.jit import Floats, routine
from verified_bounds.arithmetic.forms.affine import combine, settle
from verified_bounds.arithmetic.forms.layout import HIGH, LOW
from verified_bounds.arithmetic.ops import Op
from verified_bounds.arithmetic.rounding import INF, mul_down, mul_up
from verified_bounds.model.graph import Graph
from verified_bounds.step.compiler import Step
from verified_bounds.step.hints import Name

MOST_PRODUCTS = 64
CORNERS = 4  # (A, B) is: (low, low), (low, high), (high, low), (high, high)


@dataclass(frozen=True, eq=False)
class Products:
    factors: tuple[tuple[Name, Name], ...]
    multipliers: NDArray[np.float32]  # [step, product, corner]


def product_rows(step: Step, graph: Graph, factors: Sequence[tuple[Name, Name]]) -> list[int]:
    """The results that `take_off` needs of a tape. Factors with no name are 0, which takes nothing off."""
    zero = graph.constant(0)
    pairs = [
        (step.nodes[a], step.nodes[b]) if a in step.nodes and b in step.nodes else (zero, zero)
        for a, b in factors
    ]
    return [step.total, *(node for a, b in pairs for node in (a, b, graph.add(Op.MUL, a, b))), zero]


@routine
def take_off(forms: Floats, total: int, multipliers: Floats, symbols: int, flatten: float) -> None:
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
                settle(forms, spare, symbols, flatten)
                forms[spare, LOW], forms[spare, HIGH] = -INF, INF
                combine(forms, spare, 1.0, spare, 1.0, ab, 0.0, 0.0, symbols)
                settle(forms, spare, symbols, flatten)
                combine(forms, total, 1.0, total, weight, spare, 0.0, 0.0, symbols)
                settle(forms, total, symbols, flatten)
