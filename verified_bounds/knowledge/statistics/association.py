"""A test of whether two columns of draws are independent of each other."""

from fractions import Fraction
from statistics import NormalDist

import numpy as np
from numpy.polynomial.legendre import legvander

from verified_bounds.arithmetic.compiled.jit import Floats

_DEGREE = 4  # the first shows a trend, the second a shared spread, and the last two shared tails


def grades(values: Floats) -> Floats:
    """Each value's place among them all, in (−1, 1). Ties share theirs."""
    ordered = np.sort(values)
    return (ordered.searchsorted(values, "left") + ordered.searchsorted(values, "right")) / len(values) - 1


def are_associated(first: Floats, second: Floats, false_alarm: Fraction) -> bool:
    """Neyman's smooth test, on grades. Its false alarms are by the normal approximation."""
    if len(first) < 2:
        return False
    left, right = (legvander(column, _DEGREE)[:, 1:] for column in (first, second))
    left, right = left - left.mean(axis=0), right - right.mean(axis=0)
    spread = np.sqrt(np.outer((left * left).sum(axis=0), (right * right).sum(axis=0)) / (len(first) - 1))
    limit = -NormalDist().inv_cdf(float(false_alarm) / (2 * _DEGREE**2))
    return bool((np.abs(left.T @ right) > limit * spread + 1e-9).any())
