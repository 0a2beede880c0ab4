"""What is known of a draw F⁻¹(U) from its level U."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
from flint import arb

from ..certificate.exact import ends
from ..certificate.fields import require
from ..certificate.laws import constant, endless
from ..certificate.records import Banded, LinearMean, Problem, Variable
from ..numbers.ranges import Range, doubles_around

Statements = tuple[Any, Any]  # levels, and the value at each
NOTHING: Statements = ((), ())
TICKET = 52  # bits


class Staircase:
    """Above a floor's level, the draw is at least the floor. Up to a ceiling's level, it is at most the ceiling.

    Levels and values both rise. The first floor, at 0, and the last ceiling, at 1, also hold the sure range.
    """

    def __init__(
        self, sure: Range, floors: Statements = NOTHING, ceilings: Statements = NOTHING, whole: bool = False
    ) -> None:
        self.sure, self.whole = sure.inward(whole), whole
        levels, values = np.clip(np.append(0.0, floors[0]), 0, 1), np.append(sure.low, floors[1])
        order = np.argsort(levels, kind="stable")
        self.floors = levels[order], np.maximum.accumulate((np.ceil(values) if whole else values)[order])
        levels, values = np.clip(np.append(ceilings[0], 1.0), 0, 1), np.append(ceilings[1], sure.high)
        order = np.argsort(levels, kind="stable")
        values = (np.floor(values) if whole else values)[order]
        self.ceilings = levels[order], np.minimum.accumulate(values[::-1])[::-1]
        levels = self.levels()
        found = self.between(levels[:-1], levels[1:])
        require((found.low <= found.high).all(), "no law fits what is stated and logged of a variable")

    def levels(self) -> np.ndarray:
        return np.union1d(self.floors[0], self.ceilings[0])

    def joined(self, floors: Statements, ceilings: Statements) -> "Staircase":
        def both(own: Statements, other: Statements) -> Statements:
            return np.append(own[0], other[0]), np.append(own[1], other[1])

        return Staircase(self.sure, both(self.floors, floors), both(self.ceilings, ceilings), self.whole)

    def between(self, first: np.ndarray, last: np.ndarray) -> Range:
        """The draw, if its level is above the first and at most the last."""
        low = self.floors[1][np.searchsorted(self.floors[0], first, side="right") - 1]
        return Range(low, self.ceilings[1][np.searchsorted(self.ceilings[0], last)])

    def at(self, tickets: np.ndarray) -> Range:
        """As `between` the ends of each ticket. Most lie in a bucket whose tickets all give one range."""
        bits, table = self._buckets
        found = table[tickets >> (TICKET - bits)]
        doubt = np.isnan(found.low)
        own = self.between(tickets[doubt] * 2.0**-TICKET, (tickets[doubt] + 1) * 2.0**-TICKET)
        found.low[doubt], found.high[doubt] = own.low, own.high
        return found

    @cached_property
    def _buckets(self) -> tuple[int, Range]:
        """The bits that number a bucket, and the range in each, with NaN for those that hold a level."""
        bits = min(18, len(self.levels()).bit_length() + 5)
        edges = np.arange(2**bits + 1) * 2.0**-bits
        table = self.between(edges[:-1], edges[1:])
        table.low[(self.levels()[:-1] * 2**bits).astype(np.intp)] = np.nan
        return bits, table


def sure_range(problem: Problem, x: Variable) -> Range:
    below, above = endless(problem, x)
    low = -np.inf if below else ends(constant(problem, x.low))[0]
    return Range(low, np.inf if above else ends(constant(problem, x.high))[1]).inward(x.whole)


def of_percentiles(problem: Problem, x: Variable, law: Banded) -> Staircase:
    levels = _columns([doubles_around(percent / 100) for percent, _ in law.percentiles])
    floors = [ends(constant(problem, pair[0]))[0] for _, pair in law.percentiles]
    ceilings = [ends(constant(problem, pair[1]))[1] for _, pair in law.percentiles]
    return Staircase(sure_range(problem, x), (levels[1], floors), (levels[0], ceilings), x.whole)


def of_index(cumulative: Range) -> Staircase:
    """From the chances that it is at most each value but the last."""
    k = np.arange(len(cumulative.low), dtype=float)
    return Staircase(Range(0, len(k)), (cumulative.high, k + 1), (cumulative.low, k), True)


def of_noise(mean: LinearMean | None) -> Staircase:
    """What a noise's entry states. A sub-Gaussian one is beyond kσ/4 with a chance of at most exp(-k²/32)."""
    size = doubles_around(mean.sigma)[1] if mean and mean.bounded else np.inf
    if mean is None:
        return Staircase(Range(-size, size))
    tails = [(arb(-k * k) / 32).exp() for k in range(1, 41)]
    reach = np.array([doubles_around(k * mean.sigma / 4)[1] for k in range(1, 41)])
    floors, ceilings = ([ends(t)[1] for t in tails], -reach), ([ends(1 - t)[0] for t in tails], reach)
    return Staircase(Range(-size, size), floors, ceilings)


def _columns(pairs: Sequence[tuple[float, float]]) -> np.ndarray:
    return np.reshape(pairs, (-1, 2)).T
