"""A variable's named law, given that it falls in its range."""

from collections.abc import Sequence
from fractions import Fraction
from functools import reduce
from itertools import pairwise, product

import numpy as np
from flint import arb

from ..certificate.exact import Number, apply, ball, ends
from ..certificate.fields import require, shown
from ..certificate.laws import constant, endless
from ..certificate.records import Named, Problem, Variable
from ..control import tick
from ..numbers.ranges import Range
from .families import ALL, NONE, STANDARD, Split
from .staircase import Staircase, sure_range

LEAST_MASS = Fraction(1, 10**300)


def enclosed(balls: Sequence[arb]) -> Range:
    return Range(*np.reshape([ends(x) for x in balls], (-1, 2)).T)


class Corner:
    """The law before truncation, for one value of each constant."""

    def __init__(self, family: str, given: dict[str, Number], low: Number, high: Number) -> None:
        self.family, values = STANDARD[family], {name: ball(value) for name, value in given.items()}
        self.shift, self.scale = values.get("shift", arb(0)), values.get("scale", arb(1))
        if family == "normal":
            self.shift, self.scale = values["mean"], values["sd"]
        elif family == "exponential":
            self.scale = values["mean"]
        elif family in ("uniform", "triangular"):
            self.shift, self.scale = ball(low), ball(high) - ball(low)
            values = {name: self._standard(value) for name, value in values.items()}
        self.shapes = [values[name] for name in self.family.shapes]

    def _standard(self, x: arb) -> arb:
        return (x - self.shift) / self.scale

    def mass(self, x: arb) -> Split:
        tick()
        return self.family.mass(self._standard(x), *self.shapes)

    def moment(self, x: arb) -> Split:
        """Of the variable less its shift."""
        tick()
        return self.family.moment(self._standard(x), *self.shapes).times(self.scale)

    def turns(self) -> list[arb]:
        return [self.shift + self.scale * y for y in self.family.turns(*self.shapes)]


class Truncated:
    """The range is above `low` and up to `high`. None stands for no end."""

    def __init__(self, problem: Problem, x: Variable, law: Named) -> None:
        self.name, self.whole, self.range = x.name, x.whole, sure_range(problem, x)
        low, high = constant(problem, x.low), constant(problem, x.high)
        choices = [[constant(problem, end) for end in dict.fromkeys(pair)] for pair in law.constants.values()]
        self.corners = [
            Corner(law.family, dict(zip(law.constants, values, strict=True)), low, high)
            for values in product(*choices)
        ]
        self.precise = len(self.corners) == 1
        cuts = [-self._floor(-low) - 1, self._floor(high)] if x.whole else [ball(low), ball(high)]
        self.low, self.high = (None if e else cut for e, cut in zip(endless(problem, x), cuts, strict=True))
        self.firsts = [NONE if self.low is None else corner.mass(self.low) for corner in self.corners]
        self.lasts = [ALL if self.high is None else corner.mass(self.high) for corner in self.corners]
        enough = all(a.until(b) >= ball(LEAST_MASS) for a, b in zip(self.firsts, self.lasts, strict=True))
        require(enough, f"the law of {shown(x.name)} has next to no probability in its range")

    def _floor(self, value: Number) -> arb:
        found = apply("FLOOR", value)
        require(isinstance(found, Fraction), f"the range of {shown(self.name)} cannot be rounded")
        return ball(found or 0)

    def _clipped(self, x: arb) -> arb:
        x = x.floor() if self.whole else x
        x = x if self.low is None or x > self.low else self.low if x <= self.low else x.max(self.low)
        return x if self.high is None or x < self.high else self.high if x >= self.high else x.min(self.high)

    def staircase(self, edges: np.ndarray) -> Staircase:
        edges = np.unique(np.floor(edges) if self.whole else edges)
        edges = edges[(self.range.low <= edges) & (edges <= self.range.high)]
        first, last, levels = _extremes(self.firsts), _extremes(self.lasts), []
        for edge in edges.tolist():
            here = _extremes([corner.mass(self._clipped(arb(edge))) for corner in self.corners])
            for side in 0, 1:  # the least a with the greatest b, and then the other way round
                a, b = first[1 - side].until(here[side]), here[side].until(last[1 - side])
                levels.append(arb(0) if a <= 0 and b > 0 else arb(1) if b <= 0 and a > 0 else _share(a, b))
        found = enclosed(levels)
        # The next whole number may be no double, and rounding it to nearest may not be safe.
        floors = (Range.of(edges) + float(self.whole)).low
        return Staircase(self.range, (found.high[1::2], floors), (found.low[::2], edges), self.whole)

    def stretches(self, edges: Sequence[arb]) -> tuple[list[arb], list[arb]]:
        """For a precise law and rising edges: the mass of each stretch, and E[X; it] for all but the outer two."""
        (corner,), (first,), (last,) = self.corners, self.firsts, self.lasts
        cuts, total = [self._clipped(edge) for edge in edges], first.until(last)
        masses = [a.until(b) / total for a, b in pairwise([first, *map(corner.mass, cuts), last])]
        moments = [a.until(b) / total for a, b in pairwise(map(corner.moment, cuts))]
        return masses, [corner.shift * p + m for p, m in zip(masses[1:-1], moments, strict=True)]

    def is_monotone(self, low: arb, high: arb) -> bool:
        """Whether a precise law's density, which is 0 beyond its range, surely is so between these points."""
        turns = [*self.corners[0].turns(), self.low, self.high]
        return all(turn is None or low >= turn or high <= turn for turn in turns)


def _extremes(splits: list[Split]) -> tuple[Split, Split]:
    """With the least mass below, and with the greatest."""
    below, above = zip(*splits, strict=True)
    least = Split(reduce(arb.min, below), reduce(arb.max, above))
    return least, Split(reduce(arb.max, below), reduce(arb.min, above))


def _share(a: arb, b: arb) -> arb:
    a, b = a.max(0), b.max(0)
    return a / (a + b)
