"""What must hold of every problem, whether it came from a file, a certificate or Python."""

import math
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from fractions import Fraction

from verified_bounds.arithmetic.ops import Op
from verified_bounds.errors import InputError
from verified_bounds.model import limits
from verified_bounds.model.exact import NoValue, compare, enclose
from verified_bounds.model.graph import Graph
from verified_bounds.model.names import check_names, dependency_order
from verified_bounds.model.problem import STEP, Lipschitz, Noise, Problem, Variable, next_of
from verified_bounds.model.spelling import quoted, suggestion
from verified_bounds.model.whole import WholeNodes

RETURNS = ("sum", "min", "max")
NORMS = ("l1", "l2", "linf")


def validate(problem: Problem) -> None:
    """Raises `InputError`, naming the key, for the first thing that is wrong."""
    check_horizon(problem.horizon)
    check_count(len(problem.variables) + len(problem.actions))
    _require(problem.states, "[start] is missing or empty; give every state variable a value or [low, high]")
    names = {section: [variable.name for variable in group] for section, group in _groups(problem).items()}
    check_names(names | {"[policy]": list(problem.actions)})
    _require(0 < problem.discount <= 1, "discount: must be above 0 and at most 1")
    _require(0 < problem.confidence < 1, "confidence: must be above 0 and below 1, as in 0.99")
    _require(problem.combine in RETURNS, f"return: {suggestion('', RETURNS)}")
    for section, group in _groups(problem).items():
        for variable in group:
            _check_variable(problem.graph, variable, f"{section} {variable.name}")
    _check_actions(problem)
    _check_sources(problem)
    _check_reads(problem)
    _check_wholeness(problem)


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


def order_of(graph: Graph, where: str, left: int, right: int) -> int:
    """The sign of left − right, which must be constants."""
    for node in (left, right):
        _constant(graph, node, where)
    try:
        return compare(graph, left, right)
    except NoValue as error:
        raise InputError(f"{where}: {error}; write equal values the same way") from None


def _require(holds: object, message: str) -> None:
    if not holds:
        raise InputError(message)


def _groups(problem: Problem) -> dict[str, tuple[Variable, ...]]:
    return {
        "[start]": problem.states,
        "[parameter]": problem.parameters,
        "[disturbance]": problem.disturbances,
    }


def _constant(graph: Graph, node: int, where: str) -> tuple[Fraction, Fraction]:
    if read := graph.reads(node):
        raise InputError(
            f"{where}: must be constant, but reads `{min(read)}`; relate start values with `assume`, "
            "and scale a disturbance in the formula that uses it"
        )
    try:
        low, high = enclose(graph, node)
    except NoValue as error:
        raise InputError(f"{where}: the formula has no value ({error}); correct it") from None
    _require(max(-low, high) <= sys.float_info.max, f"{where}: past the limit of 1.8e308; use other units")
    return low, high


def _check_variable(graph: Graph, variable: Variable, where: str) -> None:
    _require(
        order_of(graph, where, variable.low, variable.high) <= 0,
        f"{where}: the ends are reversed; write [low, high]",
    )
    for value in variable.values:
        inside = (
            order_of(graph, where, variable.low, value) <= 0 <= order_of(graph, where, variable.high, value)
        )
        _require(inside, f"{where}: a value lies outside the range; widen the range")
        low, high = enclose(graph, value)
        _require(
            not variable.whole or (low == high and low.denominator == 1),
            f"{where}: a value is not whole; correct it, or remove the name from `integer`",
        )
    _require(
        not variable.whole or math.ceil(enclose(graph, variable.low)[1]) <= enclose(graph, variable.high)[0],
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
        for value in values:
            _constant(problem.graph, value, f"[choices] {action}")


def _stated_ranges(problem: Problem) -> Iterator[tuple[str, str, int | None, tuple[int, int]]]:
    """For each range of a next state: its key, the state, the condition if any, and its ends."""
    for state, ends in problem.equations.items():
        yield f"[next] {state}", state, None, ends
    for expert in problem.experts:
        for state, ends in expert.ranges.items():
            yield f'[[expert]] "{expert.name}" next.{state}', state, expert.when, ends


def _check_sources(problem: Problem) -> None:
    graph, states = problem.graph, [state.name for state in problem.states]
    for where, state, _, (low, high) in _stated_ranges(problem):
        _require(state in states, f"{where}: not a state; declare it in [start]")
        if low != high and graph.value(low) is not None and graph.value(high) is not None:
            _require(compare(graph, low, high) <= 0, f"{where}: the ends are reversed; write [low, high]")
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
        _check_noise(problem, noise, states)
    if problem.log is not None:
        for name in (*states, *map(next_of, states), *problem.actions):
            _require(name in problem.log.values, f"[data] columns: `{name}` has no column; add it")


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


def _check_noise(problem: Problem, noise: Noise, states: Sequence[str]) -> None:
    where = f'[[noise]] "{noise.name}"'
    _require(problem.log is not None, f"{where} needs a log; add [data]")
    _require(0 < noise.alpha < 1, f"{where} alpha: must be above 0 and below 1, as in 0.99")
    _require(noise.around and set(noise.around) <= set(states), f"{where} around: must name states")
    _require(noise.independent in ("steps", "episodes"), f'{where} independent: write "steps" or "episodes"')
    _require(
        noise.independent == "steps" or problem.graph.value(noise.when) == 1,
        f'{where}: `when` cannot go with independent = "episodes"; remove one',
    )


class _Reads:
    """The inputs that each node reads, found in one pass as a mask of bits."""

    def __init__(self, graph: Graph) -> None:
        self._bits: dict[str, int] = {}
        self._masks: list[int] = []
        for op, operands, payload in graph.nodes:
            mask = self._bits.setdefault(payload, 1 << len(self._bits)) if op is Op.INPUT else 0
            for operand in operands:
                mask |= self._masks[operand]
            self._masks.append(mask)

    def __call__(self, *nodes: int | None) -> list[str]:
        mask = 0
        for node in nodes:
            mask |= 0 if node is None else self._masks[node]
        return [name for name, bit in self._bits.items() if mask & bit]


def _check_reads(problem: Problem) -> None:
    reads = _Reads(problem.graph)
    states = {state.name for state in problem.states}
    fixed = states | {parameter.name for parameter in problem.parameters}
    logged = states | {STEP, *problem.actions}
    before = logged | {variable.name for variable in problem.variables}
    everything = before | set(map(next_of, states))

    def check(where: str, nodes: Iterable[int | None], allowed: set[str], rule: str) -> None:
        for name in reads(*nodes):
            _require(name in everything, f"{where}: unknown name `{name}`; declare it")
            _require(
                name in allowed, f"{where}: reads `{name}`, but may read only {rule}; rewrite it without"
            )

    check("reward", [problem.reward], everything, "")
    check("terminal", [problem.terminal], everything, "")
    check("final_reward", [problem.final_reward], fixed | {STEP}, "the last state, parameters and `step`")
    check("assume", problem.assume, fixed, "states and parameters")
    needs: dict[str, list[str]] = {}
    for action, formula in problem.policy.items():
        check(f"[policy] {action}", [formula], before, "what is known before the step")
        needs[action] = reads(formula)
    for where, state, when, ends in _stated_ranges(problem):
        check(where, [when, *ends], everything, "")
        needs.setdefault(next_of(state), []).extend(reads(when, *ends))
    dependency_order(needs)
    for where, formulas in _read_at_rows(problem).items():
        check(where, formulas, logged, "what a logged row has before its outcome")
    for where, condition in _conditions(problem):
        _require(problem.graph.is_condition(condition), f"{where}: must be a condition, true or false")
    for condition in problem.assume:
        _require(problem.graph.value(condition) != 0, "assume: is never true, so no run is left; correct it")


def _read_at_rows(problem: Problem) -> Mapping[str, Iterable[int | None]]:
    formulas: dict[str, Iterable[int | None]] = {}
    if problem.lipschitz is not None:
        formulas["[lipschitz] around"] = problem.lipschitz.around.values()
    for noise in problem.noises:
        where = f'[[noise]] "{noise.name}"'
        formulas |= {f"{where} when": [noise.when], f"{where} by": [noise.by]}
        formulas[f"{where} around"] = noise.around.values()
    return formulas


def _conditions(problem: Problem) -> Iterator[tuple[str, int]]:
    yield "terminal", problem.terminal
    yield from (("assume", condition) for condition in problem.assume)
    yield from ((f'[[expert]] "{expert.name}" when', expert.when) for expert in problem.experts)
    yield from ((f'[[noise]] "{noise.name}" when', noise.when) for noise in problem.noises)


def whole_in(problem: Problem) -> set[int]:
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
    keyed = [noise for noise in problem.noises if noise.by is not None]
    whole = whole_in(problem) if integers or keyed else set()
    for state, (low, high) in problem.equations.items():
        _require(
            state not in integers or low != high or low in whole,
            f"[next] {state}: `{state}` is in `integer`, but this formula is not provably whole; "
            "list what it reads in `integer`, or use floor(…) or round(…)",
        )
    for noise in keyed:
        _require(
            noise.by in whole,
            f'[[noise]] "{noise.name}" by: not provably whole; use floor(…), or list its inputs in `integer`',
        )
