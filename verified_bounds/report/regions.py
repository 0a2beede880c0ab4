"""The boxes of states that a requirement asks for or forbids. Parts of any other shape are left out."""

import math
from collections.abc import Iterator
from typing import Literal, NamedTuple

from verified_bounds.advice.conditions import needed
from verified_bounds.arithmetic.ops import Op
from verified_bounds.model.graph import Graph
from verified_bounds.model.problem import Problem
from verified_bounds.model.requirements import Atom, Formula, Temporal, conjuncts, last_time
from verified_bounds.model.rules.time_rules import requirement_of
from verified_bounds.step.assembly import enclose_constants

Sides = dict[str, tuple[float, float]]


class Region(NamedTuple):
    """A run must stay in it, or out of it, all through the window; or reach it at some time of the window."""

    kind: Literal["stay", "avoid", "reach"]
    sides: Sides
    first: float
    last: float


def regions_of(problem: Problem) -> list[Region]:
    """Windows are in units of `time`."""
    if problem.requirement is None:
        return []
    unit, states = float(problem.period or 1), {state.name for state in problem.states}
    found = _regions(problem, problem.graph.copy(), requirement_of(problem), None)
    return [
        own._replace(first=own.first * unit, last=min(own.last, problem.horizon) * unit)
        for own in found
        if own.sides and (own.kind != "avoid" or states.issuperset(own.sides))
    ]


def _regions(
    problem: Problem, graph: Graph, formula: Formula, window: tuple[float, float] | None
) -> Iterator[Region]:
    """Of a formula that must hold all through the window, or without one at the start."""
    first, last = window or (0.0, 0.0)
    for part in conjuncts(formula):
        if isinstance(part, Atom):
            yield Region("stay", _box(graph, part)[0], first, last)
            for own in needed(graph, part):
                sides, is_exact = _box(graph, Atom(own.node, not own.holds))
                if is_exact and not _box(graph, own)[0]:
                    yield Region("avoid", sides, first, last)
        elif isinstance(part, Temporal):
            end = last_time(part, None if window or problem.endless else problem.horizon)
            inner = first + float(part.start), last + float(end)
            if part.is_all and part.guard is None:
                yield from _regions(problem, graph, part.body, inner)
            elif not part.is_all:
                for goal in _regions(problem, graph, part.body, (0.0, 0.0)):
                    if goal.kind == "stay":
                        yield Region("reach", goal.sides, inner[0] + goal.first, inner[1] + goal.last)


def _box(graph: Graph, atom: Atom) -> tuple[Sides, bool]:
    """A box that holds the atom's states, and whether the atom says no more than that."""
    sides, is_exact = Sides(), True
    for own in needed(graph, atom):
        if found := _compared(graph, own):
            name, low, high = found
            known = sides.get(name, (low, high))
            sides[name] = max(low, known[0]), min(high, known[1])
        is_exact &= found is not None
    return sides, is_exact


def _number(graph: Graph, node: int) -> float | None:
    return None if graph.reads(node) else float(enclose_constants(graph, [node]).mean())


def _compared(graph: Graph, atom: Atom) -> tuple[str, float, float] | None:
    op, operands, _ = graph[atom.node]
    if op not in (Op.LT, Op.LE) and not (op is Op.EQ and atom.holds):
        return None
    small, large = operands if atom.holds else operands[::-1]
    if (limit := _number(graph, large)) is not None:
        return _solved(graph, small, limit if op is Op.EQ else -math.inf, limit)
    if (limit := _number(graph, small)) is not None:
        return _solved(graph, large, limit, limit if op is Op.EQ else math.inf)
    return None


def _solved(graph: Graph, node: int, low: float, high: float) -> tuple[str, float, float] | None:
    """The one variable in low ≤ node ≤ high, and its range."""
    while graph[node].op is not Op.INPUT:
        op, operands, _ = graph[node]
        numbers = [_number(graph, operand) for operand in operands]
        match op, numbers:
            case Op.NEG, _:
                low, high = -high, -low
            case Op.ABS, _ if low < 0 <= high:
                low = -high
            case (Op.ADD, [None, float(c)] | [float(c), None]):
                low, high = low - c, high - c
            case Op.SUB, [None, float(c)]:
                low, high = low + c, high + c
            case Op.SUB, [float(c), None]:
                low, high = c - high, c - low
            case (Op.MUL, [None, float(c)] | [float(c), None]) if c:
                low, high = sorted((low / c, high / c))
            case Op.DIV, [None, float(c)] if c:
                low, high = sorted((low * c, high * c))
            case _:
                return None
        node = operands[numbers.index(None)]
    return str(graph[node].payload), low, high
