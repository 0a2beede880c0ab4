"""The rules of the problem file that give a problem its one meaning. The rest of the auditor relies on them."""

import graphlib
import keyword
import unicodedata
from collections.abc import Iterable
from fractions import Fraction

from ..control import Unreadable
from .exact import apply
from .fields import require, shown
from .graph import TEMPORAL, conditions, is_whole, reads, uses
from .laws import constant, require_laws
from .records import Lipschitz, Noise, Problem, Variable
from .requirement import require_requirement
from .time import require_endless, require_rates


def is_name(name: str) -> bool:
    reserved = keyword.iskeyword(name) or name in ("pi", "step", "next")
    return name.isidentifier() and unicodedata.is_normalized("NFKC", name) and not reserved


def require_rules(problem: Problem) -> None:
    variables = problem.states + problem.parameters + problem.disturbances
    names = [variable.name for variable in variables] + list(problem.actions)
    require(problem.states and len(names) <= 1000, "a problem needs a state, and at most 1,000 names")
    require(len(set(names)) == len(names), "a name is declared twice")
    for name in names:
        require(is_name(name), f"{shown(name)} cannot be the name of a variable or action")
    known = {*names, "step", *(f"next.{state.name}" for state in problem.states)}
    known |= {f"integrated.{state}" for state in problem.rates}
    _may_read(problem, "a formula", range(len(problem.nodes)), known)
    fixed = {variable.name for variable in problem.states + problem.parameters}
    _may_read(problem, "`assume`", problem.assume, fixed)
    _may_read(problem, "`final_reward`", [problem.final_reward], fixed | {"step"})

    is_condition = conditions(problem.nodes)
    wanted = [problem.terminal, *problem.assume, *(x.when for x in problem.experts + problem.noises)]
    tested = {"SELECT": 1, "MARGIN": 1, **TEMPORAL}
    for node in wanted + [x for op, operands, _ in problem.nodes for x in operands[: tested.get(op, 0)]]:
        require(is_condition[node], f"node {node} must be a condition")
    require_requirement(problem)
    require_rates(problem)
    if problem.endless:
        require_endless(problem)
    for variable in variables:
        _variable(problem, variable)

    require(set(problem.policy) == set(problem.actions), "`policy` must give exactly the actions")
    require(set(problem.choices) <= set(problem.actions), "`choices` must be of actions")
    earlier = {"step", *(variable.name for variable in variables)}
    whole = {"step", *(name for x in variables if x.whole for name in (x.name, f"next.{x.name}"))}
    for action, formula in problem.policy.items():
        _may_read(problem, f"the policy for {shown(action)}", [formula], earlier)
        earlier.add(action)
        if is_whole(problem.nodes, formula, whole):
            whole.add(action)
    _next_states(problem, whole)
    if problem.lipschitz:
        _lipschitz(problem, problem.lipschitz)
    for noise in problem.noises:
        _noise(problem, noise, whole)
    require_laws(problem, whole)


def _may_read(problem: Problem, what: str, roots: Iterable[int | None], allowed: set[str]) -> None:
    forbidden = reads(problem, *roots) - allowed
    require(not forbidden, f"{what} cannot read {shown(min(forbidden, default=''))}")


def _variable(problem: Problem, x: Variable) -> None:
    what = f"the range of {shown(x.name)}"
    low, high, *values = (constant(problem, node, what) for node in (x.low, x.high, *x.values))
    require(apply("LT", high, low) != 1, f"{what} is reversed")
    if x.whole:
        floor = apply("FLOOR", high)
        require(floor is not None and apply("LE", low, floor) == 1, f"{what} must hold a whole number")
        require(all(isinstance(v, Fraction) and v.denominator == 1 for v in values), f"{what} must be whole")


def _next_states(problem: Problem, whole: set[str]) -> None:
    order: graphlib.TopologicalSorter[str] = graphlib.TopologicalSorter()
    states = {state.name for state in problem.states}
    for when, ranges in (None, problem.equations), *((x.when, x.ranges) for x in problem.experts):
        require(states.issuperset(ranges), "a range is given for something that is not a state")
        for state, pair in ranges.items():
            order.add(f"next.{state}", *reads(problem, when, *pair))
    try:
        order.prepare()
    except graphlib.CycleError as cycle:
        raise Unreadable(f"{shown(cycle.args[1][0])} depends on itself") from None
    for state, (low, high) in problem.equations.items():
        if state in whole and low == high:
            require(is_whole(problem.nodes, low, whole), f"the formula for {shown(state)} must be whole")


def _logged(problem: Problem, what: str, names: set[str], around: dict[str, int], *roots: int) -> None:
    """The log has these columns, the outcomes, and all that the formulas need of a row before its outcome."""
    if problem.log is None:
        raise Unreadable(f"{what} needs a log")
    before = {name for name in problem.log.columns if not name.startswith("next.")}
    integrated = {f"integrated.{state}" for state in problem.rates}
    _may_read(problem, what, around.values(), before | integrated)
    if reads(problem, *around.values()) & integrated:
        rates = tuple(low for low, high in problem.rates.values() if low == high)
        fixed = len(rates) == len(problem.rates) and reads(problem, *rates).isdisjoint(problem.varying)
        require(fixed, f"{what} is around a flow, so no rate can vary freely")
        names, roots = names | set(problem.rates), roots + rates
    for name in sorted(names | {f"next.{state}" for state in around}):
        require(name in problem.log.columns, f"{what} needs {shown(name)} in the log")
    _may_read(problem, what, roots, before)
    require(not uses(problem, "NETWORK", *roots, *around.values()), f"{what} cannot read a network")


def _lipschitz(problem: Problem, known: Lipschitz) -> None:
    states = {state.name for state in problem.states}
    inputs = states | set(problem.actions)
    complete = set(known.around) == set(known.noise) == states and set(known.scale) == inputs
    require(complete, "`lipschitz` needs `around`, `noise` and `scale` by state, and `scale` by action")
    _logged(problem, "`lipschitz`", inputs, known.around)
    _may_read(problem, "`lipschitz`", known.around.values(), set(problem.log.columns if problem.log else ()))


def _noise(problem: Problem, noise: Noise, whole: set[str]) -> None:
    what, linear = f"the noise {shown(noise.name)}", noise.linear
    states = {state.name for state in problem.states}
    require(noise.around and states.issuperset(noise.around), f"{what} must speak of some states")
    require(None in (noise.alpha, noise.probability), f"{what} cannot have both `alpha` and `probability`")
    require((noise.alpha == 1) == bool(linear and linear.bounded), f"{what}: only a `bound` has `alpha` 1")
    others = [noise.when, *([] if noise.by is None else [noise.by]), *(linear.features if linear else ())]
    inputs = {"step", *states, *problem.actions}
    _may_read(problem, what, others, inputs)
    require(set(noise.slopes) == set(noise.cell) <= inputs, f"the `slopes` and `cell` of {what} do not fit")
    _logged(problem, what, set(noise.cell), noise.around, *others)
    require(noise.by is None or is_whole(problem.nodes, noise.by, whole), f"`by` of {what} must be whole")
    regimes = noise.by is not None or noise.cell
    require(not (linear and regimes), f"{what} cannot have both regimes and a linear mean")
    plain = problem.nodes[noise.when] == ("CONST", (), 1) and not (regimes or linear)
    require(plain or not noise.by_episodes, f"{what} is by episodes, so it has no `when`, `by` or mean")
