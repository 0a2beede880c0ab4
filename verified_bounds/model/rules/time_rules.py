"""What must hold of a problem's period, rates, requirement and endless horizon."""

import math
from collections.abc import Iterator
from fractions import Fraction

from verified_bounds.model import limits
from verified_bounds.model.language.formula import located
from verified_bounds.model.numerals import numeral
from verified_bounds.model.problem import STEP, TIME, Problem, integrated
from verified_bounds.model.requirements import (
    Formula,
    Temporal,
    conjuncts,
    formula_of,
    lookahead,
    nested,
    outermost,
)

_LEAST_PREFIX = 500  # steps of an endless run that are searched and listed
_LONGEST_PREFIX = 100_000
_NEGLIGIBLE = 1e-5  # a weight

TIME_IS_TAKEN = "with a `period`, the name `time` is the time since the start; rename yours"


def no_period(key: str) -> str:
    return f"{key} needs `period`, the length of a step; add it above the first table, as in period = 0.1"


def requirement_of(problem: Problem) -> Formula:
    assert problem.requirement is not None
    with located("requirement"):
        return formula_of(problem.graph, problem.requirement, problem.period)


def prefix_length(problem: Problem) -> int:
    """The `horizon` of an endless problem. Any that covers the windows will do."""
    if 0 < problem.discount < 1:
        decay = -math.log1p(float(problem.discount - 1)) if problem.discount > _NEGLIGIBLE else math.inf
        return min(math.ceil(-math.log(_NEGLIGIBLE) / max(decay, 1e-300)) + 1, _LONGEST_PREFIX)
    return _LEAST_PREFIX + (
        0 if problem.requirement is None else math.ceil(lookahead(requirement_of(problem)))
    )


def responding_actions(problem: Problem) -> list[str]:
    """Those that a requirement sees worked out anew at the end of a run. One that goes by `step` may have run out."""
    timed = {STEP}
    for action, formula in problem.policy.items():
        if not timed.isdisjoint(problem.graph.reads(formula)):
            timed.add(action)
    return [action for action in problem.policy if action not in timed]


def cells_per_step(own: Temporal) -> int:
    """The fewest equal parts of a step such that an operator's windows, and those inside it, begin and end with one."""
    ends = [end for found in (own, *nested(own)) for end in (found.start, found.end) if end is not None]
    return math.lcm(*(end.denominator for end in ends))


def time_faults(problem: Problem) -> Iterator[str]:
    yield from _flow_faults(problem)
    if problem.requirement is not None:
        yield from (f"requirement: {fault}" for fault in _requirement_faults(problem))
    if problem.endless:
        yield from (f'horizon = "forever" {fault}' for fault in _endless_faults(problem))


def _flow_faults(problem: Problem) -> Iterator[str]:
    if problem.period is None and problem.flows:
        yield no_period("[rate]" if problem.rates else "reward_rate")
    if problem.period is not None and not 1e-100 <= problem.period <= 1e100:
        yield "period: must be above 0, and between 1e-100 and 1e100"
    if problem.period is not None and TIME in {*problem.actions, *(v.name for v in problem.variables)}:
        yield TIME_IS_TAKEN
    if problem.reward_rate is not None and problem.combine != "sum":
        yield "reward_rate: the return must be a sum; for an extreme over every instant, write a `requirement`"
    states = {state.name: state for state in problem.states}
    for name in problem.rates:
        if name not in states:
            yield f"[rate] {name}: not a state; declare it in [start]"
        elif states[name].whole:
            yield f"[rate] {name}: a state with a rate cannot stay whole; remove it from `integer`"
        elif integrated(name) not in problem.graph.reads(*_outcomes(problem, name)):
            yield (
                f"[next] {name}: `{name}` has a rate too; keep one, or jump from where the rate leads, "
                f'as in {name} = "{integrated(name)} + 1"'
            )
    disturbances = {variable.name: variable for variable in problem.disturbances}
    if len(set(problem.varying)) < len(problem.varying):
        yield "a disturbance is said twice to vary"
    for name in problem.varying:
        if name not in disturbances:
            yield f"`{name}`: only a [disturbance] can have `held = false`"
        elif name in problem.laws or disturbances[name].whole or disturbances[name].values:
            yield f"[disturbance] {name}: `held = false` goes with a plain `range` of real numbers; remove one"
        elif not problem.flows:
            yield f"[disturbance] {name}: `held = false` needs a [rate] for it to vary in; remove it"


def _outcomes(problem: Problem, state: str) -> list[int]:
    """The formulas that say where a state goes."""
    learned = [noise.around[state] for noise in problem.noises if state in noise.around]
    return [*learned, *problem.equations.get(state, ())]


def _requirement_faults(problem: Problem) -> Iterator[str]:
    unit = problem.period or 1
    if (problem.combine, problem.discount, problem.final_reward, problem.reward_rate) != (
        "min",
        1,
        None,
        None,
    ):
        yield "its margin is the return, so leave out `return`, `discount`, `final_reward` and `reward_rate`"
    if not problem.graph.reads(problem.reward):
        yield "it reads no variable, so it says nothing of a run; correct it"
    formula = requirement_of(problem)
    if (reach := lookahead(formula)) > problem.horizon - problem.endless:
        yield (
            f"its windows reach to time {numeral(reach * unit)}, past the horizon at time "
            f"{numeral(problem.horizon * Fraction(unit))}; shorten them, or raise `horizon` to {math.ceil(reach)}"
        )
    for own in (own for own in outermost(formula) if isinstance(own, Temporal)):
        cells, inside = cells_per_step(own), nested(own)
        if cells > 1 and not problem.rates:
            remedy = (
                "whole numbers of steps, or add a `period`"
                if problem.period is None
                else "multiples of `period`"
            )
            yield f"without a [rate] it is read only at each step, so make its windows' ends {remedy}"
        if cells > limits.CELLS_PER_STEP and (inside or own.guard):
            yield (
                "with `until`, or one operator inside another, the windows' ends must fall on at most "
                f"{limits.CELLS_PER_STEP} equal parts of `period`; round them"
            )
        if sum(found.end is None for found in inside) > limits.OPEN_WINDOWS:
            yield f"past the limit of {limits.OPEN_WINDOWS} windows without an end inside another; give them ends"
        if cells * max(map(lookahead, own.parts)) > limits.VARIABLES // 2:
            yield (
                f"the windows inside another are past the limit of {limits.VARIABLES // 2} steps, or parts of one; "
                "shorten them, or use longer steps"
            )


def _endless_faults(problem: Problem) -> Iterator[str]:
    graph = problem.graph
    if (problem.combine == "sum") == (problem.discount == 1):
        yield 'needs one of `discount` below 1, `return = "min"` or `"max"`, and a `requirement` with `always`'
    if problem.final_reward is not None:
        yield "has no end for `final_reward`; leave that out"
    if problem.laws or problem.noises or any(expert.alpha not in (None, 1) for expert in problem.experts):
        yield "speaks of every run, so it takes ranges, and no law, [[noise]] or `alpha`; give a number of steps"
    stated: list[tuple[int, ...]] = [*problem.equations.values(), *problem.rates.values()]
    stated += [(expert.when, *ends) for expert in problem.experts for ends in expert.ranges.values()]
    roots = [
        problem.reward,
        problem.terminal,
        *problem.policy.values(),
        *(end for ends in stated for end in ends),
    ]
    roots += [*(problem.lipschitz.around.values() if problem.lipschitz else ())]
    if STEP in graph.reads(*roots, problem.reward if problem.reward_rate is None else problem.reward_rate):
        yield "needs the same step at every step, so no formula may read `step` or `time`; carry a clock in a state"
    for part in conjuncts(requirement_of(problem)) if problem.requirement is not None else ():
        for own in (own for own in outermost(part) if isinstance(own, Temporal)):
            is_open = own.end is None and not (own is part and own.is_all and own.guard is None)
            if is_open or any(found.end is None for found in nested(own)):
                name = graph[own.node].op.name.lower() if is_open else "the operator inside another"
                yield f"lets only an outermost `always`, joined by `and`, go without an end; give {name} a window"
