"""The passes that give the problem's variables, actions and start their place in the system."""

from dataclasses import replace

from verified_bounds.claims.lowering.draft import Draft
from verified_bounds.model.language.builders import all_of, piecewise
from verified_bounds.model.problem import Variable, next_of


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


def apply_policy(draft: Draft) -> None:
    for action, formula in draft.problem.policy.items():
        draft.meanings[action] = draft.copy(formula)


def restrict_starts(draft: Draft) -> None:
    one = draft.graph.constant(1)
    draft.allowed = draft.at_start(all_of(draft.graph, [one, *map(draft.copy, draft.problem.assume)]), one)


def _carrier(draft: Draft, variable: Variable) -> tuple[Variable, int]:
    """The system's variable for one of the user's, and the user's value. A finite set gets an index."""
    graph = draft.graph
    if not variable.values:
        held = replace(variable, low=draft.copy(variable.low), high=draft.copy(variable.high))
        return held, graph.variable(variable.name)
    index = draft.helper(index_of(variable.name), 0, len(variable.values) - 1, whole=True)
    values = [draft.copy(value) for value in variable.values]
    edges = [graph.constant(edge) for edge in range(1, len(values))]
    return index, piecewise(graph, graph.variable(index.name), edges, values)


def _declare_state(draft: Draft, state: Variable) -> None:
    held, value = _carrier(draft, state)
    if state.values:
        # The index stands in at the first step, and then collapses to a point.
        placeholder = draft.copy(state.values[0])
        draft.states.append(Variable(state.name, placeholder, placeholder, state.whole))
        draft.next[held.name] = draft.graph.constant(0)
    draft.states.append(held)
    draft.meanings[state.name] = draft.at_start(value, draft.graph.variable(state.name))
