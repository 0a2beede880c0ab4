"""What d′ = A·d + w + H·p does from d = 0 in one unit of time, by doubling. Members are the first axis here."""

from typing import NamedTuple

import numpy as np

from ..control import tick
from ..numbers.ranges import TINY, UNIT

SMALL, TERMS = 8, 7  # the series starts from a norm below 2⁻⁸, and has so many terms
TAIL = 2.0 ** (-SMALL * TERMS) / 40000  # at least Σ 2⁻⁸ᵏ/(k + 1)! from k = 7
MOST_DOUBLINGS = 100


def _up(x: np.ndarray, roundings: int = 4) -> np.ndarray:
    """At least the exact value of a sum of products of sizes."""
    return x * (1 + 2 * (roundings + 2) * UNIT) + TINY


class Ball(NamedTuple):
    """Matrices, each entry within its radius of its middle."""

    middle: np.ndarray
    radius: np.ndarray

    def size(self) -> np.ndarray:
        return _up(np.abs(self.middle) + self.radius)

    def plus(self, exact: np.ndarray) -> "Ball":
        middle = self.middle + exact
        return Ball(middle, _up(self.radius + UNIT * np.abs(middle)))

    def times(self, other: "Ball") -> "Ball":
        n, size = self.middle.shape[-1], np.abs(self.middle)
        blur = self.radius + (n + 2) * UNIT * size + TINY
        radius = size @ other.radius + blur @ (np.abs(other.middle) + other.radius)
        return Ball(self.middle @ other.middle, _up(radius, n + 6))

    def columns(self, part: slice) -> "Ball":
        return Ball(self.middle[..., part], self.radius[..., part])

    def ends(self) -> np.ndarray:
        """-low and high of each row, read as a centre and the coefficients of symbols."""
        centre = self.middle[..., :1]
        sizes = np.abs(self.middle[..., 1:]).sum(axis=-1) + self.radius.sum(axis=-1)
        radius = _up(sizes[..., None] + 2 * UNIT * np.abs(centre), self.middle.shape[-1] + 4)
        return np.array([radius - centre, radius + centre])


def _between(low: np.ndarray, high: np.ndarray) -> Ball:
    """Each end may be off by one rounding."""
    return Ball((low + high) / 2, _up((high - low) / 2 + 2 * UNIT * (np.abs(low) + np.abs(high))))


def _scaled(x: np.ndarray, factor: float) -> Ball:
    """The factor may be off by one rounding."""
    return Ball(x * factor, 3 * UNIT * np.abs(x * factor) + TINY)


def _mean_exponential(m: np.ndarray) -> Ball:
    """Σ mᵏ/(k + 1)!, for a small m that may have underflowed."""
    identity = np.eye(m.shape[-1])
    total = _scaled(m, 1 / TERMS).plus(identity)
    for k in range(TERMS - 1, 1, -1):
        total = _scaled(m, 1 / k).times(total).plus(identity)
    return Ball(total.middle, _up(total.radius + TAIL))


class Response(NamedTuple):
    total: np.ndarray  # about Φ(1)
    moved: Ball  # Φ(1)·w, for the terms of forms w
    bend: np.ndarray  # -low and high of b(1)
    gain: np.ndarray  # Ψ(1), which is at least ∫|exp(Ar)| dr
    drift: np.ndarray  # ψ(1), which is at least Σ∫|exp(Ar)·Hⱼ| dr


def respond(a: np.ndarray, w: np.ndarray, pushes: np.ndarray) -> Response:
    """`pushes` is H. Each of its columns has a p of its own in [-1, 1]. All is NaN where A is too large."""
    n = a.shape[-1]
    norm = _up(np.abs(a).sum(axis=-1).max(axis=-1), n)
    usable = norm < 2.0 ** (MOST_DOUBLINGS - SMALL)
    doublings = max(3, int(np.frexp(norm.max(where=usable, initial=TINY))[1]) + SMALL)
    t, identity = 2.0**-doublings, np.eye(n)
    m = np.where(usable[:, None, None], a * t, np.nan)
    most = _mean_exponential(np.abs(m)).size()
    # |exp(Ar)| is at most exp(Mr), where M has the diagonal of A and the sizes of its other entries.
    gain = _up(_mean_exponential(np.where(identity, m, np.abs(m))).size() * t)
    columns, count = Ball(pushes, np.zeros(pushes.shape)), pushes.shape[-1]
    drift = _up(gain @ columns.size(), n)
    # Term k of Φ(s) - Φ(t)·s/t is at most t·|m|ᵏ/(k + 1)!, and term 0 is 0.
    size = _up(np.abs(w * t).sum(axis=-1, keepdims=True), w.shape[-1])
    first = np.array([_up(_up(np.abs(m)) @ _up(most @ size, n), n)] * 2)
    # E - I and Φ·w, side by side. Doubling multiplies both by I + E.
    mean, levels = _mean_exponential(m), []
    total, both = mean.middle * t, mean.times(_scaled(np.concatenate([m, w * t], axis=-1), 1.0))
    for _ in range(doublings):
        tick()
        change = both.columns(slice(n))
        exponential = change.plus(identity)
        sag = np.maximum(change.times(both.columns(slice(n, None))).ends()[::-1], 0.0) / 2
        levels.append((exponential, sag))
        # exp(A(t + r)) = exp(Ar)·E. What cancels in E·H does so before its size is taken.
        drift = _up(drift + gain @ exponential.times(columns).size(), n + 1)
        gain = _up(gain + gain @ exponential.size(), n + 1)
        total, both = total + exponential.middle @ total, change.plus(2 * identity).times(both)
    drift = _up(drift.sum(axis=-1), count)
    return Response(total, both.columns(slice(n, None)), _bend(first, levels)[..., 0], gain, drift)


def _bend(first: np.ndarray, levels: list[tuple[Ball, np.ndarray]]) -> np.ndarray:
    """b(2t) = hull(b, E·b) + sag, unrolled: each sag is carried by a product of some of the later E.

    The hull of those products forgets a fast mode that has died away, and one of b would not.
    """
    identity = np.eye(first.shape[-2])
    carried, bend = Ball(identity, 0 * identity), np.zeros(first.shape)
    for exponential, sag in reversed(levels):
        bend = _up(bend + np.maximum(carried.times(_between(-sag[0], sag[1])).ends(), 0.0))
        (a, r), (b, s) = carried, carried.times(exponential)
        carried = _between(np.minimum(a - r, b - s), np.maximum(a + r, b + s))
    return _up(bend + carried.times(_between(-first[0], first[1])).ends())
