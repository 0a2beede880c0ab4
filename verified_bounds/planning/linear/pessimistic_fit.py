"""One step's ridge regression and its confidence radius, with every rounding on the safe side."""

from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np
from flint import arb, arb_mat

from verified_bounds.arithmetic.compiled.jit import Floats, kernel, routine
from verified_bounds.arithmetic.environment import require_safe_arithmetic
from verified_bounds.arithmetic.rounding import add_down, add_up, float_up, mul_down, mul_up, sqrt_up
from verified_bounds.errors import InputError


class Fit(NamedTuple):
    """With the stated confidence, |φ·weights − the true mean target| ≤ radius·‖root·φ‖ for every φ."""

    weights: Floats
    root: Floats
    radius: float


@routine
def _dot(a: Floats, b: Floats) -> tuple[float, float]:
    low = high = 0.0
    for i in range(len(a)):
        low, high = add_down(low, mul_down(a[i], b[i])), add_up(high, mul_up(a[i], b[i]))
    return low, high


@kernel
def _enclose_products(a: Floats, b: Floats, low: Floats, high: Floats) -> None:
    """a·bᵀ."""
    for i in range(len(a)):
        for j in range(len(b)):
            low[i, j], high[i, j] = _dot(a[i], b[j])


@kernel
def lower_values(features: Floats, weights: Floats, root: Floats, radius: float, values: Floats) -> None:
    """φ·weights − radius·‖root·φ‖ for each row φ, rounded down.

    The proof needs one fixed function of φ. A BLAS product could round a row differently in another batch.
    """
    for row in range(len(features)):
        square = 0.0
        for i in range(len(root)):
            low, high = _dot(root[i], features[row])
            size = max(-low, high)
            square = add_up(square, mul_up(size, size))
        values[row] = add_down(_dot(weights, features[row])[0], -mul_up(radius, sqrt_up(square)))


def _products(a: Floats, b: Floats) -> Any:
    """Balls that hold aᵀb."""
    low, high = np.empty((2, a.shape[1], b.shape[1]))
    _enclose_products(a.T.copy(), b.T.copy(), low, high)
    balls = [arb(x).union(y) for x, y in zip(low.flat, high.flat, strict=True)]
    return arb_mat(a.shape[1], b.shape[1], balls)


def _midpoints(balls: Any) -> Floats:
    return np.array(balls.tolist(), dtype=np.float64)


def _whiten(gram: Any) -> tuple[Floats, Any, Any]:
    """A triangular M, a factor c with Λ⁻¹ ⪯ c²·MᵀM, and an upper bound on ln det Λ."""
    root = np.tril(np.linalg.inv(np.linalg.cholesky(_midpoints(gram))))
    exact = arb_mat(root.tolist())
    rows = (exact * gram * exact.transpose()).tolist()
    # MΛMᵀ is nearly the identity. Gershgorin bounds its least eigenvalue, and Hadamard its determinant.
    least = min((row[i] - sum(map(abs, row[:i] + row[i + 1 :]))).lower() for i, row in enumerate(rows))
    log_determinant = sum((row[i] / exact[i, i] ** 2).log() for i, row in enumerate(rows))
    return root, 1 / least.sqrt(), log_determinant


def fit_step(
    features: Floats,
    rewards: Floats,
    next_values: Floats,
    reward_range: tuple[float, float],
    *,
    steps_left: int,
    noise_range: int,
    risk: Fraction,
) -> Fit:
    """Regress the rescaled reward plus the next value on the features, with λ = 1."""
    require_safe_arithmetic()
    rows, d = features.shape
    low, high = map(arb, reward_range)
    gram = _products(features, features) + arb_mat(np.eye(d).tolist())
    sums = _products(features, np.column_stack([rewards, np.ones(rows), next_values]))
    moments = sums * arb_mat(3, 1, [1 / (high - low), -low / (high - low), 1])
    root, stretch, log_determinant = _whiten(gram)
    weights = root.T @ (root @ _midpoints(moments))

    residual = gram * arb_mat(weights.tolist()) - moments
    solving = (residual.transpose() * residual)[0, 0].upper().sqrt()
    surprise = (arb(risk.denominator) / risk.numerator).log()
    noise = arb(noise_range) / 2 * (2 * surprise + log_determinant).upper().sqrt()
    radius = stretch * (noise + arb(d).sqrt() * steps_left + solving)
    if not radius.is_finite():
        raise InputError(
            "the log is too large for its regression to be proved in doubles. Use fewer episodes."
        )
    mantissa, exponent = map(int, radius.upper().man_exp())
    return Fit(weights[:, 0], root, float_up(mantissa * Fraction(2) ** exponent))
