"""Any smooth function at many points: Taylor polynomials that Arb builds on a grid, and Arb itself for the rest."""

from collections.abc import Callable
from typing import Any

import numpy as np
from flint import arb, arb_series

from ...control import tick
from ..ranges import TINY, UNIT, Range, add_up
from .balls import above, below

DEGREE = 8
REACH = 2**14  # grid points on either side of 0
FEW = 8  # for so many points, Arb is quicker than NumPy
CHUNK = 2**13
WHOLE_LINE = (-np.inf, np.inf)


class Series:
    """Encloses f at doubles.

    `function` computes f on a power series, and on a ball too unless `on_ball` is given. The grid has `steps`
    points to a unit, a power of two. Beyond the ends of `flat`, f lies between the same two doubles as at them.
    f never leaves `values`.
    """

    def __init__(
        self,
        function: Callable[[Any], Any],
        on_ball: Callable[[arb], arb] | None = None,
        steps: int = 32,
        flat: tuple[float, float] = WHOLE_LINE,
        values: tuple[float, float] = WHOLE_LINE,
    ) -> None:
        self.function, self.on_ball = function, on_ball or function
        self.steps, self.flat, self.values = steps, flat, values
        self.pieces = np.zeros((DEGREE + 4, 2 * REACH + 1))  # a column is filled when it is first needed
        self.built = np.zeros(2 * REACH + 1, dtype=bool)

    def __call__(self, x: np.ndarray) -> Range:
        points = np.minimum(np.maximum(x, self.flat[0]), self.flat[1]).ravel()
        if len(points) <= FEW:
            ends = self._by_arb(points)
        else:
            ends = np.hstack([self._by_table(points[i : i + CHUNK]) for i in range(0, len(points), CHUNK)])
        low, high = ends.reshape(2, *np.shape(x))
        return Range(np.maximum(low, self.values[0]), np.minimum(high, self.values[1]))

    def _by_arb(self, points: np.ndarray) -> np.ndarray:
        balls = [self.on_ball(arb(point)) for point in points.tolist()]
        return np.array([[below(ball) for ball in balls], [above(ball) for ball in balls]])

    def _by_table(self, points: np.ndarray) -> np.ndarray:
        tick()
        nearest = np.rint(points * self.steps)
        inside = np.abs(nearest) <= REACH
        places = np.where(inside, nearest, 0).astype(np.intp) + REACH
        for place in np.unique(places[~self.built[places]]).tolist():
            tick()
            self.pieces[:, place] = self._piece(place - REACH)
            self.built[place] = True
        head, fixed, per_unit, rest, *coefficients = self.pieces.take(places, axis=1)

        t = points - nearest / self.steps  # exact: the grid point is 0, or within a factor of 2
        tail = coefficients.pop() * t
        for coefficient in reversed(coefficients):
            tail = (tail + coefficient) * t
        tail += rest
        error = fixed + per_unit * np.abs(t) + TINY * (t != 0)
        ends = np.array([-add_up(-head, error - tail), add_up(head, tail + error)])

        hard = ~(inside & (error <= 16 * UNIT * np.abs(head + tail)) & np.isfinite(ends[1] - ends[0]))
        if hard.any():
            distinct, place = np.unique(points[hard], return_inverse=True)
            ends[:, hard] = self._by_arb(distinct)[:, place]
        return ends

    def _piece(self, number: int) -> list[float]:
        """f(centre + t) is head + rest + Σ cₖtᵏ, as computed above, within fixed + per_unit·|t|."""
        centre, radius = number / self.steps, arb(0.5 / self.steps)
        value, *exact = self._taylor(arb(centre))[: DEGREE + 1]
        head = float(value)
        rest = float(value - head)
        coefficients = [float(ball) for ball in exact]
        # Lagrange's remainder: the next coefficient, at some point of the piece.
        per_unit = abs(self._taylor(arb(centre, radius))[DEGREE + 1]) * radius**DEGREE
        for k, (ball, double) in enumerate(zip(exact, coefficients, strict=True), 1):
            # Term k passes k products, and k + 2 sums with `rest` and the error. Half a unit is for the second order.
            per_unit += (abs(ball - double) + abs(arb(double)) * ((2 * k + 2.5) * UNIT)) * radius ** (k - 1)
        fixed = abs(value - head - rest) + abs(arb(rest)) * (3 * UNIT)
        grow = 1 + 8 * UNIT  # for the rounding of the error itself
        return [head, above(fixed * grow), above(per_unit * grow), rest, *coefficients]

    def _taylor(self, at: arb) -> list[arb]:
        """The first DEGREE + 2 coefficients about every point of a ball, or NaNs."""
        count = DEGREE + 2
        try:
            series = self.function(arb_series([at, 1], prec=count))
        except (ValueError, ZeroDivisionError):
            return [arb.nan()] * count
        if series.prec < count:  # FLINT has been set to cut series short
            return [arb.nan()] * count
        return [series[k] for k in range(count)]
