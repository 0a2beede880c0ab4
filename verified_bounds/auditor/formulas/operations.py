"""The form of each operation that cannot fork, and where it is defined."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from ..certificate.records import Node
from ..numbers import forms
from ..numbers.forms import Form
from ..numbers.functions import binary
from ..numbers.functions.table import Image, Primitive, power, primitive
from ..numbers.network.bounds import Batch, bound
from ..numbers.network.layers import Network
from ..numbers.ranges import Range, add_up, where
from .graph import Graph

# From the operands to the result, and where that is surely defined (None for everywhere).
Operation = Callable[..., tuple[Form, np.ndarray | None]]
Constants = dict[int, tuple[float, float]]


class Flow(ABC):
    """The payload of a `CALL` that takes forms and gives forms."""

    @abstractmethod
    def advance(self, operands: np.ndarray, wanted: Sequence[int]) -> tuple[np.ndarray, np.ndarray]:
        """From a stack of the operands to one of the results that are wanted, and where they have a bound."""


def _within(x: Form, a: Form, b: Form) -> Form:
    data = x.data.copy()
    np.minimum(x.ends, np.maximum(a.ends, b.ends), out=data[forms.ENDS])
    return Form(data)


def _slack(x: Form, bound: Form) -> Form:
    size = np.maximum(bound.high, 0.0)
    return forms.rounded(add_up(x.ends, size), x.terms, x.error + size)


TOTAL: dict[str, Callable[..., Form]] = {
    "NEG": forms.negate,
    "ADD": forms.add,
    "SUB": forms.subtract,
    "MUL": forms.multiply,
    "WITHIN": _within,
    "SLACK": _slack,
}
KINKS: dict[str, Callable[..., Form]] = {"ABS": forms.absolute, "MIN": forms.minimum, "MAX": forms.maximum}


def _curve(function: Primitive, a: Form) -> tuple[Form, np.ndarray]:
    x = a.range
    y, defined, at_low, at_high = function.image(x)
    return forms.chord(a, y, at_low, at_high, function.curvature(x, y)), defined


def _divide(a: Form, b: Form, inverse: Form) -> tuple[Form, None]:
    """The inverse has been evaluated, so b is not 0."""
    return forms.multiply(a, inverse, a.range / b.range), None


def _scale(factor: tuple[float, float], a: Form) -> tuple[Form, None]:
    return forms.scale(a, *factor), None


def power_curve(x: Range, p: Range) -> tuple[Image, Range]:
    """xᵖ as a curve in x, with its f″, whichever number in its range the exponent is."""
    at_ends = (binary.real_power(Range.of(end), p)[0] for end in (x.low, x.high))
    lower, defined = binary.real_power(x, p - 2)
    curvature = p * (p - 1) * where(defined, lower, Range(0.0, np.inf))
    return Image(*binary.real_power(x, p), *at_ends), curvature


def _real_power(a: Form, b: Form) -> tuple[Form, np.ndarray]:
    (y, defined, at_low, at_high), curvature = power_curve(a.range, b.range)
    return forms.chord(a, y, at_low, at_high, curvature), defined


def _atan2(y: Form, x: Form) -> tuple[Form, np.ndarray]:
    """The angle at the middles, plus the gradient somewhere in the box times the way from the middles."""
    angle, defined = binary.atan2(y.range, x.range)
    # A middle that underflows, or is that of a half line, can lie outside the box, and so across the cut.
    up, along = (np.clip(a.range.ball()[0], a.low, a.high) for a in (y, x))
    middle, _ = binary.atan2(Range.of(up), Range.of(along))
    size = x.range.square() + y.range.square()
    off_the_cut = (x.low > 0) | (y.low > 0) | (y.high < 0)
    anything = Range(np.full(len(x.high), -np.inf), np.full(len(x.high), np.inf))
    result = forms.flat(where(off_the_cut, middle, anything), x.symbols)
    for a, centre, gradient in ((y, up, x.range / size), (x, along, -y.range / size)):
        slope = gradient.ball()[0]
        offset = (gradient - slope) * (a.range - centre) - Range.of(slope) * centre
        result = forms.add(result, forms.linear(a, slope, offset, anything))
    return result.cut(angle), defined


def operation(
    graph: Graph, node: int, constants: Constants, tilt: float
) -> tuple[Operation, tuple[int, ...]]:
    """A node's operation, and the operands that it takes."""
    op, operands, _ = graph.nodes[node]
    if op == "MUL":
        for a, b in (operands, operands[::-1]):
            if b in constants and not constants[b][0] < 0 < constants[b][1]:
                return partial(_scale, constants[b]), (a,)
    if op == "SELECT":  # the opposite of a comparison
        return lambda one, x: (forms.subtract(one, x), None), (graph.one, operands[0])
    if op in KINKS:
        return lambda *x, **limit: (KINKS[op](*x, tilt, **limit), None), operands
    if op in TOTAL:
        return lambda *x: (TOTAL[op](*x), None), operands
    if op in ("POWI", "POW") and (exponent := graph.value(operands[1])) is not None:
        if op == "POWI" and exponent == 2:
            return lambda x: (forms.square(x), None), operands[:1]
        return partial(_curve, power(exponent, op == "POWI")), operands[:1]
    special: dict[str, Operation] = {"DIV": _divide, "POW": _real_power, "ATAN2": _atan2}
    return special.get(op) or partial(_curve, primitive(op)), operands


def call(node: Node, readers: list[Node], inputs: list[Form], symbols: int, traced: int = 0) -> list[Form]:
    """The values that the readers take from a `NETWORK` or a `CALL`."""
    if not isinstance(node.payload, Network):
        ranges = node.payload([x.range for x in inputs])
        return [forms.flat(ranges[reader.payload], symbols) for reader in readers]
    readouts = [reader.payload if reader.op == "DIFFERENCE" else (reader.payload, None) for reader in readers]
    x = np.array([x.data for x in inputs]).transpose(1, 2, 0)  # rows of a form, batch, inputs
    slopes = x[forms.SLOPES].transpose(1, 2, 0)
    y = bound(node.payload, Batch(-x[0], x[1], x[forms.CENTRE], slopes, x[forms.ERROR]), readouts, traced)
    terms = np.concatenate([y.centre.T[:, None], y.slopes.transpose(1, 2, 0)], axis=1)
    return [forms.rounded((-y.low[:, i], y.high[:, i]), terms[i], y.error[:, i]) for i in range(len(readers))]
