"""Fits each station's frame to simulated runs, so that merging into boxes adds little.

Whitening makes the runs a ball, and leaves a rotation free within each block. That follows the last
station's axes, by Lohner's QR rule, so that a box there arrives as nearly a box.
"""

from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from verified_bounds.arithmetic.compiled.jit import Floats, Ints
from verified_bounds.proof.objective import Objective
from verified_bounds.search.legs.blocks import spreads_of
from verified_bounds.search.trees import Mask

_THINNEST = 1e-4  # the least variance in any direction, where each state's own is 1


def coordinates(states: Floats, shear: Floats) -> Floats:
    """Roughly, for points in rows."""
    points = states.copy()
    for i in range(len(shear)):
        points[:, i] -= points[:, :i] @ shear[i, :i]
    for i in reversed(range(len(shear))):
        points[:, i] -= points[:, i + 1 :] @ shear[i, i + 1 :]
    return points


def fitted_shears(objective: Objective, visits: Floats, blocks: list[Ints]) -> NDArray[np.float32]:
    """`visits[run, station, state]` is NaN once a run has ended."""
    states, (moving, fixed) = visits.shape[2], _roles(objective)
    shears = np.zeros((visits.shape[1], states, states), np.float32)
    blocks = [block[moving[block]] for block in blocks]
    for station in range(1, len(shears)):
        alive = np.isfinite(visits[:, station]).all(axis=1)
        if alive.sum() > 4 * states:
            before = coordinates(visits[alive, station - 1], shears[station - 1].astype(np.float64))
            shears[station] = _shear(visits[alive, station], before, blocks, fixed)
    return np.where(np.abs(shears) < 1e30, shears, np.float32(0))


def _roles(objective: Objective) -> tuple[Mask, Mask]:
    """Which states to turn, and which never move. Those that no other reads, such as a tally, are neither."""
    system = objective.system
    reads = [
        system.graph.reads(node) - {state.name}
        for state, node in zip(system.states, system.next, strict=True)
    ]
    is_read = np.array([any(state.name in names for names in reads) for state in system.states])
    fixed = np.array([system.graph.variable(state.name) for state in system.states]) == system.next
    return is_read & ~fixed & (objective.start.whole == 0), is_read & fixed


def standardised(points: Floats) -> Floats:
    """With mean 0 and variance 1. A side with no spread becomes 0."""
    spreads = spreads_of(points)
    return np.nan_to_num((points - points.mean(axis=0)) / np.where(spreads > 0, spreads, np.inf))


def _shear(points: Floats, before: Floats, blocks: list[Ints], fixed: Mask) -> Floats:
    spreads, points, before = spreads_of(points), standardised(points), standardised(before)
    blocks = [block[spreads[block] > 0] for block in blocks]
    turned, given = np.concatenate(blocks), np.flatnonzero(fixed & (spreads > 0))
    # What the fixed states explain is taken out first, so that these stay coordinates of their own.
    explained = np.linalg.lstsq(points[:, given], points[:, turned])[0]
    rest = points[:, turned] - points[:, given] @ explained
    root = np.linalg.cholesky(rest.T @ rest / len(rest) + _THINNEST * np.eye(len(turned)))
    carried, rotation = np.linalg.solve(root, rest.T @ before), np.zeros_like(root)
    for begin, end in pairwise(np.cumsum([0, *map(len, blocks)])):
        strongest = np.argsort(-np.linalg.norm(carried[begin:end], axis=0), kind="stable")
        rotation[begin:end, begin:end] = np.linalg.qr(carried[begin:end, strongest])[0]
    frame, scales = np.eye(len(spreads)), np.where(spreads > 0, spreads, 1.0)
    frame[np.ix_(turned, turned)], frame[np.ix_(turned, given)] = root @ rotation, explained.T
    return _factors(frame, sorted(turned.tolist())) * scales[:, np.newaxis] / scales


def _factors(frame: Floats, free: list[int]) -> Floats:
    """L and U in one matrix, by elimination. The `free` columns may be reordered and scaled: a box stays a box."""
    upper, lower = frame.copy(), np.zeros_like(frame)
    for i in range(len(frame)):
        if i in free:
            pivot = max(free[free.index(i) :], key=lambda column: abs(upper[i, column]))
            upper[:, [i, pivot]] = upper[:, [pivot, i]]
            upper[:, i] /= upper[i, i]
        lower[i + 1 :, i] = upper[i + 1 :, i]
        upper[i + 1 :] -= np.outer(lower[i + 1 :, i], upper[i])
    return lower + np.triu(upper, 1)
