"""The response of d′ = A·d + w + e(t) + H·p(t) from d = 0, by scaling and squaring in middles and radii.

It is Φ(t)·w, where Φ(t) = ∫ exp(As) ds, plus the integral of e and of p, with |p| ≤ 1. The exponential is held as
F = exp(At) − I, so that slow modes keep their digits beside fast ones.
Doubling t takes each X of F and Φ to 2X + F·X.
"""

from typing import NamedTuple

import numpy as np

from verified_bounds.arithmetic.compiled.jit import Floats, inlined, routine
from verified_bounds.arithmetic.forms.affine import centre_and_radius, padded, padded_sum
from verified_bounds.arithmetic.rounding import UNIT, add_down, add_up, mul_up

MIDDLE, RADIUS = 0, 1
# Matrices. The caller writes the middle of SLOPES, and reads RESPONSE: Φ(h).
SLOPES, RESPONSE, _CHANGE, _SPARE, _GAIN = range(5)  # the radius of the last bounds ∫ |exp(As)| ds
# Vectors. The caller writes PUSH, a range for w, and the radius of DOUBT, which bounds |e|. On return that radius
# bounds the integral for all t ≤ h, and BOW holds (Φ(t) − Φ(h)·t/h)·w for all t ≤ h.
PUSH, DOUBT, BOW, _FIRST, _SECOND, _ERROR, _LATER = range(7)

_SMALL = 2.0**-9  # the norm of A·t at which the series is summed
_TERMS = 5
_MOST_DOUBLINGS = 200


class Response(NamedTuple):
    matrices: Floats  # [matrix, middle or radius, row, column]
    vectors: Floats  # [vector, middle or radius, row]
    shared: Floats  # H, by column


def make_response(states: int, shared: int = 0) -> Response:
    return Response(np.zeros((5, 2, states, states)), np.zeros((7, 2, states)), np.zeros((shared, states)))


@routine
def _multiply(matrices: Floats, out: int, a: int, b: int, weight: float, left: float, right: float) -> None:
    """weight·a·b + (left + right)·b. Unless the weight is 1, both are 0; and unless a is b, `right` is 0."""
    n, spare = matrices.shape[2], matrices[_SPARE]
    for i in range(n):
        for j in range(n):
            middle = size = radius = 0.0
            for k in range(n):
                x, y = matrices[a, MIDDLE, i, k], matrices[b, MIDDLE, k, j]
                middle, size = middle + x * y, size + abs(x * y)
                radius += (abs(x + left * (i == k)) + matrices[a, RADIUS, i, k]) * matrices[b, RADIUS, k, j]
                radius += matrices[a, RADIUS, i, k] * abs(y + right * (k == j))
            kept = (left + right) * matrices[b, MIDDLE, i, j]
            spare[MIDDLE, i, j] = weight * middle + kept
            radius += 2 * UNIT * (n + 4) * (size + abs(kept))
            spare[RADIUS, i, j] = padded(weight * padded_sum(radius + 1e-290, 2 * n))
    for part in range(2):
        for i in range(n):
            for j in range(n):
                matrices[out, part, i, j] = spare[part, i, j]


@routine
def _apply(response: Response, out: int, matrix: int, shift: float, vector: int) -> None:
    """(matrix + shift·I)·vector"""
    matrices, vectors, n = response.matrices, response.vectors, response.vectors.shape[2]
    for i in range(n):
        middle = size = radius = 0.0
        for k in range(n):
            x, y = matrices[matrix, MIDDLE, i, k] + shift * (i == k), vectors[vector, MIDDLE, k]
            middle, size = middle + x * y, size + abs(x * y)
            radius += abs(x) * vectors[vector, RADIUS, k]
            radius += matrices[matrix, RADIUS, i, k] * (abs(y) + vectors[vector, RADIUS, k])
        vectors[out, MIDDLE, i] = middle
        vectors[out, RADIUS, i] = padded(padded_sum(radius + 2 * UNIT * (n + 4) * size, 2 * n))


@inlined
def ends_of(vectors: Floats, vector: int, i: int) -> tuple[float, float]:
    middle, radius = vectors[vector, MIDDLE, i], vectors[vector, RADIUS, i]
    return add_down(middle, -radius), add_up(middle, radius)


@routine
def _begin(response: Response, t: float) -> None:
    matrices, vectors, n = response.matrices, response.vectors, response.vectors.shape[2]
    for i in range(n):
        for j in range(n):
            matrices[_CHANGE, MIDDLE, i, j] = scaled = t * matrices[SLOPES, MIDDLE, i, j]
            matrices[_CHANGE, RADIUS, i, j] = padded(UNIT * abs(scaled))
            matrices[RESPONSE, MIDDLE, i, j], matrices[RESPONSE, RADIUS, i, j] = 1.0 * (i == j), _SMALL
    for i in range(n):
        size = vectors[_ERROR, RADIUS, i] = vectors[DOUBT, RADIUS, i]
        for column in range(len(response.shared)):
            size = add_up(size, abs(response.shared[column, i]))
        vectors[_LATER, RADIUS, i], row = size, 0.0
        for j in range(n):
            row += abs(matrices[_CHANGE, MIDDLE, i, j])
        for j in range(n):
            later = 0.5 * (abs(matrices[_CHANGE, MIDDLE, i, j]) + _SMALL * row)
            matrices[_GAIN, RADIUS, i, j] = padded(t * (1.0 * (i == j) + later))
    _apply(response, DOUBT, _GAIN, 0.0, _LATER)
    _apply(response, _FIRST, _GAIN, 0.0, PUSH)
    _apply(response, BOW, _CHANGE, 0.0, _FIRST)
    # Horner's rule for Φ/t, from an enclosure of its tail.
    for term in range(_TERMS + 1, 1, -1):
        _multiply(matrices, RESPONSE, _CHANGE, RESPONSE, 1.0 / term, 0.0, 0.0)
        for i in range(n):
            matrices[RESPONSE, MIDDLE, i, i] += 1.0
            matrices[RESPONSE, RADIUS, i, i] = add_up(matrices[RESPONSE, RADIUS, i, i], 2 * UNIT)
    _multiply(matrices, _CHANGE, _CHANGE, RESPONSE, 1.0, 0.0, 0.0)
    for i in range(n):
        for j in range(n):
            matrices[RESPONSE, MIDDLE, i, j] *= t
            radius = t * matrices[RESPONSE, RADIUS, i, j] + UNIT * abs(matrices[RESPONSE, MIDDLE, i, j])
            matrices[RESPONSE, RADIUS, i, j] = padded(radius)


@routine
def _double_doubt(response: Response) -> None:
    """A column goes through the exponential before its size is taken, so one that dies away adds nothing later."""
    matrices, vectors, n = response.matrices, response.vectors, response.vectors.shape[2]
    _apply(response, _LATER, _CHANGE, 1.0, _ERROR)
    for column in range(len(response.shared)):
        for i in range(n):
            vectors[_SECOND, MIDDLE, i], vectors[_SECOND, RADIUS, i] = response.shared[column, i], 0.0
        _apply(response, _FIRST, _CHANGE, 1.0, _SECOND)
        for i in range(n):
            size = vectors[_LATER, RADIUS, i] + abs(vectors[_FIRST, MIDDLE, i]) + vectors[_FIRST, RADIUS, i]
            vectors[_LATER, RADIUS, i] = padded(size)
    _apply(response, _FIRST, _GAIN, 0.0, _LATER)
    for i in range(n):
        vectors[DOUBT, RADIUS, i] = add_up(vectors[DOUBT, RADIUS, i], vectors[_FIRST, RADIUS, i])
        for j in range(n):
            size = matrices[_GAIN, RADIUS, i, j]
            for k in range(n):
                entry = (
                    abs(matrices[_CHANGE, MIDDLE, k, j] + 1.0 * (k == j)) + matrices[_CHANGE, RADIUS, k, j]
                )
                size += matrices[_GAIN, RADIUS, i, k] * entry
            matrices[_SPARE, RADIUS, 0, j] = padded(padded_sum(size, 2 * n))
        for j in range(n):
            matrices[_GAIN, RADIUS, i, j] = matrices[_SPARE, RADIUS, 0, j]


@routine
def _double(response: Response) -> None:
    vectors, n = response.vectors, response.vectors.shape[2]
    _double_doubt(response)
    # Each half bows from its own chord, and where the two chords meet they are −F·Φ·w/2 off the whole one.
    _apply(response, _FIRST, RESPONSE, 0.0, PUSH)
    _apply(response, _SECOND, _CHANGE, 0.0, _FIRST)
    _apply(response, _FIRST, _CHANGE, 1.0, BOW)
    for i in range(n):
        first, second, bend = (
            ends_of(vectors, BOW, i),
            ends_of(vectors, _FIRST, i),
            ends_of(vectors, _SECOND, i),
        )
        low = add_down(min(first[0], second[0]), -mul_up(0.5, max(bend[1], 0.0)))
        high = add_up(max(first[1], second[1]), mul_up(0.5, max(-bend[0], 0.0)))
        is_finite = abs(first[0] + first[1] + second[0] + second[1] + bend[0] + bend[1]) < np.inf
        vectors[BOW, MIDDLE, i], vectors[BOW, RADIUS, i] = centre_and_radius(
            low, high if is_finite else np.inf
        )
    _multiply(response.matrices, RESPONSE, _CHANGE, RESPONSE, 1.0, 2.0, 0.0)
    _multiply(response.matrices, _CHANGE, _CHANGE, _CHANGE, 1.0, 1.0, 1.0)


@routine
def respond(response: Response, h: float) -> int:
    """Returns the matrix products that it took, or 0 if A is too large. Results that overflow are not finite."""
    slopes, norm = response.matrices[SLOPES, MIDDLE], 0.0
    for i in range(len(slopes)):
        size = 0.0
        for j in range(len(slopes)):
            size += abs(slopes[i, j])
        if not size * h < _SMALL * 2.0**_MOST_DOUBLINGS:
            return 0
        norm = max(norm, padded_sum(size, len(slopes)))
    t, doublings = h, 0
    while norm * t > _SMALL:
        t, doublings = 0.5 * t, doublings + 1
    _begin(response, t)
    for _ in range(doublings):
        _double(response)
    return _TERMS + 1 + 3 * doublings
