"""The pass that watches a requirement, so that the least of the rewards is its margin."""

import itertools
import math
from dataclasses import replace
from fractions import Fraction
from functools import partial, reduce

from verified_bounds.arithmetic.ops import Op
from verified_bounds.claims.lowering.draft import Draft
from verified_bounds.claims.lowering.temporal.cells import Cells, Memory
from verified_bounds.claims.lowering.temporal.readings import Readings
from verified_bounds.model.language.builders import all_of, clip, logical_or, select
from verified_bounds.model.requirements import (
    TRUE,
    Atom,
    Formula,
    Junction,
    Temporal,
    conjuncts,
    last_time,
    lookahead,
    nested,
)
from verified_bounds.model.rules.time_rules import cells_per_step, requirement_of

_FINEST = 16  # cells in a step, where windows ask for no more
_REMEMBERED = 32  # cells, likewise

Values = tuple[int, int]  # while the run goes on, and if this step is its last


def watch_requirement(draft: Draft) -> None:
    if draft.problem.requirement is not None:
        draft.pay = Monitor(draft).pay


def _windowed(formula: Atom | Temporal) -> Temporal:
    return (
        Temporal(True, formula, None, Fraction(0), Fraction(0), formula.node)
        if isinstance(formula, Atom)
        else formula
    )


class Monitor:
    """An `always` that the whole requirement needs is paid step by step. The rest is paid at the end."""

    def __init__(self, draft: Draft) -> None:
        self._draft, self._graph, self._readings, self._memory = (
            draft,
            draft.graph,
            Readings(draft),
            Memory(draft),
        )
        self._true = self._graph.constant(TRUE)
        self._paid: list[Values] = []
        self._ending: list[int] = []
        for part in conjuncts(requirement_of(draft.problem)):
            own = None if isinstance(part, Junction) else _windowed(part)
            if own and own.is_all and not own.guard and all(found.end is not None for found in nested(own)):
                if own.end is None or not draft.is_steady:
                    self._paid.append(self._outermost(own, is_paid=True))
            elif not draft.is_steady:
                self._ending.append(self._at_the_end(part))

    def pay(self) -> int:
        """The reward. The memory gets its next states."""
        draft, graph = self._draft, self._graph
        least = partial(reduce, partial(graph.add, Op.MIN))
        out_of_time = graph.add(Op.LE, graph.constant(draft.problem.horizon - 1), draft.step)
        last = logical_or(graph, out_of_time, draft.terminal)
        over = draft.terminal if draft.problem.endless else last
        parts = [
            select(graph, over, ending, going) if going != ending else going for going, ending in self._paid
        ]
        parts += [select(graph, last, least(self._ending), self._true)] if self._ending else []
        reward = clip(graph, least(parts), graph.constant(-TRUE), self._true) if parts else self._true
        reward, *after = self._readings.resolved([reward, *self._memory.next.values()])
        draft.next |= {
            graph[state].payload: node for state, node in zip(self._memory.next, after, strict=True)
        }
        return reward

    def _at_the_end(self, formula: Formula) -> int:
        if not isinstance(formula, Junction):
            return self._outermost(_windowed(formula), is_paid=False)[1]
        op = Op.MIN if formula.is_all else Op.MAX
        return reduce(partial(self._graph.add, op), map(self._at_the_end, formula.parts))

    def _outermost(self, own: Temporal, is_paid: bool) -> Values:
        problem, graph = self._draft.problem, self._graph
        end = last_time(own, None if problem.endless else problem.horizon)
        own = replace(own, start=Fraction(0)) if self._draft.is_steady else own
        if isinstance(own.body, Atom) and own.guard is None:
            return self._of_an_atom(own, own.body, end, is_paid)
        count = cells_per_step(own)
        if not problem.rates:
            return self._by_cells(own, end, count, 1, is_paid)
        delay = count * max(map(lookahead, own.parts))
        count *= max(1, min(_FINEST // count, _REMEMBERED // max(math.ceil(delay), 1)))
        # The margin lies somewhere between the two, and nothing may choose where.
        floors, ceilings = (self._by_cells(own, end, count, sign, is_paid) for sign in (1, -1))
        bottom = graph.add(Op.BOTTOM)
        anything = graph.add(Op.SUB, bottom, bottom)
        going, ending = (
            graph.add(Op.WITHIN, anything, low, graph.add(Op.NEG, high))
            for low, high in zip(floors, ceilings, strict=True)
        )
        return going, ending

    def _during(self, first: Fraction | float, last: Fraction | float) -> int:
        """Whether the step's number lies between these."""
        draft, graph = self._draft, self._graph
        most = math.inf if draft.problem.endless else draft.problem.horizon - 1
        if draft.is_steady:
            return graph.constant(last == math.inf)
        if max(first, 0) > min(last, most):
            return graph.constant(0)
        tests = [graph.add(Op.LE, graph.constant(math.ceil(first)), draft.step)] if first > 0 else []
        tests += [graph.add(Op.LE, draft.step, graph.constant(math.floor(last)))] if last < most else []
        return all_of(graph, tests or [graph.constant(1)])

    def _of_an_atom(self, own: Temporal, atom: Atom, end: Fraction | float, is_paid: bool) -> Values:
        """The flow finds the extreme in any window, so this needs no cells."""
        draft, graph, readings = self._draft, self._graph, self._readings
        formula = Cells(draft, readings, self._memory, 1, 1, None).margin(atom, 1 if own.is_all else -1)
        first, last = math.floor(own.start), end if end == math.inf else math.floor(end)
        going = before = self._true if is_paid else self._memory.state(object(), TRUE)

        def part(step: Fraction | float, own_part: Fraction | float, other: int) -> int:
            constant = graph.constant(own_part if step < math.inf else other)
            return constant if graph.value(constant) == other else select(
                graph, self._during(step, step), constant, graph.constant(other)
            )  # fmt: skip

        def taking(condition: int, value: int, before: int) -> int:
            return select(
                graph, condition, value if before == self._true else graph.add(Op.MIN, before, value), before
            )

        if graph.value(is_open := self._during(first, last)) != 0:
            start = select(graph, is_open, part(first, own.start - first, 0), graph.constant(2))
            stop = graph.constant(0) if end == first else part(last, end - last, 1)
            going = taking(
                is_open, readings.least(formula, start, stop, draft.so_far if is_paid else before), going
            )
        ending = taking(self._during(0, end - 1), readings.after(formula), going)
        if not is_paid:
            self._memory.next[before] = going
        return (going, ending) if own.is_all else (graph.add(Op.NEG, going), graph.add(Op.NEG, ending))

    def _by_cells(self, own: Temporal, end: Fraction | float, count: int, sign: int, is_paid: bool) -> Values:
        """What it has seen is a lattice function of the futures inside it, so it is kept at each of their corners."""
        graph, opened = self._graph, [found for found in nested(own) if found.end is None]
        corners = list(itertools.product((graph.constant(-TRUE), self._true), repeat=len(opened)))
        futures = [*(dict(zip(opened, corner, strict=True)) for corner in corners), None]
        views = [Cells(self._draft, self._readings, self._memory, count, sign, future) for future in futures]
        empty = TRUE if views[0].ops(own)[0] is Op.MIN else -TRUE
        starts = [empty, -empty][: 1 + (own.guard is not None)]
        kept = [
            [graph.constant(start) if is_paid else self._memory.state(object(), start) for _ in corners]
            for start in starts
        ]
        values = []
        for place, cells in enumerate(views):
            before = [cells.onward(found, -cells.delay(found)) for found in opened]
            recalled = [self._recalled(states, corners, before) for states in kept]
            values.append(self._swept(own, end, cells, cells is views[-1], *recalled))
            if not is_paid and cells is not views[-1]:
                self._memory.next |= {
                    states[place]: value for states, value in zip(kept, values[-1], strict=False)
                }
        return values[0][0], values[-1][0]

    def _recalled(self, values: list[int], corners: list[tuple[int, ...]], at: list[int]) -> int:
        """A rising lattice function at a point, from its values at the corners."""
        graph = self._graph
        terms = [
            reduce(
                partial(graph.add, Op.MIN),
                [x for x, end in zip(at, corner, strict=True) if end == self._true],
                value,
            )
            for value, corner in zip(values, corners, strict=True)
        ]
        return reduce(partial(graph.add, Op.MAX), terms)

    def _swept(
        self,
        own: Temporal,
        end: Fraction | float,
        cells: Cells,
        is_over: bool,
        best: int,
        guard: int | None = None,
    ) -> list[int]:
        """Take in the cells that this step makes known. Returns the best term so far, and the guard so far."""
        graph, count, (join, other), delay = self._graph, cells.count, cells.ops(own), cells.delay(own)
        first, last = own.start * count, end * count

        def during(cell: int, low: Fraction | float, high: Fraction | float) -> int:
            return self._during(
                math.ceil(Fraction(low - cell) / count), (high - cell) // count if high < math.inf else high
            )

        def taking(condition: int, op: Op, before: int, value: int) -> int:
            return select(graph, condition, cells.joined(op, before, value), before)

        for cell in range(-delay, count if is_over else count - delay):
            term = cells.term(own, cell)
            if last < math.inf and graph.value(is_last := during(cell, last, last)) != 0:
                term = select(graph, is_last, cells.floor(own.body, "first", cell), term)
            best = taking(during(cell, first, last), join, best, cells.joined(other, guard, term))
            if guard is not None and (own_guard := cells.guard(own, cell)) is not None:
                guard = taking(during(cell, 0, math.inf), other, guard, own_guard)
        if is_over:
            if guard is not None and (own_guard := cells.guard(own, count)) is not None:
                guard = taking(during(count, 0, first - 1), other, guard, own_guard)
            term = cells.joined(other, guard, cells.floor(own.body, "first", count))
            best = taking(during(count, 0, last), join, best, term)
        return [best] if guard is None else [best, guard]
