"""`[lipschitz]`: where a step can go, given the log and a constant, and whether the log allows it."""

from decimal import ROUND_FLOOR, Context

from verified_bounds.arithmetic.ops import Op
from verified_bounds.arithmetic.rounding import INF
from verified_bounds.errors import InputError
from verified_bounds.knowledge.lipschitz.actions import group_node
from verified_bounds.knowledge.lipschitz.conflicts import Conflicts
from verified_bounds.knowledge.lipschitz.samples import lipschitz_rows
from verified_bounds.model.numerals import numeral
from verified_bounds.model.problem import Problem
from verified_bounds.model.whole import whole_nodes


def lipschitz_ranges(problem: Problem) -> dict[str, tuple[int, int]]:
    """Nodes under and over each next state. They read states and actions.

    With discrete actions they hold only under the problem's policy, and read what it reads.
    """
    rows, graph = lipschitz_rows(problem), problem.graph
    inputs = [graph.variable(name) for name in rows.coordinates]
    if rows.grouped:
        actions = [problem.policy.get(name, graph.variable(name)) for name in rows.actions]
        variables = (*problem.states, *problem.parameters, *problem.disturbances)
        whole = whole_nodes(graph, {variable.name for variable in variables if variable.whole})
        inputs.append(group_node(graph, actions, rows.group_actions, whole))
    call = graph.add(Op.ENVELOPE, *inputs, payload=rows.envelope)

    def end(state: str, output: int) -> int:
        return graph.add(Op.ADD, rows.rule.around[state], graph.add(Op.OUTPUT, call, payload=output))

    return {state: (end(state, 2 * i), end(state, 2 * i + 1)) for i, state in enumerate(rows.states)}


def conflicts_of(problem: Problem) -> Conflicts:
    rows = lipschitz_rows(problem)
    if rows.conflicts is None:
        rows.conflicts = Conflicts(rows)
    return rows.conflicts


def refuse_contradictions(problem: Problem) -> None:
    """Raise if two rows provably contradict the constant and the noise. The search's work is bounded."""
    rows, conflicts = lipschitz_rows(problem), conflicts_of(problem)
    if (pair := conflicts.pair) is None:
        return
    rule, noise = rows.rule, [rows.rule.noise[state] for state in rows.states]
    constant, needed = conflicts.least_constant, f"`noise` must be at least {_shown(conflicts.least_noise)}"
    if constant < INF:
        needed = f"`transition` must be at least {_shown(constant)}, or {needed}"
    else:
        needed = f"no constant fits, as equal states and actions have different outcomes, so {needed}"
    stated = numeral(max(noise)) if len(set(noise)) == 1 else "as stated"
    raise InputError(
        f"{rows.log.where(pair.first)} and {rows.log.where(pair.second)} contradict [lipschitz] transition = "
        f"{numeral(rule.transition)} with noise {stated}: their outcomes differ by more than that "
        f"allows. For this log {needed}. These are lower limits, not values to trust. If a row is wrong, "
        "exclude it in [data]"
    )


def _shown(limit: float) -> str:
    """Rounded down, but not for the last bit's sake: a limit just under 0.3 reads 0.3."""
    return f"{float(Context(prec=6, rounding=ROUND_FLOOR).create_decimal(f'{limit:.14g}')):g}"
