"""Taylor coefficients of the solution, by recurrences on the rates' formulas.

Where a formula may be undefined or not smooth, its coefficients are NaN, and so are those of all that reads it.
"""

from collections.abc import Sequence
from functools import partial

import numpy as np

from ..control import tick
from ..formulas.evaluation import Program
from ..formulas.graph import Graph
from ..numbers import forms
from ..numbers.forms import HEAD, Form
from ..numbers.ranges import Range
from . import blocks

Coefficient = np.ndarray | None  # None is 0


def _derivatives(graph: Graph, y: int) -> list[int]:
    """Formulas for the derivative of a smooth function by each operand. They are defined only inside its domain."""
    op, operands, _ = graph.nodes[y]
    make, number, inverse, one = graph.make, graph.number, graph.inverse, graph.one
    times, a, b = partial(make, "MUL"), operands[0], operands[-1]
    n = graph.nodes[b].payload  # of a whole power
    match op:
        case "EXP":
            return [y]
        case "LOG":
            return [inverse(a)]
        case "SQRT":
            return [times(number(0.5), inverse(y))]
        case "SIN" | "SINH" | "COSH":
            return [make({"SIN": "COS", "SINH": "COSH", "COSH": "SINH"}[op], a)]
        case "COS":
            return [make("NEG", make("SIN", a))]
        case "TAN" | "TANH":
            return [make("ADD" if op == "TAN" else "SUB", one, times(y, y))]
        case "ATAN":
            return [inverse(make("ADD", one, times(a, a)))]
        case "ASIN" | "ACOS":
            slope = inverse(make("SQRT", make("SUB", one, times(a, a))))
            return [slope if op == "ASIN" else make("NEG", slope)]
        case "SIGMOID":
            return [make("SUB", y, times(y, y))]
        case "SILU":
            return [make("ADD", y, times(make("SIGMOID", a), make("SUB", one, y)))]
        case "ERF":
            factor = times(number(2), inverse(make("SQRT", graph.add("PI"))))
            return [times(factor, make("EXP", make("NEG", times(a, a))))]
        case "ATAN2":
            scale = inverse(make("ADD", times(a, a), times(b, b)))
            return [times(b, scale), make("NEG", times(a, scale))]
        case "POWI" if n == -1:
            return [make("NEG", times(y, y))]
        case "POWI" if 0 <= n <= 64:
            return [times(b, make("POWI", a, number(max(n - 1, 0))))]
        case "POWI" | "POW":
            by_base = times(b, times(y, inverse(a)))
            return [by_base] if graph.value(b) is not None else [by_base, times(y, make("LOG", a))]
    return []


class Recurrences:
    """The rates, and all the formulas that their series need. The first variables are the moving values."""

    def __init__(self, graph: Graph, rates: Sequence[int]) -> None:
        self.graph, self.rates = graph, rates
        self.moving: dict[int, list[int]] = {}  # each node that moves -> its derivatives, if it needs them
        roots, seen = list(rates), set[int]()
        while fresh := [node for node in graph.reached(roots) if node not in seen]:
            seen.update(fresh)
            for node in fresh:
                op, operands, payload = graph.nodes[node]
                if op == "VARIABLE" and payload[0] < len(rates):
                    self.moving[node] = []
                elif any(x in self.moving for x in operands):
                    self.moving[node] = [] if self.factors(node) else _derivatives(graph, node)
                    roots += self.moving[node]
        self.program = Program(graph, [graph.one, *roots])

    def factors(self, node: int) -> tuple[int, int] | None:
        op, operands, _ = self.graph.nodes[node]
        if op == "POWI" and self.graph.value(operands[1]) == 2:
            return operands[0], operands[0]
        return (operands[0], operands[-1]) if op in ("MUL", "DIV") else None


class Series:
    """The solution from x, in a time that runs h times as fast."""

    def __init__(self, recurrences: Recurrences, x: np.ndarray, held: np.ndarray, h: np.ndarray) -> None:
        self.recurrences, self.graph, self.solution = recurrences, recurrences.graph, [x]
        self.symbols, self.zero = len(x) - HEAD, np.zeros((len(x), len(h)))
        self.h = blocks.flat(Range.of(h[None]), self.symbols)
        self.of: dict[int, list[Coefficient]] = {}
        self.sides: dict[int, tuple[np.ndarray, np.ndarray]] = {}  # where it is surely its first; its second
        self.rough: dict[int, np.ndarray] = {}
        self._start(np.concatenate([x, held], axis=1))
        self.rates = self._rates(0)

    def _start(self, variables: np.ndarray) -> None:
        program, count = self.recurrences.program, variables.shape[2]
        values: dict[int, Form] = {}
        defined: dict[int, np.ndarray] = {}
        for node in program.nodes:
            tick()
            op, operands, payload = self.graph.nodes[node]
            known = np.all([np.ones(count, bool), *(defined[x] for x in operands)], axis=0)
            if node in program.constants:
                y = forms.constant(*program.constants[node], self.symbols, count)
            elif op == "VARIABLE":
                y = Form(variables[:, payload[0]].copy())
            elif node in program.operations:
                function, taken = program.operations[node]
                y, inside = function(*(values[x] for x in taken))
                known &= True if inside is None else inside
            elif op == "SELECT":
                c, a, b = operands
                first, second = self.sides[node] = values[c].low > 0, values[c].high < 1
                y = Form(self._chosen(node, values[a].data, values[b].data))
                known = defined[c] & (defined[a] | second) & (defined[b] | first)
            elif op == "LT":
                d = forms.subtract(*(values[x] for x in operands))
                y = forms.flat(Range(d.high < 0, d.low < 0), self.symbols)
            elif op == "FLOOR":
                x = values[operands[0]]
                y = forms.flat(Range(np.floor(x.low), np.floor(x.high)), self.symbols)
            else:
                y, known = Form(self.zero.copy()), np.zeros(count, bool)
            y.settle(1.0)
            known &= y.low <= y.high
            values[node], defined[node] = y if known.all() else Form(np.where(known, y.data, 0.0)), known
            self.of[node] = [y.data if known.all() else np.where(known, y.data, np.nan)]
            if node in self.recurrences.moving:
                self._note_sides(node, y, [values[x] for x in operands])

    def _note_sides(self, node: int, y: Form, x: list[Form]) -> None:
        """A tie counts as undecided, so the sides over a box are those at each of its points."""
        op, operands, _ = self.graph.nodes[node]
        if op in ("ABS", "MAX", "MIN"):
            d = x[0] if op == "ABS" else forms.subtract(*(x if op == "MAX" else x[::-1]))
            self.sides[node] = d.low > 0, d.high < 0
            self.rough[node] = ~np.logical_or(*self.sides[node])
        elif op in ("LT", "FLOOR"):
            self.rough[node] = y.low != y.high
        elif op == "SELECT" and operands[0] in self.recurrences.moving:
            self.rough[node] = x[0].low != x[0].high
        elif op == "ATAN2":
            self.rough[node] = ~((x[1].low > 0) | (x[0].low > 0) | (x[0].high < 0))

    def _chosen(self, node: int, a: Coefficient, b: Coefficient) -> np.ndarray:
        (first, second), (a, b) = self.sides[node], (self.zero if x is None else x for x in (a, b))
        either = (
            0.0 if (first | second).all() else blocks.flat(Form(a).range.hull(Form(b).range), self.symbols)
        )
        return np.where(first, a, np.where(second, b, either))

    def _term(self, node: int, k: int) -> Coefficient:
        return self.of[node][k] if k == 0 or node in self.recurrences.moving else None

    def _coefficient(self, node: int, k: int) -> Coefficient:
        (op, operands, payload), term = self.graph.nodes[node], self._term
        if op == "VARIABLE":
            rate = self.recurrences.rates[payload[0]]
            return None if term(rate, k - 1) is None else self.solution[k][:, payload[0]]
        if factors := self.recurrences.factors(node):
            return _sum([(term(factors[0], j), term(factors[1], k - j), 1.0) for j in range(k + 1)])
        if derivatives := self.recurrences.moving[node]:
            pairs = list(zip(operands, derivatives, strict=False))
            return _sum([(term(a, j), term(d, k - j), j / k) for a, d in pairs for j in range(1, k + 1)])
        x = [term(operand, k) for operand in operands]
        match op:
            case "ADD" | "SUB":
                a, b = x[0], x[1] if op == "ADD" else _negated(x[1])
                return b if a is None else a if b is None else blocks.add(a, b)
            case "NEG":
                return _negated(x[0])
            case "WITHIN":
                return x[0]
            case "ABS":
                return self._chosen(node, x[0], _negated(x[0]))
            case "MAX" | "MIN" | "SELECT" if node in self.sides:
                return self._chosen(node, *x[-2:])
            case "LT" | "FLOOR" | "SELECT":  # the last is 1 less a comparison
                return None
        return self.zero + np.nan

    def _rates(self, k: int) -> np.ndarray:
        terms = (self._term(rate, k) for rate in self.recurrences.rates)
        return np.stack([self.zero if x is None else x for x in terms], axis=1)

    def up_to(self, order: int) -> list[np.ndarray]:
        """The solution's coefficients from 0 to this one, each a block."""
        for k in range(len(self.solution) - 1, order):
            for node in self.recurrences.moving if k else ():
                tick()
                y = self._coefficient(node, k)
                if node in self.rough and self.rough[node].any():
                    y = np.where(self.rough[node], np.nan, self.zero if y is None else y)
                self.of[node].append(y)
            self.solution.append(blocks.products([self._rates(k)], [self.h], 1 / (k + 1)))
        return self.solution[: order + 1]


def _negated(x: Coefficient) -> Coefficient:
    return None if x is None else forms.negate(Form(x)).data


def _sum(terms: list[tuple[Coefficient, Coefficient, float]]) -> Coefficient:
    kept = [(a, b, weight) for a, b, weight in terms if a is not None and b is not None]
    return blocks.products(*zip(*kept, strict=True)) if kept else None
