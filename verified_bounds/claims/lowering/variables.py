"""The passes that give the problem's variables, actions and start their place in the system."""

from collections.abc import Callable
from dataclasses import replace

from verified_bounds.arithmetic.ops import Op
from verified_bounds.claims.lowering.draft import Draft
from verified_bounds.claims.lowering.finite_laws import picked, possible_values
from verified_bounds.model.language.builders import all_of
from verified_bounds.model.laws import ENDLESS, Finite
from verified_bounds.model.problem import Variable, next_of
from verified_bounds.model.rules.dependencies import varying_formulas
from verified_bounds.step.flows.rates import position_in_rate


def index_of(name: str) -> str:
    """The helper that picks a value from a finite set."""
    return f"#index of {name}"


def position_of(state: str) -> str:
    """The helper that picks a next state from its range."""
    return f"#position of {next_of(state)}"


def declare_variables(draft: Draft) -> None:
    problem = draft.problem
    for state in problem.states:
        _declare_state(draft, state)
    for parameter in problem.parameters:
        held, draft.meanings[parameter.name] = _carrier(draft, parameter)
        draft.states.append(held)
        draft.next[held.name] = draft.graph.variable(held.name)
    for disturbance in problem.disturbances:
        held, draft.meanings[disturbance.name] = _carrier(draft, disturbance)
        draft.disturbances.append(held)
    exact = {name for name, (low, high) in problem.equations.items() if low == high}
    draft.disturbances += [
        draft.helper(position_of(s.name), 0, 1) for s in problem.states if s.name not in exact
    ]
    draft.disturbances += [
        draft.helper(position_in_rate(state), 0, 1)
        for state, (low, high) in problem.rates.items()
        if low != high
    ]


def settle_step(draft: Draft, draw: Callable[[Variable], int | None] = lambda _: None) -> None:
    """The actions, and the disturbances whose laws may read them. `draw` may give another index or value."""
    problem = draft.problem
    disturbances = {variable.name: variable for variable in problem.disturbances}
    waiting = {name: varying_formulas(problem, name) for name in disturbances if name in problem.laws}
    waiting |= {action: [formula] for action, formula in problem.policy.items()}

    def settle(name: str) -> None:
        for earlier in sorted(problem.graph.reads(*waiting.pop(name))):
            if earlier in waiting:
                settle(earlier)
        if name in problem.policy:
            draft.meanings[name] = draft.copy(problem.policy[name])
        elif disturbances[name].values:
            draft.meanings[name] = _value_at(draft, disturbances[name], draw(disturbances[name]))
        elif (value := draw(disturbances[name])) is not None:
            draft.meanings[name] = value

    while waiting:
        settle(next(iter(waiting)))


def restrict_starts(draft: Draft) -> None:
    one = draft.graph.constant(1)
    draft.allowed = draft.at_start(all_of(draft.graph, [one, *map(draft.copy, draft.problem.assume)]), one)


def _carrier(draft: Draft, variable: Variable) -> tuple[Variable, int]:
    """The system's variable for one of the user's, and the user's value. A finite set gets an index."""
    graph = draft.graph
    if not variable.values:
        low, high = (_end(draft, variable, end) for end in (variable.low, variable.high))
        return replace(variable, low=low, high=high), graph.variable(variable.name)
    index = draft.helper(index_of(variable.name), 0, len(variable.values) - 1, whole=True)
    is_settled_later = variable.name in draft.problem.laws and variable in draft.problem.disturbances
    return index, graph.add(Op.BOTTOM) if is_settled_later else _value_at(draft, variable, None)


def _end(draft: Draft, variable: Variable, end: int) -> int:
    value = draft.problem.graph.value(end)
    if variable.name not in draft.problem.laws or value is None or abs(value) != ENDLESS:
        return draft.copy(end)
    bottom = draft.graph.add(Op.BOTTOM)
    return bottom if value < 0 else draft.graph.add(Op.NEG, bottom)


def _value_at(draft: Draft, variable: Variable, index: int | None) -> int:
    graph, values = draft.graph, [draft.copy(value) for value in variable.values]
    if isinstance(law := draft.problem.laws.get(variable.name), Finite):
        values = possible_values(
            graph, values, [(draft.copy(a), draft.copy(b)) for a, b in law.probabilities]
        )
    return picked(graph, graph.variable(index_of(variable.name)) if index is None else index, values)


def _declare_state(draft: Draft, state: Variable) -> None:
    held, value = _carrier(draft, state)
    if state.values:
        # The index stands in at the first step, and then collapses to a point.
        placeholder = draft.copy(state.values[0])
        draft.states.append(Variable(state.name, placeholder, placeholder, state.whole))
        draft.next[held.name] = draft.graph.constant(0)
    draft.states.append(held)
    draft.meanings[state.name] = draft.at_start(value, draft.graph.variable(state.name))
