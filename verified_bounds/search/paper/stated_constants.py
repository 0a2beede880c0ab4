"""Refuses a Lipschitz constant for the reward or the policy that their own formulas provably break."""

from collections.abc import Sequence
from fractions import Fraction

import numpy as np

from verified_bounds.arithmetic.compiled.jit import Floats, Ints
from verified_bounds.arithmetic.interval_array import Interval
from verified_bounds.errors import InputError
from verified_bounds.model.numerals import numeral
from verified_bounds.proof.regions.balls import Rows
from verified_bounds.proof.regions.floors import around

_PAIRS = 8192


def refuse_false_constants(rows: Rows, needs_reward: bool) -> None:
    """Tries pairs of points among the logged ones. Passing confirms nothing: the constants stay assumptions."""
    steps, first, second = _pairs(rows)
    states = len(rows.states)
    apart = rows.state_metric.length(first[:, :states] - second[:, :states])
    if not rows.rule.discrete_actions:
        change = rows.policy(steps, first[:, :states]) - rows.policy(steps, second[:, :states])
        pair = first.low[:, :states], second.low[:, :states]
        _require(
            "policy", rows.rule.policy, rows.action_metric.length(change), apart, rows.states, steps, pair
        )
        apart = apart + rows.action_metric.length(first[:, states:] - second[:, states:])
    if needs_reward:
        change = abs(rows.reward(steps, first) - rows.reward(steps, second))
        names = rows.states + rows.actions
        _require("reward", rows.rule.reward, change, apart, names, steps, (first.low, second.low))


def _pairs(rows: Rows) -> tuple[Ints, Interval, Interval]:
    """From a logged row towards another, near and far, along one side or all. The start's centre counts as a row."""
    random, states = np.random.default_rng(0), len(rows.states)
    drawn = random.integers(len(rows.log), size=2 * _PAIRS)
    first, towards = np.split(rows.table(rows.states + rows.actions, drawn).low.copy(), 2)
    first[: _PAIRS // 16, :states] = np.nan_to_num(rows.start()[0].low)
    moves = np.eye(first.shape[1])[random.integers(first.shape[1], size=_PAIRS)]
    moves[::2] = 1.0
    moves[:, states:] *= not rows.rule.discrete_actions
    share = moves * 10.0 ** -random.choice([0, 1, 3], (_PAIRS, 1))
    second = np.where(share > 0, first * (1 - share) + towards * share, first)
    return random.integers(rows.problem.horizon, size=_PAIRS), Interval(first), Interval(second)


def _require(
    name: str, constant: Fraction | None, change: Interval, apart: Interval, names: Sequence[str], steps: Ints,
    pair: tuple[Floats, Floats],
) -> None:  # fmt: skip
    assert constant is not None
    broken = change.low > (around([constant]) * apart).high
    if not broken.any():
        return
    worst = int(np.where(broken, change.low / apart.high, 0.0).argmax())
    here, there = (
        ", ".join(f"{n} = {x:.6g}" for n, x in zip(names, end[worst], strict=True)) for end in pair
    )
    raise InputError(
        f"[lipschitz] {name} = {numeral(constant)} is too small: at step {steps[worst]}, the {name} changes by "
        f"{change.low[worst] / apart.high[worst]:.6g} for each unit of distance from {here} to {there}. "
        "Raise it to a constant that holds everywhere, or use --method auto, which needs none"
    )
