"""The backup of a quadratic value function, from the last step to the first.

A quadratic in z is a lower triangle: entry (i, j) multiplies zᵢ·zⱼ. Since every |zᵢ| ≤ 1, an error in an entry
costs at most its size. So rounding is one more number to take off, and no matrix has to be proved definite.
"""

import numpy as np

from verified_bounds.arithmetic.compiled.jit import Floats, Ints, kernel, routine
from verified_bounds.arithmetic.rounding import INF, UNIT, add_down, mul_up
from verified_bounds.proof.quadratic.linearisation import Linearised
from verified_bounds.proof.watch import Watch

# Rounding is overstated on purpose, so that a checker that rounds otherwise proves no less.
_GENEROUS = 16.0
_MARGIN = 1e-8
_UNDERFLOW = 1e-290

_MASS, _LOST = 0, 1  # the sum of the sizes of all terms that were added, and of all that were left out


def back_up(steps: Linearised, multipliers: Floats, watch: Watch) -> float:
    """A lower bound on the return. `multipliers[step]` are for each symbol's 1 − z² ≥ 0, then for each fact."""
    if not len(steps.rows):
        return -INF
    size = steps.rows.shape[2]
    if len(multipliers) < len(steps.rows) or multipliers.shape[1:] != (size - 1 + len(steps.equal),):
        raise ValueError("expected a multiplier for each step, symbol and fact")
    scratch, account = np.zeros((3, size, size)), np.zeros(2)
    bound = _back_up(
        steps.rows, steps.errors, steps.states, steps.equal, multipliers, scratch, account, watch.flag
    )
    watch.check()
    return bound - _MARGIN * abs(bound) if abs(bound) < INF else -INF


@routine
def _add_product(
    quadratic: Floats, weight: float, p: Floats, p_error: float, q: Floats, q_error: float, account: Floats
) -> None:
    if weight == 0.0:
        return
    p_size, q_size = 0.0, 0.0
    for i in range(len(p)):
        p_size, q_size = p_size + abs(p[i]), q_size + abs(q[i])
        if p[i] != 0.0 or q[i] != 0.0:
            left, right = weight * p[i], weight * q[i]
            for j in range(i):
                quadratic[i, j] += left * q[j] + right * p[j]
            quadratic[i, i] += left * q[i]
    account[_MASS] += mul_up(abs(weight), mul_up(p_size, q_size)) + _UNDERFLOW * (1.0 + p_size + q_size)
    account[_LOST] += mul_up(abs(weight), mul_up(p_error, q_size + q_error) + mul_up(q_error, p_size))


@routine
def _eliminate(quadratic: Floats, symbol: int, multiplier: float, account: Floats) -> None:
    """Take the least over the last symbol u, in a·u² + u·y: that is at least −y²/4a, if a is positive."""
    a, y = quadratic[symbol, symbol], quadratic[symbol, :symbol]
    if multiplier > 0.0 and 1e-200 < a < 1e200:
        _add_product(quadratic, -0.25 / a, y, 0.0, y, 0.0, account)
    else:
        for j in range(symbol + 1):
            account[_LOST] += abs(quadratic[symbol, j])


@kernel
def _back_up(
    rows: Floats,
    errors: Floats,
    states: int,
    equal: Ints,
    multipliers: Floats,
    scratch: Floats,
    account: Floats,
    halt: Ints,
) -> float:
    size, bound, one = rows.shape[2], 0.0, scratch[2, 0]
    one[0] = 1.0
    # No entry, and neither account, is the result of more roundings than this.
    roundings = 2.0 * ((states + 2) ** 2 + 2 * len(equal) + size * (size + 2) + 16) * UNIT
    for step in range(len(rows) - 1, -1, -1):
        quadratic, later = scratch[step & 1], scratch[1 - (step & 1)]
        row, error, weights = rows[step], errors[step], multipliers[step]
        account[_MASS], account[_LOST] = 0.0, 0.0
        for i in range(size):
            for j in range(i + 1):
                quadratic[i, j] = 0.0
        for i in range(1, size):
            if weights[i - 1] > 0.0:
                quadratic[i, i], quadratic[0, 0] = weights[i - 1], quadratic[0, 0] - weights[i - 1]
                account[_MASS] += 2.0 * weights[i - 1]
        _add_product(quadratic, 1.0, one, 0.0, row[states], error[states], account)
        for i in range(states):
            if halt[0]:  # a step's work grows as the fourth power of the states
                return -INF
            _add_product(quadratic, later[i + 1, 0], one, 0.0, row[i], error[i], account)
            for j in range(i + 1):
                _add_product(quadratic, later[i + 1, j + 1], row[i], error[i], row[j], error[j], account)
        for fact in range(len(equal)):
            x, weight = states + 1 + 3 * fact, weights[size - 1 + fact]
            if equal[fact] or weight > 0.0:
                _add_product(quadratic, -weight, row[x], error[x], row[x + 1], error[x + 1], account)
                _add_product(quadratic, -weight, one, 0.0, row[x + 2], error[x + 2], account)
        for symbol in range(size - 1, states if step > 0 else 0, -1):
            _eliminate(quadratic, symbol, weights[symbol - 1], account)
        lost = account[_LOST] * (1.0 + _GENEROUS * roundings) + _GENEROUS * roundings * account[_MASS]
        bound = add_down(bound, add_down(quadratic[0, 0], -lost))
        if not account[_MASS] + abs(bound) < 1e300:
            return -INF
    return bound
