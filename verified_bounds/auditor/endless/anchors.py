"""Anchors, and whether a tube's piece lies inside one."""

import numpy as np

from ..control import tick
from ..numbers.forms import CENTRE, ERROR, SLOPES, rounded
from ..numbers.ranges import TINY, UNIT
from ..numbers.symbols import ranges
from ..proofs.trees import inside
from .steady import SteadySystem, unbounded

PURSUIT = 4  # rounds for each state


class Anchor:
    """The states c + G·ε + m∘η that lie within `limits`."""

    def __init__(self, system: SteadySystem, arrays: dict[str, np.ndarray], number: int) -> None:
        self.c, self.g, self.m = (arrays[name][number] for name in ("centres", "directions", "margins"))
        self.limits, self.metric = unbounded(arrays["ranges"][number]), arrays["metrics"][number]
        self.whole = system.whole
        self.fixed = np.flatnonzero(np.equal(system.next, system.variables[: len(system.next)]))
        # A fixed state's direction is known exactly, if nothing else moves that state.
        own = np.eye(len(self.fixed), self.g.shape[1], dtype=bool)
        self.fits = len(self.fixed) <= self.g.shape[1] and not self.g[self.fixed][~own].any()
        if self.fits:
            self.own = self.g[self.fixed][own]
            reach = np.where(self.own == 0, self.m[self.fixed], np.abs(self.own))
            self.fits = bool(((self.limits - self.c).magnitude()[self.fixed] <= reach).all())

    def piece(self, flatten: float) -> np.ndarray:
        """As a stack of the states and a return of 0. It has no members if the anchor is empty."""
        terms = np.column_stack([self.c, self.g, np.diag(self.m)])
        stack = np.zeros((len(self.c) + 1, CENTRE + terms.shape[1], 1))
        for i, row in enumerate(terms):
            form = rounded(
                np.array([[-self.limits.low[i]], [self.limits.high[i]]]), row[:, None], np.zeros(1)
            )
            form.settle(flatten, self.whole[i])
            stack[i] = form.data
        return stack[:, :, : int((stack[:, 0] + stack[:, 1] >= 0).all())]

    def holds(self, piece: np.ndarray) -> bool:
        """Whether the anchor holds a piece, which is states × the rows of a form."""
        box, fixed, count = ranges(piece[:, :, None]), self.fixed, len(self.fixed)
        if not (self.fits and inside(box, self.limits[:, None])[0]):
            return False
        # The piece less c is a sum of these columns, each times a number in [-1, 1]. The errors are columns too.
        offset = piece[:, CENTRE] - self.c
        errors = (piece[:, ERROR] + UNIT * np.abs(offset)) * (1 + 4 * UNIT)
        h = np.column_stack([offset, piece[:, SLOPES], np.diag(errors)])
        h = h[:, h.any(axis=0)]
        gamma = np.zeros((self.g.shape[1], h.shape[1]))
        gamma[:count] = np.where(self.own[:, None] == 0, 0.0, h[fixed] / self.own[:, None])
        gamma[count:] = self._pursued(self.g[:, count:], h - self.g @ gamma)

        # The pad covers the rounding of G·γ, and that of the fixed states' quotients, underflow included.
        sizes, growth = np.abs(gamma).sum(axis=1), 1 + 2 * (sum(gamma.shape) + 8) * UNIT
        pad = np.abs(self.g) @ (2 * (len(gamma) + 4) * UNIT * sizes + TINY) + TINY
        met = (np.abs(h - self.g @ gamma).sum(axis=1) + pad) * growth <= self.m
        met |= ~self.g.any(axis=1) & (
            (box[:, 0] - self.c).magnitude() <= self.m
        )  # as a state that is exact does
        met[fixed] = True
        return bool(met.all() and (sizes[count:] * growth <= 1).all() and np.isfinite(sizes).all())

    def _pursued(self, g: np.ndarray, rest: np.ndarray) -> np.ndarray:
        """Weights on the directions that leave little of each column. Any would be sound."""
        g, rest = self.metric @ g, self.metric @ rest
        gamma, lengths = np.zeros((g.shape[1], rest.shape[1])), np.linalg.norm(g, axis=0)
        inverses, each = np.where(lengths > 0, 1 / lengths, 0.0), np.arange(rest.shape[1])
        units = g * inverses
        for _ in range(PURSUIT * len(g) * bool(gamma.size)):
            tick()
            along = units.T @ rest
            best = np.abs(along).argmax(axis=0)
            gamma[best, each] += along[best, each] * inverses[best]
            rest = rest - units[:, best] * along[best, each]
        return gamma
