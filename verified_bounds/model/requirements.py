"""A requirement as a tree with its negations pushed down to the atoms, and the margin of an atom."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from typing import TypeAlias

from verified_bounds.arithmetic.ops import Op
from verified_bounds.errors import InputError
from verified_bounds.model import limits
from verified_bounds.model.graph import COMPARISONS, TEMPORAL, Graph
from verified_bounds.model.numerals import numeral

TRUE = Fraction(2**100)  # the margin of what cannot fail. No return is larger in size
# What a strict comparison loses at a tie. It is the least double, so a margin proved negative is at most minus this.
TIE = Fraction(1, 2**1074)


@dataclass(frozen=True, eq=False)
class Atom:
    """A condition at one instant, or its negation."""

    node: int
    holds: bool


@dataclass(frozen=True, eq=False)
class Junction:
    is_all: bool
    parts: tuple["Formula", ...]


@dataclass(frozen=True, eq=False)
class Temporal:
    """`always` if `is_all`, and else `eventually`. With a guard they are `release` and `until`. Times are in steps."""

    is_all: bool
    body: "Formula"
    guard: "Formula | None"
    start: Fraction
    end: Fraction | None
    node: int  # that it came from, perhaps negated

    @property
    def parts(self) -> tuple["Formula", ...]:
        return (self.body,) if self.guard is None else (self.body, self.guard)

    @cached_property
    def lookahead(self) -> Fraction:
        return (self.start if self.end is None else self.end) + max(map(lookahead, self.parts))


Formula: TypeAlias = Atom | Junction | Temporal


def lookahead(formula: Formula) -> Fraction:
    """How far its windows reach. One without an end reaches to its start."""
    return max(
        (own.lookahead for own in outermost(formula) if isinstance(own, Temporal)), default=Fraction(0)
    )


def outermost(formula: Formula) -> list[Atom | Temporal]:
    """What its junctions join."""
    if not isinstance(formula, Junction):
        return [formula]
    return list(dict.fromkeys(own for part in formula.parts for own in outermost(part)))


def nested(formula: Atom | Temporal) -> list[Temporal]:
    """The operators inside it, inner ones first."""
    parts = formula.parts if isinstance(formula, Temporal) else ()
    inside = [own for part in parts for own in outermost(part) if isinstance(own, Temporal)]
    return list(dict.fromkeys(found for own in inside for found in [*nested(own), own]))


def conjuncts(formula: Formula) -> tuple[Formula, ...]:
    return formula.parts if isinstance(formula, Junction) and formula.is_all else (formula,)


def _cases(graph: Graph, node: int) -> Iterator[list[tuple[int, bool]]]:
    """A SELECT between conditions as an `or` of `and`s of its operands, or of their negations."""
    test, *sides = graph[node].operands
    values = [graph.value(side) for side in sides]
    for side, value, other, taken in zip(sides, values, values[::-1], (True, False), strict=True):
        if value != 0:
            yield [(test, taken)] * (other != 1 or value == 1) + [(side, True)] * (value != 1)


def formula_of(graph: Graph, root: int, period: Fraction | None) -> Formula:
    """Raises `InputError` for a temporal operator in a place where it has no meaning, or with a bad window."""
    size = 0

    def steps(node: int) -> Fraction:
        if (value := graph.value(node)) is None or value < 0:
            raise InputError("a window's ends must be plain numbers, 0 or more, as in always(x <= 1, 2, 3.5)")
        return value / (period or 1)

    def joined(is_all: bool, parts: list[Formula]) -> Formula:
        flat = [
            p
            for own in parts
            for p in (own.parts if isinstance(own, Junction) and own.is_all == is_all else [own])
        ]
        return flat[0] if len(flat) == 1 else Junction(is_all, tuple(flat))

    def read(node: int, holds: bool, depth: int) -> Formula:
        nonlocal size
        if (size := size + 1) > limits.REQUIREMENT_PARTS or depth > limits.REQUIREMENT_NESTING:
            raise InputError(
                f"past the limit of {limits.REQUIREMENT_PARTS} parts, {limits.REQUIREMENT_NESTING} deep; shorten it"
            )
        op, operands, _ = graph[node]
        if not graph.is_condition(node):
            raise InputError("it joins conditions, and not numbers: compare each number, as in x >= 0")
        if not graph.is_temporal(node):
            return Atom(node, holds)
        if op is Op.SELECT:
            cases = [[read(n, own == holds, depth + 1) for n, own in case] for case in _cases(graph, node)]
            return (
                joined(not holds, [joined(holds, case) for case in cases])
                if cases
                else Atom(operands[1], holds)
            )
        if op not in TEMPORAL:
            raise InputError(
                "join always, eventually and until only with `and`, `or`, `not` and implies(a, b)"
            )
        count = 1 + (op is Op.UNTIL)
        parts = [read(operand, holds, depth + 1) for operand in operands[:count]]
        start, end, *_ = *map(steps, operands[count:]), None
        assert start is not None
        if end is not None and end < start:
            ends = (numeral(own * (period or 1)) for own in (start, end))
            raise InputError("the window from {} to {} is reversed; give its start first".format(*ends))
        return Temporal(
            (op is Op.ALWAYS) == holds, parts[-1], parts[0] if count == 2 else None, start, end, node
        )

    return read(root, True, 0)


def last_time(own: Temporal, horizon: int | None) -> Fraction | float:
    """Of an outermost operator's window. Without an end, it stops where the windows inside it still fit."""
    if own.end is not None:
        return own.end
    return math.inf if horizon is None else horizon - (own.lookahead - own.start)


def margin_of(graph: Graph, atom: Atom) -> int:
    """A node that is 0 or more only where the atom holds, and −TIE or less only where it fails."""
    margins: dict[tuple[int, bool], int] = {}
    pending = [(atom.node, atom.holds)]
    while pending:
        node, holds = pending[-1]
        op, operands, payload = graph[node]
        if op is Op.SELECT and (
            cases := [[(n, own == holds) for n, own in case] for case in _cases(graph, node)]
        ):
            if missing := [part for case in cases for part in case if part not in margins]:
                pending += reversed(missing)
                continue
            inner, outer = (Op.MIN, Op.MAX) if holds else (Op.MAX, Op.MIN)
            margin = _extreme(
                graph, outer, [_extreme(graph, inner, [margins[p] for p in case]) for case in cases]
            )
        elif op in COMPARISONS:
            margin = _compared(graph, op, operands[0], operands[1], holds)
        else:
            margin = node if op is Op.UNDEFINED else graph.constant(TRUE if bool(payload) == holds else -TRUE)
        margins[pending.pop()] = margin
    return margins[atom.node, atom.holds]


def _extreme(graph: Graph, op: Op, nodes: list[int]) -> int:
    return nodes[0] if len(nodes) == 1 else graph.add(op, *nodes)


def _compared(graph: Graph, op: Op, a: int, b: int, holds: bool) -> int:
    difference = graph.add(Op.SUB, *((b, a) if holds else (a, b)))
    if op is Op.EQ:
        difference = graph.add(Op.ABS, difference)
        difference = graph.add(Op.NEG, difference) if holds else difference
    if (op is Op.LT) != holds:
        return difference
    tie = graph.add(Op.SUB, graph.constant(TIE), graph.add(Op.ABS, difference))
    return graph.add(Op.SUB, difference, graph.add(Op.MAX, tie, graph.constant(0)))
