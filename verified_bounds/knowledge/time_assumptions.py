"""What a bound takes a problem's rates, requirement and endless horizon to mean."""

from collections.abc import Iterator
from fractions import Fraction

from verified_bounds.model.numerals import numeral
from verified_bounds.model.problem import Problem
from verified_bounds.model.requirements import Atom, Temporal, last_time, nested, outermost
from verified_bounds.model.rules.time_rules import requirement_of, responding_actions


def time_assumptions(problem: Problem) -> Iterator[str]:
    if problem.rates:
        exact = [state for state, (low, high) in problem.rates.items() if low == high]
        ranged = [state for state in problem.rates if state not in exact]
        clauses = [f"the formulas in [rate] give the rates of {', '.join(exact)} exactly"] * bool(exact)
        clauses += [f"the rates of {', '.join(ranged)} stay within their ranges in [rate]"] * bool(ranged)
        held = ". Actions are held through it" * bool(problem.actions)
        yield f"Within each step, of length {numeral(problem.period or Fraction(1))}, {' and '.join(clauses)}{held}."
    if problem.requirement is not None:
        yield from _requirement(problem)
    elif problem.rates and problem.graph.value(problem.reward) is None:
        yield "`reward` is read once in each step, and not between steps."
    if problem.rates and problem.graph.value(problem.terminal) is None:
        yield "`terminal` is read once in each step, and a run that it ends finishes that step."
    if problem.discount < 1 and problem.reward_rate is not None:
        yield "`discount` weighs each step as a whole."
    if problem.endless:
        yield (
            "A run goes on for ever"
            + " unless `terminal` ends it" * (problem.graph.value(problem.terminal) != 0)
            + "."
        )


def _requirement(problem: Problem) -> Iterator[str]:
    unit, outer = problem.period or Fraction(1), outermost(requirement_of(problem))
    span = "from time 0 on" if problem.endless else f"from time 0 to {numeral(problem.horizon * unit)}"
    yield f"The requirement is read at every {'instant' if problem.rates else 'step'} {span}. The return is its margin."
    if any(isinstance(own, Atom) for own in outer):
        yield "A comparison outside always, eventually and until speaks of time 0 alone."
    others = {*problem.actions, *(variable.name for variable in problem.disturbances)} - {
        *responding_actions(problem)
    }
    if kept := sorted(others & problem.graph.reads(problem.reward)):
        yield f"At the end of a run, the last step's value stands for {', '.join(kept)}."
    operators = [own for own in outer if isinstance(own, Temporal)]
    for own in operators if not problem.endless else ():
        if own.end is None and (end := last_time(own, problem.horizon)) < problem.horizon:
            name = problem.graph[own.node].op.name.lower()
            yield f"The `{name}` without an end stops at time {numeral(Fraction(end) * unit)}, so that the windows inside it fit."
    has_open = any(inner.end is None and inner.lookahead for own in operators for inner in nested(own))
    if has_open or problem.graph.value(problem.terminal) != 0:
        yield "For a window that reaches past the end of a run, the run stays as it ended."
