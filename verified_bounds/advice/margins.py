"""The margins of a requirement's parts along one run, and when they are extreme. Times are in steps."""

import math
from collections.abc import Callable, Iterator
from functools import cache, partial
from typing import Any

import numpy as np

from verified_bounds.advice.conditions import needed, split
from verified_bounds.advice.signals import Signals
from verified_bounds.arithmetic.compiled.jit import Floats, Ints
from verified_bounds.arithmetic.ops import Op
from verified_bounds.knowledge.knowledge import Knowledge
from verified_bounds.model.graph import Graph
from verified_bounds.model.requirements import Atom, Formula, Junction, Temporal, margin_of, nested, outermost
from verified_bounds.search.solution import Unlisted

_MOST_PER_STEP, _GRID_POINTS = 16, 800
_SECTIONS, _ZOOMS = 6, 7  # so a time is found to within 10⁻⁵ of a step
_MOST_ZOOMED = 3  # operators inside one. Each triples the readings at a time off the grid
_JUST_BEFORE = 1e-9


class Margins:
    """The flow finds an atom's extremes. Operators inside others are read on a grid."""

    def __init__(
        self, knowledge: Knowledge, run: dict[str, Any], unlisted: Unlisted, graph: Graph, formula: Formula
    ) -> None:
        problem = knowledge.problem
        self._graph, self._is_continuous = graph, bool(problem.rates)
        self._margin = cache(lambda node, holds: margin_of(graph, Atom(node, holds)))
        atoms = list(_atoms(formula))
        nodes = [self._node(own, 1) for atom in atoms for own in _pieces(graph, atom)]
        nodes += [self._node(atom, -1) for atom in atoms]
        read = graph.reads(*(atom.node for atom in atoms))
        self.names = [n for n in (*(v.name for v in problem.variables), *problem.actions) if n in read]
        self.signals = Signals(knowledge, run, unlisted, graph, [*nodes, *map(graph.variable, self.names)])
        self.end = self.signals.length
        self._count = max(1, min(_MOST_PER_STEP, _GRID_POINTS // self.end)) if problem.rates else 1
        self._grid = np.arange(self.end * self._count + 1) / self._count
        self._on_grid: Callable[[Formula], Floats] = cache(partial(self._worked_out, times=self._grid))

    def _node(self, atom: Atom, sign: int) -> int:
        margin = self._margin(atom.node, atom.holds)
        return margin if sign > 0 else self._graph.add(Op.NEG, margin)

    def _clipped(self, times: Floats | float) -> Floats:
        """The signal stays as it ends. Rounding must not move a time into the step before."""
        times = np.minimum(np.atleast_1d(times), self.end)
        return np.where(np.abs(times - times.round()) < _JUST_BEFORE / 10, times.round(), times)

    def at(self, formula: Formula, times: Floats | float) -> Floats:
        times = self._clipped(times)
        places = times * self._count
        if len(times) > _SECTIONS + 1 and np.abs(places - places.round()).max() < _JUST_BEFORE:
            return self._on_grid(formula)[places.round().astype(np.int64)]
        return self._worked_out(formula, times)

    def _worked_out(self, formula: Formula, times: Floats) -> Floats:
        if isinstance(formula, Atom):
            return self._least(formula, 1, times, times)
        if isinstance(formula, Junction):
            parts = [self.at(part, times) for part in formula.parts]
            return np.min(parts, axis=0) if formula.is_all else np.max(parts, axis=0)
        reach = math.inf if formula.end is None else float(formula.end)
        return self.over(formula, times, self._clipped(times + float(formula.start)), times + reach)

    def over(self, own: Temporal, times: Floats, first: Floats, last: Floats) -> Floats:
        """The operator's margin at these times, with these windows."""
        sign = 1 if own.is_all else -1
        value = self._least_over(own.body, sign, first, self._clipped(last))
        if own.guard is not None:
            # `until` holds if its body comes in the window, and its guard lasts both to the window and to the body.
            body, guard = (sign * self._on_grid(part) for part in own.parts)
            onward = body.tolist()
            for i, relief in reversed(list(enumerate(guard.tolist()[:-1]))):
                onward[i] = min(onward[i], max(relief, onward[i + 1]))
            now, opening = ((t * self._count).round().astype(np.int64) for t in (times, first))
            value = np.max([value, np.array(onward)[opening], -_least_in(-guard, now, opening)], axis=0)
        return sign * value

    def _least(self, atom: Atom, sign: int, first: Floats, last: Floats) -> Floats:
        values = self.signals.least(self._node(atom, sign), first, last)
        return np.where(np.isnan(values), np.inf, values)

    def _least_over(self, formula: Formula, sign: int, first: Floats, last: Floats) -> Floats:
        """Of sign times the margin, in each window."""
        if isinstance(formula, Atom):
            a, b = first.astype(np.int64), last.astype(np.int64)
            whole = np.arange(begin := a.min() + 1, b.max(), dtype=float)
            inside = _least_in(self._least(formula, sign, whole, whole + 1), a + 1 - begin, b - begin)
            opening = self._least(formula, sign, first, np.minimum(a + 1, last))
            return np.min([inside, opening, self._least(formula, sign, np.maximum(b, first), last)], axis=0)
        places = np.ceil(first * self._count), np.floor(last * self._count) + 1
        inside = _least_in(sign * self._on_grid(formula), *(p.astype(np.int64) for p in places))
        if _operators(formula) > _MOST_ZOOMED:
            return np.minimum(inside, sign * self._on_grid(formula)[places[0].astype(np.int64)])
        return np.min([inside, sign * self.at(formula, first), sign * self.at(formula, last)], axis=0)

    def extreme(self, formula: Formula, sign: int, first: float, last: float) -> float:
        """The earliest time in the window at which sign times the margin is least."""
        first, last = self._clipped(np.array([first, last])).tolist()
        if isinstance(formula, Atom):
            return self._extreme_of_atom(formula, sign, first, last)
        inside = self._grid[(self._grid > first) & (self._grid < last)]
        times = np.concatenate([[first], inside, [last]])
        values = np.concatenate([self.at(formula, part) for part in (first, inside, last) if np.size(part)])
        best = int((sign * values).argmin())
        for _ in range(_ZOOMS if self._is_continuous and _operators(formula) <= _MOST_ZOOMED else 0):
            sides = times[max(best - 1, 0)], times[best], times[min(best + 1, len(times) - 1)]
            times = np.unique([*np.linspace(*sides[:2], 4), *np.linspace(*sides[1:], 4)])
            best = int((sign * self.at(formula, times)).argmin())
        return float(times[best])

    def _extreme_of_atom(self, atom: Atom, sign: int, first: float, last: float) -> float:
        steps = np.arange(math.floor(first), math.floor(last) + 1.0)
        starts, ends = np.maximum(steps, first), np.minimum(steps + 1, last)
        best = int(self._least(atom, sign, starts, ends).argmin())
        step = steps[best]
        for _ in range(_ZOOMS if self._is_continuous and starts[best] < ends[best] else 0):
            cuts = np.linspace(starts[best], ends[best], _SECTIONS + 1)
            starts, ends = cuts[:-1], cuts[1:]
            best = int(self._least(atom, sign, starts, ends).argmin())
        # The step's last value comes just before a jump, if there is one.
        times = np.array(
            [starts[best], ends[best], max(starts[best], min(ends[best], step + 1 - _JUST_BEFORE))]
        )
        times = times if self._is_continuous else times[:1]
        return float(times[self._least(atom, sign, times, times).argmin()])

    def first_below(self, formula: Formula, sign: int, first: float) -> float:
        """When the formula first fails, or with the sign −1 first holds. It is infinite if that never comes."""
        times = np.append(first, self._grid[self._grid > first])
        values = np.append(self.at(formula, first), self._on_grid(formula)[self._grid > first])
        for _ in range(_ZOOMS):
            if not (found := np.flatnonzero((values < 0) == (sign > 0))).size:
                return math.inf
            time = float(times[found[0]])
            if found[0] == 0 or not self._is_continuous or _operators(formula) > _MOST_ZOOMED:
                break
            times = np.linspace(times[found[0] - 1], time, _SECTIONS + 1)
            values = self.at(formula, times)
        return time


def _operators(formula: Formula) -> int:
    return sum(1 + len(nested(own)) for own in outermost(formula) if isinstance(own, Temporal))


def _atoms(formula: Formula) -> Iterator[Atom]:
    if isinstance(formula, Atom):
        yield formula
    else:
        yield from (atom for part in formula.parts for atom in _atoms(part))


def _pieces(graph: Graph, atom: Atom) -> Iterator[Atom]:
    """The atom, and all in it that may be blamed."""
    pending, seen = [atom], set[tuple[int, bool]]()
    while pending:
        yield (own := pending.pop())
        if (own.node, own.holds) not in seen and (parts := split(graph, own)):
            seen.add((own.node, own.holds))
            pending += needed(graph, own) if parts.is_all else parts.parts * parts.is_implication


def _least_in(values: Floats, first: Ints, stop: Ints) -> Floats:
    """Of each slice, by doubling."""
    found, width = np.full(len(first), np.inf), 1
    while len(values):
        fits = (width <= stop - first) & (stop - first < 2 * width)
        found[fits] = np.minimum(values[first[fits]], values[stop[fits] - width])
        values, width = np.minimum(values[:-width], values[width:]), 2 * width
    return found
