from fractions import Fraction

import mpmath
import numpy as np
import pytest

from verified_bounds.planning.linear.pessimistic_fit import fit_step, lower_values


def exact_values(features, targets, queries, steps_left, noise_range, risk):
    """φᵀw − β·u, at the working precision."""
    design, d = mpmath.matrix(features.tolist()), features.shape[1]
    gram = design.T * design + mpmath.eye(d)
    weights = gram**-1 * design.T * targets
    radius = (
        noise_range / 2 * mpmath.sqrt(mpmath.log(mpmath.det(gram) / risk**2)) + mpmath.sqrt(d) * steps_left
    )
    rows = map(mpmath.matrix, queries.tolist())
    return [(phi.T * weights)[0] - radius * mpmath.sqrt((phi.T * gram**-1 * phi)[0]) for phi in rows]


@pytest.mark.parametrize("seed", range(12))
def test_values_are_just_below_the_exact_ones(seed):
    rng = np.random.default_rng(seed)
    d, rows = 1 + seed % 4, int(rng.integers(1, 150))
    features, queries = rng.uniform(-0.5, 0.5, (rows, d)), rng.uniform(-0.5, 0.5, (20, d))
    if seed % 3 == 0:
        features[:, -1] = features[:, 0]
    rewards, later = rng.uniform(-1, 2, rows), rng.uniform(0, 2, rows)
    fit = fit_step(features, rewards, later, (-1, 2), steps_left=3, noise_range=2, risk=Fraction(1, 64))
    values = np.empty(20)
    lower_values(queries, fit.weights, fit.root, fit.radius, values)
    with mpmath.workprec(300):
        targets = (mpmath.matrix(rewards.tolist()) + 1) / 3 + mpmath.matrix(later.tolist())
        exact = exact_values(features, targets, queries, 3, 2, mpmath.mpf(1) / 64)
        assert all(value <= truth for value, truth in zip(values.tolist(), exact, strict=True))
    assert values == pytest.approx(np.array(exact, dtype=float), abs=1e-9)


def test_each_row_is_rounded_down():
    rng = np.random.default_rng(0)
    features, weights, values = rng.normal(size=(200, 3)), rng.normal(size=3), np.empty(200)
    root = rng.normal(size=(3, 3))
    lower_values(features, weights, root, 0.7, values)
    rational = np.vectorize(Fraction)
    margins = rational(features) @ rational(weights) - rational(values)
    squares = ((rational(features) @ rational(root).T) ** 2).sum(axis=1)
    assert (margins >= 0).all()
    assert (margins**2 >= Fraction(0.7) ** 2 * squares).all()
