"""A linear mean by ridge regression, with the radius of its self-normalised confidence set."""

from fractions import Fraction

import numpy as np
from flint import arb

from ..certificate.exact import ball, ends
from ..certificate.fields import require, shown
from ..certificate.log import CHUNK
from ..certificate.records import LinearMean, Noise
from ..control import tick
from ..numbers.ranges import Range
from .records import Ends, Ridge
from .rows import Rows

Matrix = list[list[arb]]


def learn_ridge(rows: Rows, noise: Noise, mean: LinearMean, alpha: Fraction, delta: Fraction) -> Ridge | None:
    """None if the rows are too few, or Λ is too near to singular to be factored."""
    used = np.flatnonzero((rows.settle(noise.when).low > 0) & rows.log.counted)
    d, states = len(mean.features), len(noise.around)
    if len(used) < d:
        return None
    features = [rows.enclose(feature)[used] for feature in mean.features]
    residuals = [rows.enclose(rows.residual(state, around))[used] for state, around in noise.around.items()]
    finite = all(np.isfinite(column.magnitude()).all() for column in features + residuals)
    require(finite, f"a formula of the noise {shown(noise.name)} has no finite value at some row of the log")

    ridge = ball((mean.sigma / mean.weight_limit) ** 2)
    gram = [[_dot(features[i], features[j]) + ridge * int(i == j) for j in range(i + 1)] for i in range(d)]
    whitening = _inverse_factor(gram)
    if whitening is None:
        return None
    theta = {}
    for state, residual in zip(noise.around, residuals, strict=True):
        # Λ⁻¹ is CᵀC.
        moments = [_dot(feature, residual) for feature in features]
        whitened = [_inner(row, moments) for row in whitening]
        theta[state] = _doubles([_inner([row[j] for row in whitening], whitened) for j in range(d)])
    log_determinant = sum(-(whitening[i][i] ** 2 * ridge).log() for i in range(d))  # of Λ/λ
    beta = ball(mean.sigma) * ((2 * ball(states / delta).log() + log_determinant).sqrt() + 1)
    c = mean.sigma if mean.bounded else ball(mean.sigma) * (2 * ball(2 * states / (1 - alpha)).log()).sqrt()
    low, high = _doubles([entry for row in whitening for entry in row])
    found = Ridge(noise, alpha, theta, (low.reshape(d, d), high.reshape(d, d)), ends(beta)[1], ends(c)[1])
    numbers = [low, high, found.beta, found.c, *theta.values()]
    return found if all(np.isfinite(part).all() for part in numbers) else None


def _dot(a: Range, b: Range) -> arb:
    """Σ a·b. Adding in pairs keeps the outward rounding to a few ulps, however many rows there are."""
    total = arb(0)
    for start in range(0, len(a.low), CHUNK):
        tick()
        terms = a[start : start + CHUNK] * b[start : start + CHUNK]
        while count := len(terms.low):
            if count % 2:
                total += arb(terms.low[-1]).union(arb(terms.high[-1]))
            terms = terms[: count // 2] + terms[count // 2 : count // 2 * 2]
    return total


def _inner(a: list[arb], b: list[arb]) -> arb:
    """Over the entries that both have."""
    tick()
    return sum((x * y for x, y in zip(a, b, strict=False)), arb(0))


def _inverse_factor(triangle: Matrix) -> Matrix | None:
    """C, the inverse of the lower Cholesky factor of the symmetric matrix with this lower triangle."""
    factor: Matrix = []
    inverse: Matrix = []
    for i, entries in enumerate(triangle):
        row: list[arb] = []
        for j in range(i):
            row.append((entries[j] - _inner(row, factor[j])) / factor[j][j])
        pivot = entries[i] - _inner(row, row)
        if not pivot > 0:
            return None
        factor.append([*row, pivot.sqrt()])
        earlier = ([above[j] for above in inverse] for j in range(len(triangle)))
        inverse.append(
            [(int(i == j) - _inner(row, column)) / factor[i][i] for j, column in enumerate(earlier)]
        )
    return inverse


def _doubles(balls: list[arb]) -> Ends:
    low, high = np.array([ends(entry) for entry in balls]).T
    return low, high
