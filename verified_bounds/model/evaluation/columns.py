"""A formula over logged columns, row by row: in doubles, and exactly where that matters."""

from collections.abc import Callable, Collection, Mapping
from fractions import Fraction

import numpy as np
from numpy.typing import NDArray

from verified_bounds.arithmetic.compiled.jit import Floats, Ints
from verified_bounds.arithmetic.rounding import float_down, float_up
from verified_bounds.errors import InputError
from verified_bounds.model.evaluation.boxes import enclose_boxes
from verified_bounds.model.evaluation.exact import NoValue, Undecided, enclose
from verified_bounds.model.graph import Graph
from verified_bounds.model.logs.column import Column, Enclosed, Exact, group_rows
from verified_bounds.model.numerals import as_decimal

_FEW_VALUES = 2_000  # a computed column with no more than this is kept exactly, as discrete actions need


class RowFormula:
    """`refusal` makes the error for a row, by its index, at which the formula has no value."""

    def __init__(
        self,
        graph: Graph,
        node: int,
        columns: Mapping[str, Column],
        rows: int,
        refusal: Callable[[int, NoValue], InputError],
    ) -> None:
        self._graph, self._node, self._rows, self._refusal = graph, node, rows, refusal
        self._columns = {name: columns[name] for name in sorted(graph.reads(node))}

    def ends(self) -> tuple[Floats, Floats]:
        """Doubles around the value at each row."""
        if not self._columns or not self._rows:
            return _rounded(*self._exactly(np.arange(self._rows)))
        boxes = {name: column.ends for name, column in self._columns.items()}
        lows, highs, undefined = enclose_boxes(self._graph, [self._node], boxes)
        low, high = lows[0], highs[0]
        doubtful = np.flatnonzero(undefined[0] | ~np.isfinite(low) | ~np.isfinite(high))
        low[doubtful], high[doubtful] = _rounded(*self._exactly(doubtful))
        return low, high

    def holds(self) -> NDArray[np.bool_]:
        low, high = self.ends()
        holds = (low > 0) | (high < 0)
        doubtful = np.flatnonzero(~holds & (low < high))
        values, place = self._exactly(doubtful)
        for index, (least, most) in enumerate(values):
            if least <= 0 <= most and least < most:
                raise self._refusal(doubtful[place == index][0], Undecided("it is too close to zero to tell"))
        holds[doubtful] = np.array([least != 0 for least, _ in values], np.bool_)[place]
        return holds

    @property
    def names(self) -> list[str]:
        return list(self._columns)

    def holds_given(self, known: Collection[str]) -> NDArray[np.bool_]:
        """Where it surely holds, whatever the other columns are."""
        boxes = {name: c.ends if name in known else (-np.inf, np.inf) for name, c in self._columns.items()}
        low, high, _ = enclose_boxes(self._graph, [self._node], boxes)
        return np.broadcast_to((low[0] > 0) | (high[0] < 0), self._rows)

    def column(self) -> Column:
        low, high = self.ends()
        if (low == high).all():
            return Exact.of_doubles(low)
        if len(np.unique(low)) > _FEW_VALUES or not self._all_exact:
            return Enclosed(low, high)
        first, place = self._alike(np.arange(self._rows))
        if len(first) > _FEW_VALUES:
            return Enclosed(low, high)
        values = [self.at(row) for row in first]
        decimals = [as_decimal(least) if least == most else None for least, most in values]
        exact = Exact.of_decimals(decimals)
        return Enclosed(*_rounded(values, place)) if exact is None else exact.take(place)

    def at(self, row: int) -> tuple[Fraction, Fraction]:
        """Rationals around the value at one row, which are equal where it is rational."""
        inputs = {name: column.value(row) for name, column in self._columns.items()}
        known = {name: value for name, value in inputs.items() if value is not None}
        try:
            if len(known) < len(inputs):
                raise Undecided("it reads a computed column that is known only to rounding")
            return enclose(self._graph, self._node, known)
        except NoValue as error:
            raise self._refusal(row, error) from None

    @property
    def _all_exact(self) -> bool:
        return all(isinstance(column, Exact) for column in self._columns.values())

    def _alike(self, rows: Ints) -> tuple[Ints, Ints]:
        keys = [key for column in self._columns.values() for key in column.take(rows).keys]
        return group_rows(keys or [np.zeros(len(rows))])

    def _exactly(self, rows: Ints) -> tuple[list[tuple[Fraction, Fraction]], Ints]:
        """The distinct results at these rows, and each row's place among them."""
        first, place = self._alike(rows)
        return [self.at(row) for row in rows[first]], place


def _rounded(values: list[tuple[Fraction, Fraction]], place: Ints) -> tuple[Floats, Floats]:
    low = np.array([float_down(least) for least, _ in values], np.float64)
    return low[place], np.array([float_up(most) for _, most in values], np.float64)[place]
