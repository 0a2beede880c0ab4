"""The values of a requirement's outermost operators, and the reward that they make."""

import math
from fractions import Fraction
from itertools import product
from typing import NamedTuple

from ...certificate.requirement import Atom, Junction, Operator, Part, conjuncts
from ...flows.field import Watch
from .floors import FIRST, Floors
from .signal import Signal


class Values(NamedTuple):
    going: int  # for a step that goes on; used only if the operator is paid
    last: int


class Monitor:
    def __init__(self, signal: Signal, steady: bool, bar: int) -> None:
        """If `steady`, only windows with no end are kept, as if they had begun. `bar` is the least reward so far."""
        self.signal, self.graph, self.steady, self.bar = signal, signal.graph, steady, bar
        self.step, self.top = signal.inputs["step"], signal.neutral["MIN"]

    def reward(self, last: int, terminal: int) -> int:
        signal, make, paid = self.signal, self.graph.make, []
        for x in conjuncts(signal.problem):
            if self.steady and not (isinstance(x, Operator) and x.b is None):
                continue
            if isinstance(x, Operator) and x.paid:
                going, ended = self._values(x, True)
                paid.append(self._either(terminal if signal.problem.endless else last, ended, going))
            else:
                paid.append(make("SELECT", last, self._at_last(x), self.top))
        return make("MAX", make("MIN", signal.join("MIN", *paid), self.top), signal.neutral["MAX"])

    def _either(self, condition: int, a: int, b: int) -> int:
        return a if a == b else self.graph.make("SELECT", condition, a, b)

    def _steps(self, first: Fraction | int, last: Fraction | int | None) -> int:
        """The condition that `step` is between these. In the steady system, every window has begun."""
        graph, low = self.graph, 0 if self.steady else max(math.ceil(first), 0)
        begun = graph.make("LE", graph.number(low), self.step) if low else graph.one
        if last is None or last >= self.signal.problem.horizon - 1:
            return begun
        return (
            graph.both(begun, graph.make("LE", self.step, graph.number(math.floor(last))))
            if low <= last
            else graph.zero
        )

    def _at_last(self, x: Part) -> int:
        if isinstance(x, Junction):
            return self.signal.join(x.join, *map(self._at_last, x.parts))
        assert isinstance(x, Operator)
        return self._values(x, False).last

    def _values(self, x: Operator, paid: bool) -> Values:
        signal = self.signal
        if x.guard is None and isinstance(x.body, Atom):
            margin = signal.margin(x.body)
            if x.join == "MIN":
                return self._on_an_atom(x, margin, paid)
            return Values(*map(signal.negated, self._on_an_atom(x, signal.negated(margin), paid)))
        if not signal.problem.rates:
            return self._on_cells(x, 1, False, paid)
        r = x.grid * max(1, min(16 // x.grid, 32 // max(math.ceil(x.grid * x.reach), 1)))
        pairs = zip(self._on_cells(x, r, False, paid), self._on_cells(x, r, True, paid), strict=True)
        return Values(*(signal.between(floor, signal.negated(other)) for floor, other in pairs))

    def _on_an_atom(self, x: Operator, margin: int, paid: bool) -> Values:
        signal, graph, first, now = self.signal, self.graph, math.floor(x.a), margin
        before = self.top if paid else signal.helper(self.top)
        if signal.moves(margin) and (self.steady or x.b != first):
            start = graph.zero if self.steady or not x.a else graph.make("SUB", graph.number(x.a), self.step)
            end = graph.one if x.b is None else graph.make("SUB", graph.number(x.b), self.step)
            now = signal.least(Watch(margin, start, end, self.bar if paid else before))
        going = signal.join("MIN", before, self._either(self._steps(first, x.b), now, self.top))
        if not paid:
            signal.following[before] = going
        reached = self._steps(0, None if x.b is None else x.b - 1)
        return Values(
            going, signal.join("MIN", going, self._either(reached, signal.at_the_end(margin), self.top))
        )

    def _on_cells(self, x: Operator, r: int, negated: bool, paid: bool) -> Values:
        """The best term and the guard so far are kept as functions of the futures, by their values at corners."""
        signal, futures, at_last = self.signal, x.futures, Floors(self.signal, r, negated, None)
        corners = list(product((signal.neutral["MAX"], self.top), repeat=len(futures)))
        starts = [signal.neutral[op] for op in at_last.joins(x)[: 1 + (x.guard is not None)]]
        kept = [[start if paid else signal.helper(start) for _ in corners] for start in starts]

        def taken_in(floors: Floors) -> list[int]:
            # Any formula of MIN and MAX is, within ±T, the greatest of these terms (Goodstein).
            z = [floors.onward(each, -int(r * each.reach)) for each in futures]
            raised = [
                [zj for zj, end in zip(z, corner, strict=True) if end == self.top] for corner in corners
            ]
            terms = (
                [signal.join("MIN", f, *zs) for f, zs in zip(each, raised, strict=True)] for each in kept
            )
            return self._take_in(x, floors, *(signal.join("MAX", *each) for each in terms))

        for i, corner in enumerate(corners):
            going = taken_in(Floors(signal, r, negated, dict(zip(futures, corner, strict=True))))
            for helpers, value in zip(kept, going, strict=False) if not paid else ():
                signal.following[helpers[i]] = value
        return Values(going[0], taken_in(at_last)[0])

    def _take_in(self, x: Operator, floors: Floors, best: int, guard: int | None = None) -> list[int]:
        """The best term and the guard after a step. Cell n of step k is cell k·r + n of the run."""
        signal, r, (join, other) = self.signal, floors.r, floors.joins(x)
        guard, delay = signal.neutral[other] if guard is None else guard, int(r * x.reach)
        for n in range(-delay, r + 1 if floors.futures is None else r - delay):
            first, last = x.a - Fraction(n, r), None if x.b is None else x.b - Fraction(n, r)
            if n == r:  # the run stays at its end, where the window may yet begin
                early = self._steps(0, first - Fraction(1, r))
                guard, first = self._either(early, floors.guarded(x, n, guard), guard), Fraction(0)
            term = floors.term(x, n)
            if last is not None and last.denominator == 1:
                term = self._either(self._steps(last, None), floors.floor(x.body, FIRST, n), term)
            joined = signal.join(join, best, signal.join(other, guard, term))
            best = self._either(self._steps(first, last), joined, best)
            guard = self._either(self._steps(Fraction(-n, r), None), floors.guarded(x, n, guard), guard)
        return [best, guard]
