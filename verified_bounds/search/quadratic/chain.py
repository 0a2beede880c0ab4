"""Linear algebra for a semidefinite programme with one small block for each step.

A step's unknowns are: its own value function's entries, its multipliers, and the next value function's entries.
So Newton's matrix is a chain of overlapping blocks, and factoring it costs the same at every step.
"""

from typing import NamedTuple

import numpy as np

from verified_bounds.arithmetic.compiled.jit import Floats, Ints, rough_kernel

_CHUNK = 16  # steps whose Gram matrices stay in the cache together


class Dyads(NamedTuple):
    """Unknown `owner[d]` multiplies weights[step, d]·(v·z)(w·z), where v and w are `vectors[step, ends[:, d]]`."""

    vectors: Floats
    ends: Ints
    owner: Ints  # rising
    weights: Floats
    shared: int  # how many unknowns a step has in common with the next


@rough_kernel
def _cholesky(matrix: Floats, columns: int, forgiving: bool) -> bool:
    """Factor the first columns of a lower triangle in place, and leave the rest's Schur complement."""
    for i in range(len(matrix)):
        row = matrix[i]
        for j in range(i + 1):
            other, total = matrix[j], 0.0
            for c in range(min(j, columns)):
                total += row[c] * other[c]
            if j >= columns:
                row[j] -= total
            elif j < i:
                row[j] = (row[j] - total) * other[j]
            elif row[j] - total > 1e-14 * row[j] > 0.0:
                row[j] = 1.0 / np.sqrt(row[j] - total)  # the diagonal is kept inverted
            elif forgiving:
                row[j] = 0.0  # this unknown stays as it is
            else:
                return False
    return True


@rough_kernel
def longest_step(blocks: Floats, change: Floats, length: float, trial: Floats) -> float:
    """Nearly the longest step, up to `length`, that keeps every block positive definite."""
    step = 0
    while step < len(blocks) and length > 1e-6:
        for i in range(len(trial)):
            for j in range(i + 1):
                trial[i, j] = blocks[step, i, j] + length * change[step, i, j]
        if _cholesky(trial, len(trial), False):
            step += 1
        else:
            length *= 0.93
    return length if step == len(blocks) else 0.0


@rough_kernel
def _factor(
    dyads: Dyads, first: int, primal: Floats, dual: Floats, diagonal: Floats, factors: Floats, sides: Floats
) -> None:
    """`primal` and `dual` are the Gram matrices of the vectors, from step `first` on."""
    left, right, size, count = dyads.ends[0], dyads.ends[1], factors.shape[1], len(dyads.owner)
    own, terms = size - dyads.shared, sides[4, 0]
    for at in range(len(primal)):
        step = first + at
        block, weights = factors[step], dyads.weights[step]
        for v in range(primal.shape[1]):
            for d in range(count):
                a, b = np.uint64(left[d]), np.uint64(right[d])
                sides[0, v, d], sides[1, v, d] = primal[at, v, a], primal[at, v, b]
                sides[2, v, d], sides[3, v, d] = dual[at, v, a], dual[at, v, b]
        for i in range(size):
            for j in range(i + 1):
                block[i, j] = 0.0
        reach = 0
        for d in range(count):
            while reach < count and dyads.owner[reach] <= dyads.owner[d]:
                reach += 1
            ga, gb, wa, wb = sides[0, left[d]], sides[1, left[d]], sides[2, right[d]], sides[3, right[d]]
            ha, hb, va, vb = sides[0, right[d]], sides[1, right[d]], sides[2, left[d]], sides[3, left[d]]
            row, weight = block[dyads.owner[d]], 0.25 * weights[d]
            for e in range(reach):
                terms[e] = (
                    weight * weights[e] * (ga[e] * wb[e] + gb[e] * wa[e] + ha[e] * vb[e] + hb[e] * va[e])
                )
            for e in range(reach):
                row[np.uint64(dyads.owner[e])] += terms[e]
        for i in range(own):
            block[i, i] += diagonal[step, i]
        for i in range(dyads.shared if step else 0):
            for j in range(i + 1):
                block[i, j] += factors[step - 1, own + i, own + j]
        _cholesky(block, own, True)


def factor(dyads: Dyads, primal: Floats, inverse_dual: Floats, diagonal: Floats, factors: Floats) -> None:
    """Newton's matrix has the entries trace(Aᵢ·primal·Aⱼ·inverse_dual), plus `diagonal`."""
    sides = np.empty((5, dyads.vectors.shape[1], len(dyads.owner)))
    for first in range(0, len(primal), _CHUNK):
        span = slice(first, first + _CHUNK)
        vectors = dyads.vectors[span]
        turned = np.ascontiguousarray(vectors.swapaxes(1, 2))
        grams = (vectors @ blocks[span] @ turned for blocks in (primal, inverse_dual))
        _factor(dyads, first, next(grams), next(grams), diagonal, factors, sides)


@rough_kernel
def solve(factors: Floats, own: int, values: Floats) -> None:
    """In place. `values` has each step's own unknowns in turn, then those of a last value function, which stay 0."""
    size = factors.shape[1]
    for step in range(len(factors)):
        part = values[step * own : step * own + size]
        for i in range(size):
            row, total = factors[step, i], 0.0
            for j in range(min(i, own)):
                total += row[j] * part[j]
            part[i] = (part[i] - total) * (row[i] if i < own else 1.0)
    for i in range(len(factors) * own, len(values)):
        values[i] = 0.0
    for step in range(len(factors) - 1, -1, -1):
        part = values[step * own : step * own + size]
        for i in range(size - 1, -1, -1):
            row = factors[step, i]
            value = part[i] = part[i] * (row[i] if i < own else 1.0)
            for j in range(min(i, own)):
                part[j] -= row[j] * value


@rough_kernel
def _spread(dyads: Dyads, own: int, unknowns: Floats, halves: Floats) -> None:
    for step in range(len(halves)):
        for d in range(len(dyads.owner)):
            weight = 0.5 * dyads.weights[step, d] * unknowns[step * own + dyads.owner[d]]
            row, vector = halves[step, dyads.ends[0, d]], dyads.vectors[step, dyads.ends[1, d]]
            for i in range(len(row)):
                row[i] += weight * vector[i]


def matrices(dyads: Dyads, own: int, unknowns: Floats) -> Floats:
    """Σ unknownᵢ·Aᵢ, by step."""
    halves = np.zeros(dyads.vectors.shape)
    _spread(dyads, own, unknowns, halves)
    half = dyads.vectors.swapaxes(1, 2) @ halves
    return half + half.swapaxes(1, 2)


@rough_kernel
def _gather(dyads: Dyads, own: int, images: Floats, totals: Floats) -> None:
    for step in range(len(images)):
        for d in range(len(dyads.owner)):
            image, vector, total = images[step, dyads.ends[0, d]], dyads.vectors[step, dyads.ends[1, d]], 0.0
            for i in range(len(image)):
                total += image[i] * vector[i]
            totals[step * own + dyads.owner[d]] += dyads.weights[step, d] * total


def traces(dyads: Dyads, own: int, blocks: Floats) -> Floats:
    """trace(Aᵢ·blocks), by unknown, for symmetric blocks."""
    totals = np.zeros(len(blocks) * own + dyads.shared)
    _gather(dyads, own, dyads.vectors @ blocks, totals)
    return totals
