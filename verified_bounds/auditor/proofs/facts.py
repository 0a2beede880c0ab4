"""Facts for the proof `quadratic`: sums of products of a step's values that are 0, or at least 0, on every run."""

from collections.abc import Sequence
from fractions import Fraction
from typing import Any

import numpy as np

from ..certificate.claims import FACT_COUNTS
from ..formulas.graph import Graph, fold
from ..formulas.operations import power_curve
from ..numbers import forms
from ..numbers.forms import Form
from ..numbers.functions.table import EVERYTHING, power, primitive
from ..numbers.ranges import Range
from ..step.system import System

Fact = list[tuple[Form, Form]]  # the sum of these products: X·Y, and then Z·1 if there is a Z
START_WITH_AN_EQUATION = {"MUL", "DIV", "SQRT", "SELECT", "MAX", "MIN", "ABS", "LT", "LE"}


class Facts:
    """`nodes` are the formulas that the facts read. `equation` says of each fact whether it is one."""

    def __init__(self, system: System, operations: Sequence[Sequence[Any]]) -> None:
        self.nodes: list[int] = []
        self.equation: list[bool] = []
        self._entries: list[tuple[int, str, slice, Fraction | None]] = []
        for op, *names in operations:
            operands = [x for name in names if (x := system.formula(name)) is not None]
            if len(operands) == len(names) and (read := _read(system, op, operands)):
                places = slice(len(self.nodes), len(self.nodes) + len(read))
                self.nodes += map(system.finish, read)
                self._entries.append((len(self.equation), op, places, system.graph.value(self.nodes[-1])))
            self.equation += [op in START_WITH_AN_EQUATION] + [False] * (FACT_COUNTS.get(op, 2) - 1)

    def of(self, rows: list[Form]) -> dict[int, Fact]:
        """By their numbers, from the rows of `nodes`. Some number in a fact that cannot be used is not finite."""
        if not self._entries:
            return {}
        one = forms.constant(1.0, 1.0, rows[0].symbols, len(rows[0].low))
        return {
            number: fact
            for first, op, places, exponent in self._entries
            for number, fact in enumerate(_facts(op, rows[places], one, exponent), first)
        }


def _read(system: System, op: str, operands: list[int]) -> list[int]:
    """The formulas that an entry's facts read; none if it has no facts."""
    graph, make, a, b = system.graph, system.graph.make, operands[0], operands[-1]
    if op == "POWI":
        n = graph.value(system.finish(b))
        if n is None or n.denominator != 1 or abs(n) >= 2**31:
            return []
        operands = [a, graph.number(n)]
    if op == "SELECT" and not _is_condition(graph, system.finish(a)):
        return []
    r = make(op, *operands)
    match op:
        case "SELECT":
            return [a, make("SUB", operands[1], b), make("SUB", r, b)]
        case "MAX":
            return [make("SUB", r, a), make("SUB", r, b)]
        case "MIN":
            return [make("SUB", a, r), make("SUB", b, r)]
        case "ABS":
            return [make("SUB", r, a), make("SUB", r, make("NEG", a))]
        case "LT" | "LE":
            return [r, make("SUB", graph.one, r), make("SUB", b, a), make("SUB", a, b)]
    return [r, *operands]


def _is_condition(graph: Graph, root: int) -> bool:
    def combine(node: int, sides: list[bool]) -> bool:
        return all(sides) if sides else graph.nodes[node].op == "LT" or graph.value(node) in (0, 1)

    return fold(root, lambda x: graph.operands(x)[1:] if graph.nodes[x].op == "SELECT" else (), combine, {})


def _affine(slope: Any, x: Form, shift: Any) -> Form:
    return forms.linear(x, slope, Range.of(shift), EVERYTHING)


def _factor(slope: Any, x: Form, shift: Any) -> Form:
    """Also within the range that interval arithmetic gives, since the planes' corners are there."""
    return forms.linear(x, slope, Range.of(shift), x.range * slope + shift)


def _facts(op: str, rows: list[Form], one: Form, exponent: Fraction | None) -> list[Fact]:
    negate = forms.negate
    match op, rows:
        case "MUL", [r, a, b]:
            return [[(a, b), (negate(r), one)]]
        case "DIV", [r, a, b]:
            return [[(r, b), (negate(a), one)]]
        case "SQRT", [r, a]:
            return [[(r, r), (negate(a), one)]]
        case "SELECT", [c, apart, gain]:
            return [[(c, apart), (negate(gain), one)]]
        case "MAX" | "MIN" | "ABS", [x, y]:
            return [[(x, y)], [(x, one)], [(y, one)]]
        case "LT" | "LE", [r, other, up, down]:
            room_up, room_down = (_factor(-1.0, x, x.high) for x in (up, down))
            return [
                [(r, r), (negate(r), one)],
                [(r, up)],
                [(other, down)],
                [(r, room_up)],
                [(other, room_down)],
            ]
    return _curve(op, rows, one, exponent)


def _curve(op: str, rows: list[Form], one: Form, exponent: Fraction | None) -> list[Fact]:
    """f - s·a is the line between its values at the ends, less ½·f″·(a - l)(h - a) for an f″ somewhere in between."""
    r, a, x = rows[0], rows[1], rows[1].range
    if op == "POW":
        image, curvature = power_curve(x, rows[2].range)
    else:
        f = power(exponent, True) if op == "POWI" else primitive(op)
        image = f.image(x)
        curvature = f.curvature(x, image.range)
    slope = np.where(image.defined, forms.chord_slope(x, image.at_low, image.at_high), np.nan)
    at_ends = (image.at_low - Range.of(x.low) * slope).hull(image.at_high - Range.of(x.high) * slope)
    rest = forms.add(r, _affine(-slope, a, 0.0))
    past, ahead = _factor(1.0, a, -x.low), _factor(0.5, _factor(-1.0, a, x.high), 0.0)
    return [
        [(_factor(curvature.high, past, 0.0), ahead), (_affine(1.0, rest, -at_ends.low), one)],
        [(_factor(-curvature.low, past, 0.0), ahead), (_affine(-1.0, rest, at_ends.high), one)],
    ]
