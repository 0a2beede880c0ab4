"""Taylor's rule."""

import numpy as np

from ..numbers.forms import ERROR, HEAD
from ..numbers.ranges import Range, where
from . import blocks
from .paths import Attempt, Path, scales, strictly_inside
from .series import Recurrences, Series

MOST_ORDER = 16
SHORT = 1 / 32  # below this length of sub-step, the linear rule may do better
FAST = 6  # a series of a greater pace converges too late


def _reach(coefficients: list[np.ndarray]) -> Range:
    """Holds Σ cₖuᵏ, from k = 1, for all u in [0, 1]."""
    ends = np.maximum([c[:2] for c in coefficients], 0.0).sum(axis=0)
    return blocks.span(ends * (1 + 2.0**-40))


def _pace(c: list[np.ndarray]) -> np.ndarray:
    """About h times the fastest eigenvalue. It is NaN where the rates are not smooth."""
    first, second, third = (blocks.span(x).magnitude().max(axis=0) for x in c[1:4])
    return 3 * third / (second + first / 8 + 1e-100)


def _matters(c: list[np.ndarray]) -> np.ndarray:
    """Where the last coefficient still matters to the box."""
    reach = _reach(c[1:])
    return (blocks.span(c[-1]).magnitude() > 0.03 * (reach.high - reach.low) + 1e-100).any(axis=0)


def _late_errors(c: list[np.ndarray], size: np.ndarray, h: np.ndarray) -> np.ndarray:
    """Above 1 where high orders have much of the error, which shorter sub-steps would avoid."""
    scale = (c[0][0] + c[0][1] + c[1][0] + c[1][1]) / 2 + 1e-6 * size
    shares = [(x[ERROR] / scale).sum(axis=0) for x in c[1:]]
    return sum(shares[2:]) / (np.where(h > 2 * SHORT, 0.2, 0.3) * sum(shares[:2]) + 1e-5 * h)


def taylor(
    recurrences: Recurrences, x: np.ndarray, held: np.ndarray, h: np.ndarray, ease: float
) -> tuple[Attempt | None, np.ndarray]:
    """An attempt, unless it is hopeless; and the members for which the linear rule is worth trying if it fails."""
    series, stiff = Series(recurrences, x, held, h), np.maximum(2 * h / SHORT, FAST)
    c = series.up_to(3)
    hopeful, unsuited = _pace(c) < FAST, ~(_pace(c) < stiff) | (h <= SHORT)
    while len(c) < 9 and (hopeful & _matters(c)).any():
        c = series.up_to(len(c))
    reach = _reach(c[1:])
    radius, size = scales(x, reach)
    hopeful &= _late_errors(c, size, h) <= ease
    if not hopeful.any():
        return None, unsuited

    floor = ease * (5e-7 * h * radius + 3e-12 * size)
    room = 0.05 * (reach.high - reach.low) + 4 * floor
    box = blocks.span(x) + reach + Range(-room, room)
    box = where(np.isfinite(box.magnitude()), box, Range(0.0, 0.0))
    over_box = Series(recurrences, blocks.flat(box, 0), blocks.flat(blocks.span(held), 0), h)
    pace = _pace(over_box.up_to(3))  # a fast mode that has died away shows only here
    hopeful, unsuited = hopeful & (pace < 2 * FAST), unsuited | (pace > stiff)
    excess = [np.full(len(h), np.inf)] * 2
    for p in range(3, MOST_ORDER + 1):
        c, rest = series.up_to(p - 1), blocks.span(over_box.up_to(p)[p])
        allowed = np.minimum(0.05 * sum(term[ERROR] for term in c[1:]) + floor, room / 2)
        excess.append(((rest.high - rest.low) / (2 * allowed)).max(axis=0))
        if not (hopeful & (excess[-1] > 1) & ((excess[-1] < excess[-3] / 2) | (p < 7))).any():
            break
    strain = np.where(excess[-1] <= 1, np.maximum(_late_errors(c, size, h) / ease, p / 30), np.inf)
    c.append(blocks.flat(rest, len(x) - HEAD))
    swept = blocks.span(x) + _reach(c[1:])
    proved = strictly_inside(swept, box)
    speed, none = blocks.span(over_box.rates) * h, np.zeros((2, *size.shape))
    path = Path(np.array(c), none, none[0], np.array([speed.low, speed.high]))
    return Attempt(path, proved, strain), unsuited
