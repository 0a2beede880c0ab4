"""The rules for `period`, for rates, and for endless horizons."""

from .exact import apply, exact
from .fields import require, shown
from .graph import rate_formulas, reads
from .records import Problem


def require_rates(problem: Problem) -> None:
    names = {*problem.actions, *(x.name for x in problem.variables)}
    require(problem.period is None or "time" not in names, "with a `period`, nothing can be named `time`")
    require(problem.period or not problem.flows, "rates need a `period`")
    require(problem.flows or not problem.varying, "`varying` needs rates")
    require(problem.reward_rate is None or problem.combine == "sum", "`reward_rate` needs the return `sum`")
    require(reads(problem, *rate_formulas(problem)) <= names | {"step"}, "a rate cannot read an outcome")
    free = {x.name for x in problem.disturbances if not (x.whole or x.values or x.name in problem.laws)}
    fits = free.issuperset(problem.varying) and len(set(problem.varying)) == len(problem.varying)
    require(fits, "`varying` must list disturbances that are plain ranges, once each")

    arounds = [noise.around for noise in problem.noises]
    smooth = {x.name for x in problem.states if not x.whole}
    for state, pair in problem.rates.items():
        what = f"the rate of {shown(state)}"
        require(state in smooth, f"{what} needs a state that is not whole")
        low, high = (exact(problem, end, {}) for end in pair)
        require(low is None or high is None or apply("LT", high, low) != 1, f"{what} is reversed")
        read = reads(problem, *problem.equations.get(state, ()), *(x.get(state) for x in arounds))
        require(f"integrated.{state}" in read, f"{what} has no effect on its next state")


def require_endless(problem: Problem) -> None:
    require(
        (problem.combine == "sum") == (problem.discount < 1), "an endless sum, and only that, is discounted"
    )
    sure = not (problem.laws or problem.noises) and all(x.alpha == 1 for x in problem.experts)
    require(sure and problem.final_reward is None, "an endless problem has no chance and no `final_reward`")
    roots = [problem.reward, problem.terminal, *problem.policy.values(), *rate_formulas(problem)]
    for ranges in problem.equations, *(x.ranges for x in problem.experts):
        roots += [end for pair in ranges.values() for end in pair]
    roots += [x.when for x in problem.experts]
    roots += problem.lipschitz.around.values() if problem.lipschitz else ()
    require("step" not in reads(problem, *roots), "an endless problem cannot read `step` or `time`")
