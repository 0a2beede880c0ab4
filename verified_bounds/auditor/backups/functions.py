"""Lower bounds c + Σ gᵢξᵢ: the least of several, and their mean under masses that are known only within ends.

A batch of functions has a row for c, and then one for each slope. A function of no use is -∞ without slopes.
Constants without slopes are rounded exactly. All else is computed to nearest, and pays `pad` times its size.
"""

import numpy as np

from ..control import tick
from ..numbers.ranges import TINY, UNIT, Range, add_up, multiply_up

EXACT = 1e-12  # masses whose widths add up to less are all but exact


def pad(terms: int) -> float:
    """The relative error of a sum of so many terms, with eight more roundings on the way of each."""
    return (terms + 8) * UNIT * 1.01


def add_down(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return -add_up(-a, -b)


def lowered(f: np.ndarray, slopes: np.ndarray, over: Range) -> np.ndarray:
    """At most the least value of the constant f plus these slopes, over ranges of their coordinates."""
    size = np.abs(slopes).sum(axis=0)
    swing = np.minimum(slopes * over.low, slopes * over.high).sum(axis=0)
    return np.where(size == 0, f, f + swing - pad(len(slopes)) * (np.abs(f) + size) - TINY)


def or_else(f: np.ndarray, floor: np.ndarray | float) -> np.ndarray:
    """The floor without slopes, wherever a function's constant is no better or it has overflowed."""
    better = (f[0] > floor) & np.isfinite(f).all(axis=0)
    return np.concatenate([np.where(better, f[0], floor)[None], np.where(better, f[1:], 0.0)])


def below_all(f: np.ndarray, over: Range, floor: np.ndarray, outcome: np.ndarray, count: int) -> np.ndarray:
    """A function for each of so many outcomes that is below those of its links, which are adjacent."""
    found = np.zeros((len(f), count))
    found[0] = -np.inf
    if len(outcome):
        new = np.append(True, outcome[1:] != outcome[:-1])
        starts, group = np.flatnonzero(new), np.cumsum(new) - 1
        height = f[0] + (f[1:] * np.clip(0.0, over.low, over.high)).sum(axis=0)
        higher = height > np.minimum.reduceat(height, starts)[group]
        slopes = f[1:, np.minimum.reduceat(np.where(higher, len(outcome), np.arange(len(outcome))), starts)]
        constant = np.minimum.reduceat(lowered(f[0], f[1:] - slopes[:, group], over), starts)
        found[:, outcome[starts]] = or_else(np.vstack([constant, slopes]), np.minimum.reduceat(floor, starts))
    return found


def all_but_exact(mass: Range) -> np.ndarray:
    return ((mass.high - mass.low).sum(axis=0) <= EXACT) & can_sum_to_one(mass)


def can_sum_to_one(mass: Range) -> np.ndarray:
    """Where they cannot, there is no law and any bound is true. So this need not be exact."""
    room = 1 + 4 * (len(mass.low) + 2) * UNIT
    return (
        (mass.low.sum(axis=0) <= room) & (mass.high.sum(axis=0) * room >= 1) & (mass.low <= mass.high).all(0)
    )


def mean_of(f: np.ndarray, mass: Range) -> np.ndarray:
    """Over the parts, which are the second axis of the functions and the first of the masses."""
    f = np.where(mass.high > 0, f, 0.0)
    lost = (f[0] == -np.inf).any(axis=0) | ~can_sum_to_one(mass)
    f = np.where(lost, 0.0, f)
    pivot, exact = np.zeros_like(f[:, 0]), all_but_exact(mass)
    if not exact.all():
        pivot = np.where(exact, 0.0, _best_pivot(f, mass))
    d, slopes = add_down(f[0], -pivot[0]), f[1:] - pivot[1:, None]
    weights = np.where(d < 0, mass.high, mass.low)
    terms = -multiply_up(weights, -d)
    if len(slopes):
        rounding, s = pad(len(d) + len(slopes)), np.abs(slopes).sum(axis=0)
        loss = (
            (mass.high - mass.low) * np.maximum(s - np.abs(d), 0.0)
            + rounding * (mass.high * s)
            + TINY * (s > 0)
        )
        terms = add_down(terms, -loss * (1 + rounding))
        terms[0] = add_down(terms[0], -rounding * np.abs(pivot[1:]).sum(axis=0))
    while len(terms) > 1:  # in pairs, so that rounding hardly grows with the parts
        half = len(terms) // 2
        terms = np.concatenate([add_down(terms[:half], terms[half : 2 * half]), terms[2 * half :]])
    constant = np.where(lost, -np.inf, add_down(pivot[0], terms[0]))
    return or_else(np.concatenate([constant[None], pivot[1:] + (weights * slopes).sum(axis=1)]), -np.inf)


def _best_pivot(f: np.ndarray, mass: Range) -> np.ndarray:
    """A choice: the part's function that gives about the best constant."""
    best, chosen, width = np.full(f.shape[2:], -np.inf), np.zeros_like(f[:, 0]), mass.high - mass.low
    for pivot in f.swapaxes(0, 1):
        tick()
        d = f[0] - pivot[0]
        terms = np.where(d < 0, mass.high, mass.low) * d
        if len(f) > 1:
            terms -= width * np.maximum(np.abs(f[1:] - pivot[1:, None]).sum(axis=0) - np.abs(d), 0.0)
        constant = pivot[0] + terms.sum(axis=0) - 8 * UNIT * np.abs(pivot[0])
        best, chosen = np.fmax(best, constant), np.where(constant > best, pivot, chosen)
    return chosen
