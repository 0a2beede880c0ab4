"""The rules of the problem file that give a problem its one meaning. The rest of the auditor relies on them."""

import graphlib
import keyword
import unicodedata
from collections.abc import Iterable
from fractions import Fraction

from ..control import Unreadable
from ..numbers.ranges import LARGEST
from .exact import Number, apply, ends, exact
from .fields import require, shown
from .graph import conditions, is_whole, reads, uses
from .records import Lipschitz, Noise, Problem, Variable


def is_name(name: str) -> bool:
    reserved = keyword.iskeyword(name) or name in ("pi", "step", "next")
    return name.isidentifier() and unicodedata.is_normalized("NFKC", name) and not reserved


def require_rules(problem: Problem) -> None:
    variables = problem.states + problem.parameters + problem.disturbances
    names = [variable.name for variable in variables] + list(problem.actions)
    require(
        problem.states and len(names) <= 1000,
        "a problem needs a state, and at most 1,000 variables and actions",
    )
    require(len(set(names)) == len(names), "a name is declared twice")
    for name in names:
        require(is_name(name), f"{shown(name)} cannot be the name of a variable or action")
    known = {*names, "step", *(f"next.{state.name}" for state in problem.states)}
    for node in problem.nodes:
        require(node.op != "INPUT" or node.payload in known, "a formula reads something that is not declared")
    require(
        known.issuperset(problem.log.columns if problem.log else ()), "a column of the log is not declared"
    )
    _conditions(problem)
    for variable in variables:
        _variable(problem, variable)

    fixed = {variable.name for variable in problem.states + problem.parameters}
    _may_read(problem, "`assume`", problem.assume, fixed)
    _may_read(problem, "`final_reward`", [problem.final_reward], fixed | {"step"})
    whole = _actions(problem)
    _next_states(problem, whole)
    if problem.lipschitz:
        _lipschitz(problem, problem.lipschitz)
    require(len({noise.name for noise in problem.noises}) == len(problem.noises), "two noises have one name")
    for noise in problem.noises:
        _noise(problem, noise, whole)


def _may_read(problem: Problem, what: str, roots: Iterable[int | None], allowed: set[str]) -> None:
    forbidden = reads(problem, *roots) - allowed
    require(not forbidden, f"{what} cannot read {shown(min(forbidden, default=''))}")


def _conditions(problem: Problem) -> None:
    is_condition = conditions(problem.nodes)
    wanted = [node.operands[0] for node in problem.nodes if node.op == "SELECT"]
    wanted += [
        problem.terminal,
        *problem.assume,
        *(e.when for e in problem.experts),
        *(n.when for n in problem.noises),
    ]
    for node in wanted:
        require(is_condition[node], f"node {node} must be a condition")


def _constant(problem: Problem, node: int, what: str) -> Number:
    value = None if reads(problem, node) or uses(problem, "SLACK", node) else exact(problem, node, {})
    if value is None or max(map(abs, ends(value))) > LARGEST:
        raise Unreadable(f"{what} must be made of constants that are defined, and within the doubles")
    return value


def _variable(problem: Problem, variable: Variable) -> None:
    what = f"the range of {shown(variable.name)}"
    low, high, *values = (
        _constant(problem, node, what) for node in (variable.low, variable.high, *variable.values)
    )
    for a, b in (low, high), *((low, value) for value in values), *((value, high) for value in values):
        require(apply("LT", b, a) != 1, f"{what} is reversed, or leaves out one of its values")
    if variable.whole:
        floor = apply("FLOOR", high)
        require(floor is not None and apply("LE", low, floor) == 1, f"{what} must hold a whole number")
        require(all(isinstance(v, Fraction) and v.denominator == 1 for v in values), f"{what} must be whole")


def _actions(problem: Problem) -> set[str]:
    """Returns the inputs that are whole."""
    require(set(problem.policy) == set(problem.actions), "`policy` must give exactly the actions")
    require(set(problem.choices) <= set(problem.actions), "`choices` must be of actions")
    _may_read(problem, "`choices`", [node for nodes in problem.choices.values() for node in nodes], set())
    variables = problem.states + problem.parameters + problem.disturbances
    earlier = {"step", *(variable.name for variable in variables)}
    whole = {
        "step",
        *(v.name for v in variables if v.whole),
        *(f"next.{s.name}" for s in problem.states if s.whole),
    }
    for action, formula in problem.policy.items():
        _may_read(problem, f"the policy for {shown(action)}", [formula], earlier)
        earlier.add(action)
        if is_whole(problem.nodes, formula, whole):
            whole.add(action)
    return whole


def _next_states(problem: Problem, whole: set[str]) -> None:
    order: graphlib.TopologicalSorter[str] = graphlib.TopologicalSorter()
    states = {state.name for state in problem.states}
    for when, ranges in (
        (None, problem.equations),
        *((expert.when, expert.ranges) for expert in problem.experts),
    ):
        require(states.issuperset(ranges), "a range is given for something that is not a state")
        for state, pair in ranges.items():
            order.add(f"next.{state}", *reads(problem, when, *pair))
    try:
        order.prepare()
    except graphlib.CycleError as cycle:
        raise Unreadable(f"{shown(cycle.args[1][0])} depends on itself") from None
    for state, (low, high) in problem.equations.items():
        if state in whole and low == high:
            require(
                is_whole(problem.nodes, low, whole),
                f"the formula for the whole state {shown(state)} is not whole",
            )


def _logged(problem: Problem, what: str, names: Iterable[str], roots: list[int]) -> None:
    """The log has these columns, and all that these formulas need of a row before its outcome."""
    if problem.log is None:
        raise Unreadable(f"{what} needs a log")
    for name in names:
        require(name in problem.log.columns, f"{what} needs {shown(name)} in the log")
    _may_read(problem, what, roots, {name for name in problem.log.columns if not name.startswith("next.")})
    require(not uses(problem, "NETWORK", *roots), f"{what} cannot read a network")


def _lipschitz(problem: Problem, lipschitz: Lipschitz) -> None:
    states = {state.name for state in problem.states}
    inputs = states | set(problem.actions)
    complete = set(lipschitz.around) == set(lipschitz.noise) == states and set(lipschitz.scale) == inputs
    require(
        complete, "`lipschitz` must give `around` and `noise` for each state, and `scale` for each action too"
    )
    _logged(
        problem,
        "`lipschitz`",
        [*inputs, *(f"next.{state}" for state in states)],
        [*lipschitz.around.values()],
    )


def _noise(problem: Problem, noise: Noise, whole: set[str]) -> None:
    what = f"the noise {shown(noise.name)}"
    states = {state.name for state in problem.states}
    require(noise.around and states.issuperset(noise.around), f"{what} must speak of some states")
    require(
        (noise.alpha is None) != (noise.probability is None), f"{what} needs `alpha` or else `probability`"
    )
    others = [
        noise.when,
        *([] if noise.by is None else [noise.by]),
        *(noise.linear.features if noise.linear else ()),
    ]
    inputs = {"step", *states, *problem.actions}
    _may_read(problem, what, others, inputs)
    require(
        inputs.issuperset(noise.cell), f"the mean of {what} may depend on states, actions and `step` only"
    )
    _logged(
        problem,
        what,
        [*noise.cell, *(f"next.{state}" for state in noise.around)],
        [*others, *noise.around.values()],
    )
    require(noise.by is None or is_whole(problem.nodes, noise.by, whole), f"`by` of {what} must be whole")
    if noise.linear:
        require(noise.by is None, f"{what} cannot have both `by` and a linear mean")
        require(
            noise.alpha == 1 or not noise.linear.bounded, f"{what} has a `bound`, so its `alpha` must be 1"
        )
    if noise.by_episodes:
        plain = (
            problem.nodes[noise.when] == ("CONST", (), 1)
            and noise.by is None
            and not (noise.cell or noise.linear)
        )
        require(plain, f"{what} is learned by episodes, so it cannot have `when`, `by` or a mean")
