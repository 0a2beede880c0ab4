"""Floors under a formula's margin in each cell of a step, and of the steps before it."""

from enum import Enum
from functools import cache

from ...certificate.requirement import SWAPPED, Atom, Junction, Operator, Part
from .signal import Signal

Floor = Enum("Floor", "FIRST LEAST GREATEST")
FIRST, LEAST, GREATEST = Floor


class Floors:
    def __init__(self, signal: Signal, r: int, negated: bool, futures: dict[Operator, int] | None) -> None:
        """With r cells to a step. `futures` has each endless window's onward at its first unknown cell.

        It is None for a last step, after which all is known. If `negated`, the floors are under minus the margin.
        """
        self.signal, self.r, self.negated, self.futures = signal, r, negated, futures
        self.exact = not signal.problem.rates
        self._floor = cache(self._worked_out)
        self._onwards: dict[Operator, list[int]] = {}  # from the first unknown cell down

    def joins(self, x: Junction | Operator) -> tuple[str, str]:
        """The join, and the other."""
        return (SWAPPED[x.join], x.join) if self.negated else (x.join, SWAPPED[x.join])

    def floor(self, x: Part, kind: Floor, n: int) -> int:
        plain = self.exact or n >= self.r or (kind == GREATEST and not isinstance(x, Atom))
        return self._floor(x, FIRST if plain else kind, min(n, self.r))

    def term(self, x: Operator, n: int) -> int:
        if self.joins(x)[0] == "MIN":
            return self.floor(x.body, LEAST, n)
        if x.guard is None or self.exact:
            return self.floor(x.body, GREATEST, n)
        first, best = self.floor(x.body, FIRST, n), self.floor(x.body, GREATEST, n)
        return self.signal.join("MAX", first, self.signal.join("MIN", best, self.floor(x.guard, LEAST, n)))

    def guarded(self, x: Operator, n: int, later: int, partly: bool = False) -> int:
        """What lies beyond cell n, as its guard lets it count. `partly` says that the window begins in the cell."""
        if x.guard is None:
            return later
        join, other = self.joins(x)
        guard = self.floor(
            x.guard, LEAST if join == "MAX" else GREATEST, n
        )  # its helpers come first either way
        return self.signal.join(other, self.floor(x.guard, LEAST, n) if partly else guard, later)

    def onward(self, x: Operator, n: int) -> int:
        """Under the margin, at the first instant of cell n, of x with the window [0, ∞)."""
        unknown = self.r if self.futures is None else self.r - int(self.r * x.reach)
        if x not in self._onwards:
            self._onwards[x] = [
                self.floor(x.body, FIRST, self.r) if self.futures is None else self.futures[x]
            ]
        found = self._onwards[x]
        for cell in range(unknown - len(found), n - 1, -1):
            found.append(
                self.signal.join(self.joins(x)[0], self.guarded(x, cell, found[-1]), self.term(x, cell))
            )
        return found[max(unknown - n, 0)]

    def _worked_out(self, x: Part, kind: Floor, n: int) -> int:
        signal = self.signal
        if isinstance(x, Junction):
            return signal.join(self.joins(x)[0], *(self.floor(part, kind, n) for part in x.parts))
        if isinstance(x, Operator):
            return self._swept(x, kind, n)
        margin = signal.margin(x)
        if kind != FIRST and (kind == GREATEST) != self.negated and signal.moves(margin):
            value = signal.negated(signal.reading(signal.negated(margin), n, self.r, False))
        else:
            value = signal.reading(margin, n, self.r, kind == FIRST)
        return signal.negated(value) if self.negated else value

    def _swept(self, x: Operator, kind: Floor, n: int) -> int:
        a, b, join = int(self.r * x.a), None if x.b is None else int(self.r * x.b), self.joins(x)[0]

        def term(j: int) -> int:
            # From a time within cell n, the window holds only a part of the cells n + a and n + b.
            if kind == LEAST and join == "MAX" and j == a:
                least = self.floor(x.body, LEAST, n + j)
                return self.guarded(x, n + j, least) if a else least
            if j == b and (kind == FIRST or join == "MAX"):
                return self.floor(x.body, FIRST, n + j)
            return self.term(x, n + j)

        value, top = (self.onward(x, n + a + 1), a) if b is None else (term(b), b - 1)
        for j in range(top, -1, -1):
            value = self.guarded(x, n + j, value, kind == LEAST and j == 0)
            if j >= a:
                value = self.signal.join(join, value, term(j))
        return value
