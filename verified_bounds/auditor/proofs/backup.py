"""The backup of quadratic value functions. A polynomial is zᵀQz, where z = (1, e, w, u) and no |zⱼ| exceeds 1.

Matrices are computed to nearest, for a batch of tubes along their first axis. A `loss` is what is taken off for the
errors of rows. A `size` is the sum of all the terms that went into Q, with no cancellation, and so bounds its rounding.
NaN ends in -∞.
"""

from typing import NamedTuple

import numpy as np

from ..control import tick
from ..numbers.forms import CENTRE, ERROR, Form
from ..numbers.ranges import TINY, UNIT, Range
from .cells import add_down
from .facts import Fact


class Stage(NamedTuple):
    """One step of some tubes: Q without V, and the rows of the next step's (1, e)."""

    q: np.ndarray
    loss: np.ndarray
    size: np.ndarray
    products: int  # how many were added up in each entry of Q
    weighted: np.ndarray  # for each symbol: its λ is positive
    onward: np.ndarray
    onward_error: np.ndarray


def stage(
    facts: list[Fact], weights: np.ndarray, on_symbols: np.ndarray, following: list[Form], goes_on: np.ndarray
) -> Stage:
    """Q = Σ weight·fact - Σ λⱼ(1 - zⱼ²), for weights that are facts × tubes. Only the first fact is never left out."""
    owner = np.array([i for i, fact in enumerate(facts) for _ in fact])
    x, y = (np.array([pair[side].data for fact in facts for pair in fact]) for side in (0, 1))
    x_size, y_size = (np.abs(side[:, CENTRE:]).sum(axis=1) for side in (x, y))
    sizes = (x_size + x[:, ERROR]) * (y_size + y[:, ERROR])
    losses = x_size * y[:, ERROR] + x[:, ERROR] * (y_size + y[:, ERROR])
    unusable = np.zeros(weights.shape, bool)
    np.logical_or.at(unusable, owner, ~np.isfinite(sizes))
    unusable[0] = False
    used, weights = ((weights != 0) & ~unusable)[owner], weights[owner]
    left = np.where(used[:, None], weights[:, None] * x[:, CENTRE:], 0.0)
    right = np.where(used[:, None], y[:, CENTRE:], 0.0)
    q = np.ascontiguousarray(left.transpose(2, 1, 0)) @ np.ascontiguousarray(right.transpose(2, 0, 1))
    symbols, total = np.arange(1, q.shape[1]), on_symbols.sum(axis=1)
    q[:, symbols, symbols] += on_symbols
    # A product may underflow, and what it loses is then multiplied by the third factor.
    loss = np.where(used, np.abs(weights) * (losses + TINY) + TINY * y_size, 0.0).sum(axis=0) + total
    size = np.where(used, np.abs(weights) * sizes, 0.0).sum(axis=0) + total
    return Stage(q, loss, size, len(owner), on_symbols > 0, *scaled_states(following, goes_on))


def scaled_states(following: list[Form], goes_on: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """From the rows of the next states to those of the next step's (1, e), and their errors."""
    x = np.array([row.data for row in following]).transpose(2, 0, 1)
    middle, radius = Range(-x[..., 0], x[..., 1]).ball()
    known = goes_on[:, None] & (x[..., ERROR] < radius) & (radius < np.inf)
    x[..., CENTRE] -= middle
    rows, errors = np.zeros((len(x), 1 + x.shape[1], x.shape[2] - CENTRE)), np.zeros((len(x), 1 + x.shape[1]))
    rows[:, 0, 0], rows[:, 1:] = 1.0, np.where(known[..., None], x[..., CENTRE:] / radius[..., None], 0.0)
    error = x[..., ERROR] / radius * (1 + 4 * UNIT) + 4 * UNIT * np.abs(rows[:, 1:]).sum(axis=2) + TINY
    errors[:, 1:] = np.where(known, error, radius != 0)
    return rows, errors


def back_up(step: Stage, v: np.ndarray, constant: np.ndarray, kept: int) -> tuple[np.ndarray, np.ndarray]:
    """From the next step's V, whose constant is apart, to this step's, in the first `kept` entries of z."""
    rows, error = step.onward, step.onward_error
    slopes, reach = v @ rows, np.abs(rows).sum(axis=2) + error
    q = _symmetric(step.q + rows.transpose(0, 2, 1) @ slopes)
    # An error δ in the rows R adds 2·δᵀVRz + δᵀVδ. A square with a positive weight cannot lower that.
    harmful = np.where(np.eye(v.shape[1], dtype=bool) & (v > 0), 0.0, np.abs(v))
    loss = step.loss + 2 * (error * np.abs(slopes).sum(axis=2)).sum(axis=1) + _at(harmful, error)
    size = step.size + _at(np.abs(v), reach)

    # As in Cholesky's method, Q = FᵀF + what is left. The squares are dropped, and other terms are paid for.
    factors = np.zeros_like(q)
    for t in range(q.shape[1] - 1, kept - 1, -1):
        tick()
        row = q[:, t, : t + 1] - (factors[:, None, t + 1 :, t] @ factors[:, t + 1 :, : t + 1])[:, 0]
        square = step.weighted[:, t - 1] & (row[:, t] > 0)
        factors[:, t, : t + 1] = np.where(square[:, None], row / np.sqrt(row[:, t, None]), 0.0)
        loss += np.where(square, 0.0, 2 * np.abs(row[:, :t]).sum(axis=1) + np.abs(row[:, t]))
    v = _symmetric(q[:, :kept, :kept] - factors[:, :, :kept].transpose(0, 2, 1) @ factors[:, :, :kept])
    size += (np.abs(factors).sum(axis=2) ** 2).sum(axis=1)

    roundings = step.products + 2 * (q.shape[1] + rows.shape[1]) + 20  # the most on any term's way
    loss += 1.01 * roundings * UNIT * (size + loss) + 4 * TINY * reach.sum(axis=1)
    constant = add_down(add_down(constant, v[:, 0, 0]), -loss)
    v[:, 0, 0] = 0.0
    return v, constant


def _symmetric(q: np.ndarray) -> np.ndarray:
    return 0.5 * q + 0.5 * q.transpose(0, 2, 1)


def _at(q: np.ndarray, z: np.ndarray) -> np.ndarray:
    return ((q * z[:, None]).sum(axis=2) * z).sum(axis=1)
