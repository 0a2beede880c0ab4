"""What must hold of every problem, whether it came from a file, a certificate or Python."""

import math
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from fractions import Fraction

from verified_bounds.arithmetic.environment import require_safe_arithmetic
from verified_bounds.errors import InputError
from verified_bounds.model import limits
from verified_bounds.model.evaluation.exact import Point, Undecided, Undefined
from verified_bounds.model.names import check_names
from verified_bounds.model.problem import Lipschitz, Problem, Variable, next_of
from verified_bounds.model.regimes import learned_entries
from verified_bounds.model.rules.dependencies import (
    check_reads,
    constant_formulas,
    key_of,
    stated_ranges,
    variable_sections,
)
from verified_bounds.model.rules.law_rules import law_faults
from verified_bounds.model.rules.noise_rules import noise_faults
from verified_bounds.model.rules.time_rules import time_faults
from verified_bounds.model.spelling import quoted, suggestion
from verified_bounds.model.whole import WholeNodes

RETURNS = ("sum", "min", "max")
NORMS = ("l1", "l2", "linf")
_REVERSED = "the ends are reversed; write [low, high]"


def validate(problem: Problem) -> None:
    """Raises `InputError`, naming the key, for the first thing that is wrong."""
    require_safe_arithmetic()  # a traced function may have changed the settings
    check_horizon(problem.horizon)
    check_count(len(problem.variables) + len(problem.actions))
    _require(problem.states, "[start] is missing or empty; give every state variable a value or [low, high]")
    names = {
        section: [variable.name for variable in group]
        for section, group in variable_sections(problem).items()
    }
    check_names(names | {"[policy]": list(problem.actions)})
    _require(problem.laws.keys() <= {v.name for v in problem.variables}, "a law belongs to no variable")
    _require(0 < problem.discount <= 1, "discount: must be above 0 and at most 1")
    _require(0 < problem.confidence < 1, "confidence: must be above 0 and below 1, as in 0.99")
    _require(problem.combine in RETURNS, f"return: {suggestion('', RETURNS)}")
    _check_actions(problem)
    _check_sources(problem)
    check_reads(problem)
    for fault in time_faults(problem):
        raise InputError(fault)
    _check_constants(problem)
    _check_conditions(problem)
    _check_wholeness(problem)


def require_problem(given: object, caller: str) -> None:
    _require(
        isinstance(given, Problem),
        f"{caller} takes a problem, not {type(given).__name__}: read a file with vb.load(path)",
    )


def require_policy(problem: Problem) -> None:
    """Certifying needs a formula for every action; planning does not."""
    for action in problem.actions:
        _require(
            action in problem.policy,
            f"[policy] has no formula for `{action}`; add one, or let `verified-bounds plan` choose it",
        )


def check_horizon(horizon: Fraction | int) -> None:
    _require(horizon >= 1 and horizon % 1 == 0, "horizon: must be a whole number of steps, at least 1")
    _require(horizon <= limits.HORIZON, f"horizon: past the limit of {limits.HORIZON:,}; use longer steps")


def check_count(variables: int) -> None:
    _require(
        variables <= limits.VARIABLES,
        f"{variables:,} variables are past the limit of {limits.VARIABLES:,}; use a smaller model",
    )


@contextmanager
def evaluating(where: str) -> Iterator[None]:
    """Refuses a constant formula that has no value."""
    try:
        yield
    except Undefined as error:
        raise InputError(f"{where}: the formula is undefined ({error}); correct it") from None
    except Undecided as error:
        raise InputError(f"{where}: {error}; write it more simply, and equal values the same way") from None


def _require(holds: object, message: str) -> None:
    if not holds:
        raise InputError(message)


def _check_constants(problem: Problem) -> None:
    constants = Point(problem.graph)
    for where, nodes in constant_formulas(problem):
        with evaluating(where):
            size = max(abs(end) for node in nodes for end in constants.enclose(node))
        _require(size <= sys.float_info.max, f"{where}: past the limit of 1.7e308; use other units")
    for section, group in variable_sections(problem).items():
        for variable in group:
            with evaluating(where := f"{section} {variable.name}"):
                _check_variable(constants, variable, where)
                for fault in (
                    law_faults(problem, variable, constants) if variable.name in problem.laws else ()
                ):
                    raise InputError(f"{where}{fault}")
    rates = [(f"[rate] {state}", state, None, ends) for state, ends in problem.rates.items()]
    for where, _, _, ends in [*stated_ranges(problem), *rates]:
        if all(problem.graph.value(end) is not None for end in ends):
            _require(constants.compare(*ends) <= 0, f"{where}: {_REVERSED}")


def _check_variable(constants: Point, variable: Variable, where: str) -> None:
    _require(constants.compare(variable.low, variable.high) <= 0, f"{where}: {_REVERSED}")
    for value in variable.values:
        inside = constants.compare(variable.low, value) <= 0 <= constants.compare(variable.high, value)
        _require(inside, f"{where}: a value lies outside the range; widen the range")
        low, high = constants.enclose(value)
        _require(
            not variable.whole or (low == high and low.denominator == 1),
            f"{where}: a value is not whole; correct it, or remove the name from `integer`",
        )
    least_whole = math.ceil(constants.enclose(variable.low)[1])
    _require(
        not variable.whole or least_whole <= constants.enclose(variable.high)[0],
        f"{where}: the range holds no whole number; widen it, or remove the name from `integer`",
    )


def _check_actions(problem: Problem) -> None:
    logged = problem.lipschitz is not None and problem.lipschitz.discrete_actions
    for action in problem.actions:
        _require(
            action in problem.policy or action in problem.choices or logged,
            f"the action `{action}` has no formula; add it to [policy] or [choices]",
        )
    for action, values in problem.choices.items():
        _require(values, f"[choices] {action}: the list is empty; give at least one value")


def _check_sources(problem: Problem) -> None:
    states = [state.name for state in problem.states]
    declared = set(states)
    for where, state, _, _ in stated_ranges(problem):
        _require(state in declared, f"{where}: not a state; declare it in [start]")
    _check_distinct("[[expert]]", [expert.name for expert in problem.experts])
    _check_distinct("[[noise]]", [noise.name for noise in problem.noises])
    for expert in problem.experts:
        where = f'[[expert]] "{expert.name}"'
        _require(expert.ranges, f"{where}: says nothing; add `next.{states[0]} = [low, high]`")
        _require(
            expert.alpha is None or 0 < expert.alpha <= 1, f"{where} alpha: must be above 0 and at most 1"
        )
    if problem.lipschitz is not None:
        _check_lipschitz(problem, problem.lipschitz, states)
    for noise in problem.noises:
        for fault in noise_faults(problem, noise):
            raise InputError(f'[[noise]] "{noise.name}"{fault}')


def _check_distinct(section: str, names: Sequence[str]) -> None:
    seen: set[str] = set()
    for name in names:
        _require(name not in seen, f"{section}: two are named {quoted(name)}; rename one")
        seen.add(name)


def _check_lipschitz(problem: Problem, lipschitz: Lipschitz, states: Sequence[str]) -> None:
    _require(problem.log is not None, "[lipschitz] needs a log; add [data]")
    _require(lipschitz.norm in NORMS, f"[lipschitz] norm: {suggestion('', NORMS)}")
    _require(
        set(lipschitz.around) == set(lipschitz.noise) == set(states)
        and set(lipschitz.scale) == {*states, *problem.actions},
        "[lipschitz]: `around` and `noise` must name every state, and `scale` every state and action",
    )
    numbers = {key: getattr(lipschitz, key) or 0 for key in ("transition", "reward", "policy")}
    numbers |= {f"noise.{state}": size for state, size in lipschitz.noise.items()}
    numbers |= {f"scale.{name}": size for name, size in lipschitz.scale.items()}
    for key, number in numbers.items():
        where = f"[lipschitz] {key}"
        _require(number >= 0, f"{where}: must not be negative")
        _require(number > 0 or not key.startswith("scale"), f"{where}: must be above 0")
        _require(
            number == 0 or sys.float_info.min <= number <= sys.float_info.max,
            f"{where}: past the limits of 2.3e-308 to 1.7e308; use other units",
        )


def _check_conditions(problem: Problem) -> None:
    conditions = [("terminal", problem.terminal), *(("assume", condition) for condition in problem.assume)]
    conditions += [(f'[[expert]] "{expert.name}" when', expert.when) for expert in problem.experts]
    conditions += [(f'[[noise]] "{noise.name}" when', noise.when) for noise in problem.noises]
    for where, condition in conditions:
        _require(problem.graph.is_condition(condition), f"{where}: must be a condition, true or false")
    for condition in problem.assume:
        _require(problem.graph.value(condition) != 0, "assume: is never true, so no run is left; correct it")


def _whole_in(problem: Problem) -> set[int]:
    """The problem's whole nodes. An action is whole if its formula and all its choices are."""
    graph = problem.graph
    inputs = {variable.name for variable in problem.variables if variable.whole}
    inputs |= {next_of(state.name) for state in problem.states if state.whole}
    possible = {action: [*problem.choices.get(action, ())] for action in problem.actions}
    for action, formula in problem.policy.items():
        possible[action].append(formula)
    while True:
        whole = WholeNodes(graph, inputs).so_far()
        found = {action for action, nodes in possible.items() if nodes and whole.issuperset(nodes)}
        if found <= inputs:
            return whole
        inputs |= found


def _check_wholeness(problem: Problem) -> None:
    integers = {state.name for state in problem.states if state.whole}
    keyed = [noise for noise in learned_entries(problem) if noise.by is not None]
    whole = _whole_in(problem) if integers or keyed else set()
    for state, (low, high) in problem.equations.items():
        _require(
            state not in integers or low != high or low in whole,
            f"[next] {state}: `{state}` is in `integer`, but this formula is not provably whole; "
            "list what it reads in `integer`, or use floor(…) or round(…)",
        )
    for noise in keyed:
        _require(
            noise.by in whole,
            f"{key_of(noise)} by: not provably whole; use floor(…), or list its inputs in `integer`",
        )
