"""The pass that turns the rates, and the formulas that are watched between steps, into one FLOW."""

from verified_bounds.arithmetic.ops import Op
from verified_bounds.claims.lowering.draft import Draft
from verified_bounds.model.problem import integrated
from verified_bounds.step.flows.rates import Outside, field_of


def integrate_rates(draft: Draft) -> None:
    """Once the actions are settled. A second call does nothing."""
    problem, graph = draft.problem, draft.graph
    if not problem.flows or draft.field is not None:
        return
    draft.field, operands = field_of(
        problem, [watch.formula for watch in draft.watches], Outside(graph, draft.copy)
    )
    operands += [node for watch in draft.watches for node in (watch.start, watch.end, watch.bar)]
    call = graph.add(Op.FLOW, *operands, payload=draft.field)
    results = [graph.add(Op.OUTPUT, call, payload=i) for i in range(draft.field.results)]
    draft.meanings |= {integrated(name): results[i] for i, name in enumerate(problem.rates)}
    draft.earned = None if problem.reward_rate is None else results[len(problem.rates)]
    draft.least = dict(zip(draft.watches, results[len(draft.field.moving) :], strict=True))
