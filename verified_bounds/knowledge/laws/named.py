"""A law of a named family, enclosed: its distribution function, and the mass and mean of its parts."""

import itertools
import math
from collections.abc import Callable
from fractions import Fraction
from typing import NamedTuple

import numpy as np
from flint import arb, ctx

from verified_bounds.arithmetic.compiled.jit import Floats
from verified_bounds.arithmetic.ops import Op
from verified_bounds.arithmetic.rounding import float_up
from verified_bounds.errors import InputError
from verified_bounds.halting import checkpoint
from verified_bounds.knowledge.laws.families import Ball, Placed, less, placed, ratio
from verified_bounds.knowledge.laws.staircase import Staircase
from verified_bounds.model.evaluation.exact import Point, Real, Undecided, as_ball
from verified_bounds.model.laws import FAMILIES, Named
from verified_bounds.model.problem import Problem, Variable
from verified_bounds.model.rows import range_of

_COARSE, _FINE, _MOST_BITS = 60, 190, 8192  # bits: of a level, and of a part's mass
_LEAST_KEPT = 1e-300


class Parts(NamedTuple):
    """Of the stretches between neighbouring edges, each as [part, end]."""

    mass: Floats
    moment: Floats  # E[ξ; the part], where ξ runs from −1 to 1 across it
    bends: Floats  # by part: at least how far the distribution function strays from its chord


def ends_of(ball: Ball, least: float = -math.inf, most: float = math.inf) -> tuple[float, float]:
    if not ball.is_finite():
        return least, most
    low, high = float(ball.lower()), float(ball.upper())
    low = low if low <= ball else math.nextafter(low, -math.inf)
    high = high if high >= ball else math.nextafter(high, math.inf)
    return min(max(low, least), most), max(min(high, most), least)


class NamedLaw:
    """With constants that are ranges, it stands for every law between those of their corners."""

    def __init__(
        self,
        problem: Problem,
        variable: Variable,
        law: Named,
        levels: dict[float, tuple[float, float]] | None = None,
    ) -> None:
        self.name, self.is_whole = variable.name, FAMILIES[law.family].is_whole
        self.low, self.high = range_of(problem, variable)
        constants = Point(problem.graph)
        corners = itertools.product(*(dict.fromkeys(ends) for ends in law.constants.values()))
        self._family, self._range = law.family, (constants[variable.low], constants[variable.high])
        self._corners = [
            dict(zip(law.constants, map(constants.__getitem__, c), strict=True)) for c in corners
        ]
        self.is_precise = len(self._corners) == 1
        if self.is_whole:
            self.low = self.low if self.low == -math.inf else self._whole_end(constants, self._range[0], -1)
            self.high = self.high if self.high == math.inf else self._whole_end(constants, self._range[1], 1)
        self._placed: dict[int, list[Placed]] = {}
        self._levels = {} if levels is None else levels
        self._spare = 1100  # bits that truncation may cost
        with ctx.workprec(self._spare):
            first = Fraction(self.low) - 1 if self.is_whole else self._range[0]
            last = Fraction(self.high) if self.is_whole and self.high < math.inf else self._range[1]
            self._before = self._untruncated(first if self.low > -math.inf else -math.inf, 0)
            self._within = self._untruncated(last if self.high < math.inf else math.inf, 0)
            kept = min(ends_of(b - a, 0.0)[0] for a, b in zip(self._before, self._within, strict=True))
        if kept < _LEAST_KEPT:
            raise InputError(
                f"the law of {self.name} has next to no mass in its `range`; correct one of the two"
            )
        self._spare = 10 - math.floor(math.log2(kept))

    def _whole_end(self, constants: Point, end: Real, outward: int) -> float:
        """Exactly, since one value more or less changes every probability."""
        try:
            whole = constants.apply(Op.FLOOR, end if outward > 0 else constants.apply(Op.NEG, end))
        except Undecided:
            raise InputError(f"write the ends of the `range` of {self.name} as whole numbers") from None
        return outward * float_up(whole)

    def levels_at(self, edges: Floats) -> Floats:
        """[edge, end]: the probability of at most each edge."""
        with ctx.workprec(_COARSE + self._spare):
            for edge in set(edges.tolist()) - self._levels.keys():
                self._levels[edge] = self._level(edge)
        return np.array([self._levels[edge] for edge in edges.tolist()]).reshape(-1, 2)

    def staircase(self, edges: Floats) -> Staircase:
        edges = np.floor(edges) if self.is_whole else edges
        least, most = self.levels_at(edges).T
        return Staircase.of(self.low, self.high, (most, edges + self.is_whole), (least, edges))

    def parts(self, edges: Floats, factor: Real = Fraction(1)) -> Parts:
        """Those of `factor` times a precise law. The edges rise, and the outer ones may be infinite."""
        with ctx.workprec(_FINE + self._spare):
            points = [
                ratio(Fraction(e), factor) if abs(e) < math.inf else e if factor > 0 else -e for e in edges
            ]
            values = [self._cumulative(point) for point in points]
            kinks = self._kinks()
            found = [
                self._part(points[k], points[k + 1], values[k], values[k + 1], kinks, 1 if factor > 0 else -1)
                for k in range(len(edges) - 1)
            ]
        table = np.array(found).reshape(-1, 5)
        return Parts(table[:, :2].copy(), table[:, 2:4].copy(), table[:, 4].copy())

    def _part(
        self, left: Real, right: Real, before: tuple[Ball, Ball], after: tuple[Ball, Ball], kinks: list[Ball], sign: int
    ) -> tuple[float, ...]:  # fmt: skip
        mass = sign * (after[0] - before[0])
        low, high = ends_of(mass, 0.0, 1.0)
        if self.is_whole or isinstance(left, float) or isinstance(right, float):
            return low, high, -high, high, high
        left, right = as_ball(left), as_ball(right)
        moment = ends_of(
            (2 * sign * (after[1] - before[1]) - (left + right) * mass) / (right - left), -high, high
        )
        least, most = (left, right)[::sign]
        is_monotone = all(kink <= least or kink >= most for kink in kinks)
        return low, high, *moment, max(map(abs, moment)) if is_monotone else high

    def _kinks(self) -> list[Ball]:
        """The density is monotone between these."""
        [(law, shift, scale)] = self._laws()
        own = [as_ball(shift) + as_ball(scale) * y for y in (law.turn, law.first, law.last) if y is not None]
        return own + [as_ball(end) for end in self._range]

    def _laws(self) -> list[Placed]:
        if ctx.prec not in self._placed:
            self._placed[ctx.prec] = [placed(self._family, corner, *self._range) for corner in self._corners]
        return self._placed[ctx.prec]

    def _level(self, edge: float) -> tuple[float, float]:
        if edge < self.low or edge >= self.high:
            return (float(edge >= self.high),) * 2
        if self.is_precise:
            return ends_of(self._cumulative(Fraction(edge), False)[0], 0.0, 1.0)
        # Each constant moves the untruncated function one way only, so the corners hold its extremes.
        here = self._untruncated(Fraction(math.floor(edge) if self.is_whole else edge), 0)
        ends = []
        for side in (0, 1):
            value = _extreme(here, side)
            below, above = value - _extreme(self._before, 1 - side), _extreme(self._within, 1 - side) - value
            below, above = below.max(0), above.max(0)
            ends.append(ends_of(below / (below + above), 0.0, 1.0)[side])
        return ends[0], ends[1]

    def _cumulative(self, x: Real, with_moment: bool = True) -> tuple[Ball, Ball]:
        """P(X ≤ x) and, up to a constant, E[X; X ≤ x], after truncation."""
        [before], [within], (low, high) = self._before, self._within, self._range
        if isinstance(x, float):
            return arb(int(x > 0)), arb("nan")
        if self.is_whole:
            x = Fraction(min(max(math.floor(x), self.low - 1), self.high))
        else:
            x = _clipped(x, None if self.low == -math.inf else low, None if self.high == math.inf else high)
        [level] = self._untruncated(x, 0)
        is_at_an_end = isinstance(x, Fraction) and (x <= self.low - self.is_whole or x >= self.high)
        share = arb(int(x >= self.high)) if is_at_an_end else (level - before) / (within - before)
        if self.is_whole or not with_moment:
            return share, arb("nan")
        [(_, shift, scale)], [moment] = self._laws(), self._untruncated(x, 1)
        return share, (as_ball(shift) * level + as_ball(scale) * moment) / (within - before)

    def _untruncated(self, x: Real, order: int) -> list[Ball]:
        """For each corner, the standard law's distribution function, or with `order` 1 its moment."""
        checkpoint()
        if isinstance(x, float):
            return [arb(int(x > 0))] * len(self._corners)
        return _accurately(lambda: [_standard(law, x, order) for law in self._laws()])


def _extreme(balls: list[Ball], side: int) -> Ball:
    return max(ball.upper() for ball in balls) if side else min(ball.lower() for ball in balls)


def _clipped(x: Real, low: Real | None, high: Real | None) -> Real:
    for end, inward, of_balls in ((low, max, arb.max), (high, min, arb.min)):
        if end is not None:
            x = inward(x, end) if type(x) is type(end) is Fraction else of_balls(as_ball(x), as_ball(end))
    return x


def _accurately(evaluate: Callable[[], list[Ball]]) -> list[Ball]:
    """Series with large constants cancel, and then need more bits."""
    wanted, bits = arb(2) ** (12 - ctx.prec), ctx.prec
    found = evaluate()
    while bits < _MOST_BITS and not all(ball.rad() <= wanted * (1 + abs(ball.mid())) for ball in found):
        with ctx.workprec(bits := 2 * bits):
            found = evaluate()
    return [ball if ball.is_finite() else arb(0, math.inf) for ball in found]


def _standard(placing: Placed, x: Real, order: int) -> Ball:
    law, y = placing.law, ratio(less(x, placing.shift), placing.scale)
    function, (at_first, at_last) = (law.moment, law.moment_at_ends) if order else (law.cdf, (0, 1))
    assert function is not None

    def at(point: Real) -> Ball:
        if law.first is not None and point <= law.first:
            return arb(at_first)
        return arb(at_last) if law.last is not None and point >= law.last else function(as_ball(point))

    if isinstance(y, Fraction) or not any(
        end is not None and y.contains(end) for end in (law.first, law.last)
    ):
        return at(y)
    return at(y.lower()).union(at(y.upper()))  # with an end of its support at 0, the moment rises too
