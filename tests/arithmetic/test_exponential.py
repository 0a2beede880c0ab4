"""The linear response against mpmath's matrix exponential."""

import os

import mpmath as mp
import numpy as np
import pytest

from verified_bounds.arithmetic.compiled.jit import kernel
from verified_bounds.arithmetic.exponential import (
    BOW,
    DOUBT,
    MIDDLE,
    PUSH,
    RADIUS,
    RESPONSE,
    SLOPES,
    Response,
    make_response,
    respond,
)

EFFORT = int(os.environ.get("TEST_EFFORT", "1"))
PARTS = 16


@kernel
def responded(response: Response, h: float) -> int:
    return respond(response, h)


@pytest.mark.parametrize("seed", range(18 * EFFORT))
def test_the_response_its_bow_and_its_doubt_hold_the_exact_ones(seed):
    rng, n = np.random.default_rng(seed), 1 + seed % 3
    slopes = rng.uniform(-1, 1, (n, n)) - (3 * np.eye(n) if seed % 2 else 0)
    slopes *= 10 ** rng.uniform(-6, 8 if seed % 2 else 1, (n, 1))
    h, push, doubt = rng.uniform(0.01, 1), rng.uniform(-1, 1, n), rng.uniform(0, 1, n)
    matrices, vectors, shared = response = make_response(n, seed % 4)
    shared[:] = rng.uniform(-1, 1, shared.shape)
    matrices[SLOPES, MIDDLE], vectors[PUSH, MIDDLE], vectors[DOUBT, RADIUS] = slopes, push, doubt
    assert responded(response, h)
    with mp.workdps(60):
        joined = mp.matrix(np.block([[slopes, np.eye(n)], [np.zeros((n, 2 * n))]]).tolist())
        part, powers = mp.expm(joined * h / PARTS), [mp.eye(2 * n)]
        for _ in range(PARTS):
            powers.append(powers[-1] * part)
        exact = np.array([power.tolist() for power in powers])[:, :n, n:]
        assert (abs(exact[-1] - matrices[RESPONSE, MIDDLE]) <= matrices[RESPONSE, RADIUS]).all()
        for k, own in enumerate(exact):
            bow = (own - exact[-1] * k / PARTS) @ push
            assert (abs(bow - vectors[BOW, MIDDLE]) <= vectors[BOW, RADIUS]).all()
        parts = np.diff(exact, axis=0)
        pushed = abs(parts).sum(axis=0) @ doubt + sum(abs(parts @ column).sum(axis=0) for column in shared)
        assert (pushed <= vectors[DOUBT, RADIUS]).all()
    assert matrices[RESPONSE, RADIUS].max() <= 1e-9 * abs(matrices[RESPONSE, MIDDLE]).max()


def test_an_error_along_a_fast_direction_spares_the_slow_total():
    response = make_response(2, 1)
    response.matrices[SLOPES, MIDDLE], response.shared[0] = [[-1e4, 2e4], [1e4, -2e4]], [-1, 1]
    assert responded(response, 1.0) and (response.vectors[DOUBT, RADIUS] < 3e-4).all()


@pytest.mark.parametrize("slope", [np.nan, np.inf, 1e300, 1e4])
def test_what_overflows_is_refused_or_not_finite(slope):
    response = make_response(1)
    response.matrices[SLOPES, MIDDLE], response.vectors[PUSH, MIDDLE] = slope, 1
    assert not responded(response, 1.0) or not np.isfinite(response.matrices[RESPONSE, RADIUS]).any()
