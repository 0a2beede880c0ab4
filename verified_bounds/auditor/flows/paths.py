"""What either rule proves of a sub-step, whose own time u runs from 0 to 1."""

from typing import NamedTuple

import numpy as np

from ..numbers.forms import HEAD
from ..numbers.ranges import Range, where
from . import blocks


class Path(NamedTuple):
    """x(u) is in Σ cₖuᵏ + bend ± drift, with no bend at u = 1, and in c₀ + u·speed. Members are the last axis."""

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
        symbols = self.coefficients.shape[1] - HEAD + 1
        time = blocks.named(u[None], symbols - 1, symbols)
        total, *lower = (blocks.widened(c, HEAD + symbols) for c in self.coefficients[::-1])
        for c in lower:
            total = blocks.add(blocks.products([total], [time], 1.0), c)
        rest = where(u.low < 1, Range(*self.bend), Range(0.0, 0.0)) + Range(-self.drift, self.drift)
        total = blocks.add(total, blocks.flat(rest, symbols))
        return blocks.cut(total, blocks.span(self.coefficients[0]) + Range(*self.speed) * u)


class Attempt(NamedTuple):
    path: Path
    proved: np.ndarray  # for each member. The path of any other means nothing
    strain: np.ndarray  # above 1 where a shorter sub-step would be worth its cost


def joined(paths: list[Path]) -> Path:
    """One batch of the members of all."""
    order, rows = np.max([path.coefficients.shape[:2] for path in paths], axis=0)
    padded = []
    for c, *rest in paths:
        padded.append([np.pad(c, [(0, order - len(c)), (0, rows - c.shape[1]), (0, 0), (0, 0)]), *rest])
    return Path(*(np.concatenate(parts, axis=-1) for parts in zip(*padded, strict=True)))


def scales(x: np.ndarray, reach: Range) -> tuple[np.ndarray, np.ndarray]:
    """The radius and the size that tolerances refer to, for values that go from x to x + reach.

    A value that stays near 0 borrows a little of the others' size.
    """
    size = blocks.span(x).magnitude() + reach.magnitude()
    return (x[0] + x[1]) / 2, size + 1e-4 * reach.magnitude().max(axis=0) + 1e-100
