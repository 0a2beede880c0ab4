"""What either rule proves of a sub-step, whose own time u runs from 0 to 1."""

from typing import NamedTuple

import numpy as np

from ..numbers.forms import ERROR, HEAD, TERMS, ends_of
from ..numbers.ranges import TINY, UNIT, Range, where
from . import blocks


class Path(NamedTuple):
    """x(u) is in Σ cₖuᵏ + bend ± drift, with no bend at 0 or 1, and in c₀ + u·speed. Members are the last axis."""

    coefficients: np.ndarray  # a block of the moving values for each k
    bend: np.ndarray  # low and high ends, like `speed`
    drift: np.ndarray
    speed: np.ndarray

    def take(self, members: np.ndarray) -> "Path":
        return Path(*(part.take(members, axis=-1) for part in self))

    def end(self) -> np.ndarray:
        total = blocks.flat(Range(-self.drift, self.drift), self.coefficients.shape[1] - HEAD)
        for c in self.coefficients[::-1]:
            total = blocks.add(total, c)
        return blocks.cut(total, blocks.span(self.coefficients[0]) + Range(*self.speed))

    def over(self, u: Range) -> np.ndarray:
        """The values on a stretch of each member's path. Time is one more symbol."""
        c, (middle, radius) = self.coefficients, u.ball()
        k, pad = np.arange(len(c))[:, None], (3 * len(c) + c.shape[1] + 8) * UNIT
        # Each uᵏ is its tangent at the middle, plus at most k(k - 1)/2·radius², since u is in [0, 1].
        powers = np.cumprod(np.where(k > 0, middle, 1.0), axis=0)
        tangents = k * np.roll(powers, 1, axis=0) * radius
        value, slope = (np.einsum("km,ksvm->svm", x, c[:, TERMS]) for x in (powers, tangents))
        curved = k * (k - 1) / 2 * radius * radius + TINY
        weights = (curved + pad * (powers + tangents))[:, None], (powers + tangents + curved)[:, None]
        error = (weights[0] * np.abs(c[:, TERMS]).sum(axis=1) + weights[1] * c[:, ERROR]).sum(axis=0)
        shift, blur = where((u.low < 1) & (u.high > 0), Range(*self.bend), Range(0.0, 0.0)).ball()
        value[0] += shift
        error = (error + np.abs(slope[1:]).sum(axis=0) + blur + self.drift) * (1 + pad)
        reach = blocks.span(c[0]) + Range(*self.speed) * u
        return blocks.rounded(ends_of(reach), np.concatenate([value, slope[:1]]), error)


class Attempt(NamedTuple):
    path: Path
    proved: np.ndarray  # for each member. The path of any other means nothing
    strain: np.ndarray  # above 1 where a shorter sub-step would be worth its cost
    stuck: np.ndarray | bool = False  # no shorter one would do


def joined(paths: list[Path]) -> Path:
    """One batch of the members of all."""
    order, rows = np.max([path.coefficients.shape[:2] for path in paths], axis=0)
    padded = []
    for c, *rest in paths:
        padded.append([np.pad(c, [(0, order - len(c)), (0, rows - c.shape[1]), (0, 0), (0, 0)]), *rest])
    return Path(*(np.concatenate(parts, axis=-1) for parts in zip(*padded, strict=True)))


def strictly_inside(x: Range, box: Range) -> np.ndarray:
    """For each member. NaN is inside nothing."""
    return np.logical_and.reduce((box.low < x.low) & (x.high < box.high))


def scales(x: np.ndarray, reach: Range) -> tuple[np.ndarray, np.ndarray]:
    """The radius and the size that tolerances refer to, for values that go from x to x + reach.

    A value that stays near 0 borrows a little of the others' size.
    """
    size = blocks.span(x).magnitude() + reach.magnitude()
    return (x[0] + x[1]) / 2, size + 1e-4 * reach.magnitude().max(axis=0) + 1e-100
