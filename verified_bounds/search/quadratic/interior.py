"""A primal-dual interior-point method (Mehrotra's, with the HKM direction) for a chain of blocks.

It maximises gain·y subject to reward − Σ yᵢAᵢ ⪰ 0 at every step. Every iterate satisfies that, so any will do.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from verified_bounds.arithmetic.compiled.jit import Floats
from verified_bounds.proof.watch import Watch
from verified_bounds.search.quadratic.chain import Dyads, factor, longest_step, matrices, solve, traces

_MOST_ROUNDS = 60


class Programme(NamedTuple):
    dyads: Dyads
    reward: Floats  # [step, symbol, symbol]
    gain: Floats
    signed: NDArray[np.bool_]  # the unknowns that must not be negative
    start: Floats  # strictly feasible


class Iterate(NamedTuple):
    unknowns: Floats
    moments: Floats  # [step]: the mean of z·zᵀ over a relaxed run
    proved: float
    limit: float  # about the most that further rounds can prove


def iterates(programme: Programme, watch: Watch) -> Iterator[Iterate]:
    dyads, reward, gain, signed, y = programme
    (steps, size, _), own = reward.shape, (len(y) - dyads.shared) // len(reward)
    factors, trial = np.empty((steps, own + dyads.shared, own + dyads.shared)), np.empty((size, size))
    slack, count = reward - matrices(dyads, own, y), steps * size + signed.sum()
    moments, x = np.tile(np.eye(size), (steps, 1, 1)), np.ones(signed.sum())
    infeasible, block = 1.0, factors.shape[1]
    seconds = 4e-4 + steps * (1.5e-9 * block**2 * (5 + block / 30) + 1e-8 * size * dyads.vectors.shape[1] * 5)

    def direction(aim: Floats, x_aim: Floats) -> tuple[Floats, Floats, Floats, Floats, float, float]:
        dy = gain - traces(dyads, own, aim)
        dy[signed] += x_aim
        solve(factors, own, dy)
        d_slack = matrices(dyads, own, -dy)
        d_moments, dx = (
            aim - moments - _symmetric(moments @ d_slack @ inverse),
            x_aim - x - x / s * dy[signed],
        )
        primal = longest_step(moments, d_moments, _longest(x, dx), trial)
        return (
            d_moments,
            dx,
            d_slack,
            dy,
            primal,
            longest_step(slack, d_slack, _longest(s, dy[signed]), trial),
        )

    for _ in range(_MOST_ROUNDS):
        watch.charge(seconds)
        watch.check()
        try:
            s, inverse = y[signed], _symmetric(np.linalg.inv(slack))
        except np.linalg.LinAlgError:
            return
        gap = _inner(moments, slack) + _inner(x, s)
        diagonal = np.full(len(y), 1e-12 * count / gap)
        diagonal[signed] = x / s
        factor(dyads, moments, inverse, diagonal[: steps * own].reshape(steps, own), factors)

        d_moments, dx, d_slack, dy, primal, dual = direction(np.zeros_like(slack), np.zeros_like(x))
        primal, dual = min(primal, 1.0), min(dual, 1.0)
        left = _inner(moments + primal * d_moments, slack + dual * d_slack)
        left += _inner(x + primal * dx, s + dual * dy[signed])
        centre = max(left / gap, 0.03) ** 2 * gap / count
        aim = centre * inverse - _symmetric(d_moments @ d_slack @ inverse)
        d_moments, dx, d_slack, dy, primal, dual = direction(aim, (centre - dx * dy[signed]) / s)
        primal, dual = 0.9 * primal, 0.9 * dual
        if not max(primal, dual) > 1e-3:
            return
        moments, x, infeasible = moments + primal * d_moments, x + primal * dx, infeasible * (1 - primal)
        slack, y = slack + dual * d_slack, y + dual * dy
        proved, gap = _inner(gain, y), _inner(moments, slack) + _inner(x, y[signed])
        limit = max(proved + gap, _inner(moments, reward))
        yield Iterate(y, moments, proved, limit if infeasible < 0.01 else np.inf)


def _inner(a: Floats, b: Floats) -> np.float64:
    """BLAS splits a long sum among its threads, which would make the bound depend on their number."""
    return np.float64(np.einsum("i,i", a.ravel(), b.ravel()))


def _symmetric(blocks: NDArray[np.floating]) -> Floats:
    return np.asarray(0.5 * (blocks + blocks.swapaxes(1, 2)), np.float64)


def _longest(values: Floats, change: Floats) -> float:
    """That keeps them positive, and that is a whole step once it is cut back."""
    return 1.0 / max(0.9, float((-change / values).max()))
