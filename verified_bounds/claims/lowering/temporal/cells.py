"""A floor under a formula's margin in each cell of time, from the readings of its atoms in that cell and later ones.

A step has `count` cells, and cell 0 is this step's first. Earlier ones are remembered in helper states. Without
rates a cell is one instant, and the floor is the margin itself. docs/certificate-requirements.md gives the rules.
"""

from collections.abc import Callable, Mapping
from fractions import Fraction
from functools import reduce
from typing import Literal

from verified_bounds.arithmetic.ops import Op
from verified_bounds.claims.lowering.draft import Draft
from verified_bounds.claims.lowering.temporal.readings import Readings
from verified_bounds.model.requirements import Atom, Formula, Junction, Temporal, lookahead, margin_of

# Of a cell: its first instant, the least over it, or the greatest.
Kind = Literal["first", "least", "greatest"]


class Memory:
    """The helper states of a monitor."""

    def __init__(self, draft: Draft) -> None:
        self._draft = draft
        self._states: dict[object, int] = {}
        self.next: dict[int, int] = {}  # by state

    def state(self, key: object, start: Fraction = Fraction(0)) -> int:
        draft, graph = self._draft, self._draft.graph
        if key not in self._states:
            draft.states.append(draft.helper(name := f"#monitor {len(self._states)}", start, start))
            self._states[key] = graph.variable(name)
        return self._states[key]

    def remembered(self, key: object, cell: int, count: int, reading: Callable[[int], int]) -> int:
        """A reading of this step or of an earlier one."""
        value = reading(cell % count)
        for earlier in range(cell % count - count, cell - 1, -count):
            state = self.state((key, earlier))
            self.next[state], value = value, state
        return value


class Cells:
    """With the sign −1, the floors are under minus the margin.

    A window without an end needs the future. `future` gives, for each, its value in the first cell that is not
    known. With None the run is over, and stays as it ended.
    """

    def __init__(
        self, draft: Draft, readings: Readings, memory: Memory, count: int, sign: int,
        future: Mapping[Temporal, int] | None,
    ) -> None:  # fmt: skip
        self._draft, self._readings, self._memory, self._graph = draft, readings, memory, draft.graph
        self.count, self._sign, self._future = count, sign, future
        self._is_dense = bool(draft.problem.rates)
        self._known: dict[object, int] = {}
        self._margins: dict[tuple[Atom, int], int] = {}

    def ops(self, own: Junction | Temporal) -> tuple[Op, Op]:
        """The one that joins its parts or its instants, and the other."""
        return (Op.MIN, Op.MAX) if own.is_all == (self._sign > 0) else (Op.MAX, Op.MIN)

    def delay(self, own: Temporal) -> int:
        """The cells by which its operands' values lag behind the readings."""
        return int(self.count * max(map(lookahead, own.parts)))

    def floor(self, formula: Formula, kind: Kind, cell: int) -> int:
        cell = min(cell, self.count)
        if not self._is_dense or cell == self.count or (kind == "greatest" and not isinstance(formula, Atom)):
            kind = "first"
        if (key := (formula, kind, cell)) not in self._known:
            if isinstance(formula, Atom):
                self._known[key] = self._atom(formula, kind, cell)
            elif isinstance(formula, Junction):
                floors = (self.floor(part, kind, cell) for part in formula.parts)
                self._known[key] = reduce(lambda a, b: self.joined(self.ops(formula)[0], a, b), floors)
            else:
                self._known[key] = self._window(formula, kind, cell)
        return self._known[key]

    def joined(self, op: Op, a: int | None, b: int) -> int:
        return b if a is None or a == b else self._graph.add(op, a, b)

    def term(self, own: Temporal, cell: int) -> int:
        """What a whole cell of the window gives, if the guard lets it count."""
        if self.ops(own)[0] is Op.MIN:
            return self.floor(own.body, "least", cell)
        anywhere = self.floor(own.body, "greatest", cell)
        if own.guard is None or not self._is_dense:
            return anywhere
        anywhere = self.joined(Op.MIN, anywhere, self.floor(own.guard, "least", cell))
        return self.joined(Op.MAX, self.floor(own.body, "first", cell), anywhere)

    def guard(self, own: Temporal, cell: int) -> int | None:
        """What a whole cell does to the terms after it."""
        kind: Kind = "greatest" if self.ops(own)[0] is Op.MIN else "least"
        return None if own.guard is None else self.floor(own.guard, kind, cell)

    def onward(self, own: Temporal, cell: int) -> int:
        """Its value at the cell's first instant, if its window began there and had no end."""
        unknown = self.count if self._future is None else self.count - self.delay(own)
        if (own, unknown) not in self._known:
            ending = self.floor(own.body, "first", unknown) if self._future is None else self._future[own]
            self._known[own, unknown] = ending
        cell = min(cell, unknown)
        for earlier in range(
            next(k for k in range(cell, unknown + 1) if (own, k) in self._known) - 1, cell - 1, -1
        ):
            later = self.joined(self.ops(own)[1], self.guard(own, earlier), self._known[own, earlier + 1])
            self._known[own, earlier] = self.joined(self.ops(own)[0], later, self.term(own, earlier))
        return self._known[own, cell]

    def _window(self, own: Temporal, kind: Kind, cell: int) -> int:
        (join, other), first = self.ops(own), int(own.start * self.count)
        last = first if own.end is None else max(first, min(int(own.end * self.count), self.count - cell))
        value = self.onward(own, cell + first + 1) if own.end is None else None
        for offset in range(last, -1 if own.guard else first - 1, -1):
            guard, at = self.guard(own, cell + offset) if value is not None else None, cell + offset
            if kind == "least" and offset == 0 and own.guard and value is not None:
                guard = self.floor(own.guard, "least", at)
            value = value if value is None else self.joined(other, guard, value)
            if offset >= first:
                is_last = offset == last and own.end is not None
                value = self.joined(join, value, self._edge(own, kind, at, offset == first, is_last))
        assert value is not None
        return value

    def _edge(self, own: Temporal, kind: Kind, cell: int, is_first: bool, is_last: bool) -> int:
        """A cell's term. A window that begins anywhere in one cell covers only part of its first and its last."""
        if kind == "least" and self.ops(own)[0] is Op.MIN:
            return self.term(own, cell)
        if kind == "least" and is_first:
            guard = self.guard(own, cell) if own.start else None
            return self.joined(Op.MIN, guard, self.floor(own.body, "least", cell))
        return self.floor(own.body, "first", cell) if is_last else self.term(own, cell)

    def margin(self, atom: Atom, sign: int) -> int:
        """In the problem's graph."""
        if (atom, sign) not in self._margins:
            graph = self._draft.problem.graph
            margin = margin_of(graph, atom)
            self._margins[atom, sign] = margin if sign > 0 else graph.add(Op.NEG, margin)
        return self._margins[atom, sign]

    def _atom(self, atom: Atom, kind: Kind, cell: int) -> int:
        """Both signs share each reading: one of the margin itself, or the least of it or of its negative."""
        readings, count = self._readings, self.count
        kind = kind if readings.moves(self.margin(atom, 1)) else "first"
        sign = 1 if kind == "first" else self._sign if kind == "least" else -self._sign
        formula, span = self.margin(atom, sign), int(kind != "first")

        def reading(part: int) -> int:
            return readings.least(formula, Fraction(part, count), Fraction(part + span, count))

        if cell == count:
            value = readings.after(formula)
        else:
            value = self._memory.remembered((formula, span, count), cell, count, reading)
        return value if sign == self._sign else self._graph.add(Op.NEG, value)
