"""NumPy's elementwise functions, by name, as builders of primitives. Each takes the graph, then nodes."""

from collections.abc import Callable

import numpy as np

from verified_bounds.arithmetic.ops import Op
from verified_bounds.arithmetic.registry import BY_UFUNC
from verified_bounds.model.graph import Graph
from verified_bounds.model.language import builders
from verified_bounds.model.language.vocabulary import primitive

Builder = Callable[..., int]


def _multiply(graph: Graph, left: int, right: int) -> int:
    """A matrix's zeros drop out. Zero times anything but a variable could hide an undefined value."""
    for zero, other in ((left, right), (right, left)):
        if graph.value(zero) == 0 and graph[other].op is Op.INPUT:
            return zero
    return graph.add(Op.MUL, left, right)


def _truncate(graph: Graph, x: int) -> int:
    zero = graph.constant(0)
    below, above = graph.add(Op.MIN, x, zero), graph.add(Op.MAX, x, zero)
    return graph.add(Op.ADD, builders.ceil(graph, below), graph.add(Op.FLOOR, above))


def _on_truths(build: Builder) -> Builder:
    return lambda graph, *operands: build(graph, *(builders.truth(graph, x) for x in operands))


BUILDERS: dict[str, Builder] = {
    **{name: primitive(op) for name, op in BY_UFUNC.items()},
    **dict.fromkeys(("positive", "conjugate"), lambda _, x: x),
    **dict.fromkeys(("power", "float_power"), builders.power),
    "fmin": primitive(Op.MIN),
    "fmax": primitive(Op.MAX),
    **dict.fromkeys(("logical_and", "bitwise_and"), _on_truths(builders.logical_and)),
    **dict.fromkeys(("logical_or", "bitwise_or"), _on_truths(builders.logical_or)),
    **dict.fromkeys(("logical_xor", "bitwise_xor"), _on_truths(builders.not_equal)),
    **dict.fromkeys(("logical_not", "invert"), builders.logical_not),
    "multiply": _multiply,
    "floor_divide": builders.floor_divide,
    "not_equal": builders.not_equal,
    "greater": builders.greater,
    "greater_equal": builders.greater_equal,
    "sign": builders.sign,
    "ceil": builders.ceil,
    "trunc": _truncate,
    "rint": builders.round_half_even,
}

# The rest, in the formula language, of `x` and `y`.
FORMULAS = {
    "square": "x**2",
    "reciprocal": "1/x",
    "cbrt": "sign(x)*abs(x)**(1/3)",
    "exp2": "2**x",
    "expm1": "exp(x) - 1",
    "log1p": "log(1 + x)",
    "log2": "log(x)/log(2)",
    "log10": "log(x)/log(10)",
    "logaddexp": "log(exp(x) + exp(y))",
    "hypot": "sqrt(x**2 + y**2)",
    "arcsinh": "log(x + sqrt(x**2 + 1))",
    "arccosh": "log(x + sqrt(x**2 - 1))",
    "arctanh": "log((1 + x)/(1 - x))/2",
    "fmod": "x % abs(y) if x >= 0 else -(-x % abs(y))",
    "copysign": "abs(x) if y >= 0 else -abs(x)",
    "heaviside": "y if x == 0 else x > 0",
    **dict.fromkeys(("deg2rad", "radians"), "x*(pi/180)"),
    **dict.fromkeys(("rad2deg", "degrees"), "x*(180/pi)"),
}

ON_CONDITIONS = ("bitwise_and", "bitwise_or", "bitwise_xor", "invert")
COMPARISONS = ("less", "less_equal", "equal", "not_equal", "greater", "greater_equal")

# Python's operators, by their methods' names.
OPERATORS: dict[str, np.ufunc] = {
    **{"lt": np.less, "le": np.less_equal, "gt": np.greater, "ge": np.greater_equal},
    **{"eq": np.equal, "ne": np.not_equal},
    **{"neg": np.negative, "pos": np.positive, "abs": np.absolute, "invert": np.invert},
}
REFLECTED_OPERATORS: dict[str, np.ufunc] = {
    **{"add": np.add, "sub": np.subtract, "mul": np.multiply, "truediv": np.divide, "pow": np.power},
    **{"floordiv": np.floor_divide, "mod": np.remainder, "lshift": np.left_shift, "rshift": np.right_shift},
    **{"and": np.bitwise_and, "or": np.bitwise_or, "xor": np.bitwise_xor},
}
