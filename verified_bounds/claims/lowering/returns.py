"""The passes that make the problem's return a discounted sum of the system's rewards."""

from fractions import Fraction

from verified_bounds.arithmetic.ops import Op
from verified_bounds.claims.lowering.draft import Draft, Translation
from verified_bounds.model.language.builders import select
from verified_bounds.model.problem import STEP

EXTREME = "#extreme so far"


def pay_reward(draft: Draft) -> None:
    problem = draft.problem
    if draft.pay is not None:
        draft.terminal = draft.copy(problem.terminal)
        draft.copy.copies[problem.reward] = draft.pay()
    draft.reward, draft.terminal = draft.copy(problem.reward), draft.copy(problem.terminal)
    if draft.earned is not None:
        draft.reward = draft.graph.add(Op.ADD, draft.reward, draft.earned)
    draft.own_reward = draft.reward


def add_final_reward(draft: Draft) -> None:
    graph, formula = draft.graph, draft.problem.final_reward
    if draft.problem.combine == "sum" and formula is not None:
        last = is_last(draft)
        draft.reward = select(
            graph, last, graph.add(Op.ADD, draft.reward, final_of(draft, formula)), draft.reward
        )


def track_extreme(draft: Draft) -> None:
    """A return that is a minimum or a maximum is carried in a state, and paid at the end."""
    problem, graph = draft.problem, draft.graph
    if problem.combine == "sum":
        return
    last, extreme = is_last(draft), Op.MIN if problem.combine == "min" else Op.MAX
    final = None if problem.final_reward is None else final_of(draft, problem.final_reward)
    now = discounted(draft, draft.reward)
    so_far = draft.next[EXTREME] = draft.at_start(now, graph.add(extreme, graph.variable(EXTREME), now))
    draft.states.append(draft.helper(EXTREME, 0, 0))
    overall = so_far if final is None else graph.add(extreme, so_far, discounted(draft, final))
    draft.reward, draft.discount = select(graph, last, overall, graph.constant(0)), Fraction(1)


def is_last(draft: Draft) -> int:
    graph = draft.graph
    out_of_time = graph.add(Op.LE, graph.constant(draft.problem.horizon - 1), draft.step)
    return select(graph, out_of_time, graph.constant(1), draft.terminal)


def final_of(draft: Draft, formula: int) -> int:
    """Read at the state reached, and discounted by the one step that leads there."""
    problem, graph = draft.problem, draft.graph
    reached = {state.name: draft.next[state.name] for state in problem.states}
    later = {STEP: graph.add(Op.ADD, draft.step, graph.constant(1))}
    copy = Translation(problem.graph, graph, draft.meanings | reached | later)
    value, draft.final_copies = copy(formula), copy.copies
    return graph.add(Op.MUL, graph.constant(problem.discount), value)


def discounted(draft: Draft, node: int) -> int:
    graph, discount = draft.graph, draft.problem.discount
    return (
        node
        if discount == 1
        else graph.add(Op.MUL, graph.add(Op.POW, graph.constant(discount), draft.step), node)
    )
