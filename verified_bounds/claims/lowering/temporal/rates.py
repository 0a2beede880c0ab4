"""The pass that turns the rates, and the formulas that are watched between steps, into one FLOW."""

from collections.abc import Sequence

from verified_bounds.arithmetic.ops import Op
from verified_bounds.claims.lowering.draft import Draft
from verified_bounds.model.graph import Graph
from verified_bounds.model.problem import Problem, integrated

_ELAPSED, _EARNED = "#elapsed", "#earned"


def position_in_rate(state: str) -> str:
    """The helper that picks a rate from its range, at every instant."""
    return f"#position of the rate of {state}"


def moving_nodes(problem: Problem, roots: Sequence[int]) -> set[int]:
    """Those of their ancestors that change within a step."""
    graph, names, moving = problem.graph, {*problem.rates, *problem.varying}, set[int]()
    for node in graph.ancestors(roots):
        op, operands, payload = graph[node]
        if op is Op.TIME or (op is Op.INPUT and payload in names) or not moving.isdisjoint(operands):
            moving.add(node)
    return moving


def integrate_rates(draft: Draft) -> None:
    """Once the actions are settled. A second call does nothing."""
    problem, graph = draft.problem, draft.graph
    if not problem.flows or draft.field is not None:
        return
    from verified_bounds.step.flows.field import Field

    earned = [] if problem.reward_rate is None else [problem.reward_rate]
    inside = _Inside(draft, [*(end for ends in problem.rates.values() for end in ends), *earned])
    inner, period = inside.graph, inside.graph.constant(problem.period or 1)
    starts = {name: draft.meanings[name] for name in problem.rates}
    rates = {
        name: inner.add(Op.MUL, period, inside.rate(name, *ends)) for name, ends in problem.rates.items()
    }
    rates |= {_EARNED: inner.add(Op.MUL, period, inside(*earned))} if earned else {}
    watched = [inside(watch.formula) for watch in draft.watches]
    read = inner.reads(*rates.values(), *watched)
    rates |= {_ELAPSED: inner.constant(1)} if _ELAPSED in read else {}
    varying = [v for v in draft.disturbances if v.name in read]
    operands = [*(starts.get(name, graph.constant(0)) for name in rates), *inside.held]
    operands += [node for v in varying for node in (graph.variable(v.name), v.low, v.high)]
    operands += [node for watch in draft.watches for node in (watch.start, watch.end, watch.bar)]
    draft.field = Field(
        inner, tuple(rates), tuple(inside.held.values()), tuple(v.name for v in varying), tuple(rates.values()),
        tuple(watched),
    )  # fmt: skip
    call = graph.add(Op.FLOW, *operands, payload=draft.field)
    results = [graph.add(Op.OUTPUT, call, payload=i) for i in range(draft.field.results)]
    draft.meanings |= {integrated(name): results[i] for i, name in enumerate(problem.rates)}
    draft.earned = results[len(problem.rates)] if earned else None
    draft.least = dict(zip(draft.watches, results[len(rates) :], strict=True))


class _Inside:
    """Copies formulas into the field's graph. What is held is worked out before the flow, where it may fork."""

    def __init__(self, draft: Draft, rates: Sequence[int]) -> None:
        self._draft, self._stated, self.graph = draft, draft.problem.graph, Graph()
        self._moving = moving_nodes(draft.problem, [*rates, *(watch.formula for watch in draft.watches)])
        self.held: dict[int, str] = {}  # by node of the system
        self._copies: dict[int, int] = {}
        # Under an `if`, or outside its window, a formula need not be defined.
        self._unguarded = set(rates)
        for node in reversed(self._stated.ancestors(rates)):
            op, operands, _ = self._stated[node]
            if node in self._unguarded:
                self._unguarded.update(operands[:1] if op is Op.SELECT else operands)

    def __contains__(self, node: object) -> bool:
        return node in self._copies or (isinstance(node, int) and self._is_held(node))

    def _is_held(self, node: int) -> bool:
        op = self._stated[node].op
        is_outside = op is Op.INPUT or (
            node in self._unguarded and op is not Op.NETWORK and self._stated.reads(node)
        )
        return bool(is_outside) and node not in self._moving

    def _copy_of(self, node: int) -> int:
        if node not in self._copies:
            value = self._draft.copy(node)
            if (number := self._draft.graph.value(value)) is not None:
                self._copies[node] = self.graph.constant(number)
            else:
                self._copies[node] = self.graph.variable(
                    self.held.setdefault(value, f"#held {len(self.held)}")
                )
        return self._copies[node]

    def __call__(self, root: int) -> int:
        graph = self.graph
        for node in self._stated.depth_first(root, self):
            op, operands, payload = self._stated[node]
            copied = [self._copy_of(operand) for operand in operands]
            if op is Op.TIME:
                op, copied = Op.MUL, [graph.add(Op.ADD, copied[0], graph.variable(_ELAPSED)), copied[1]]
            self._copies[node] = graph.add(op, *copied, payload=payload)
        return self._copy_of(root)

    def rate(self, state: str, low: int, high: int) -> int:
        graph, low, high = self.graph, self(low), self(high)
        if low == high:
            return low
        offset = graph.add(Op.MUL, graph.variable(position_in_rate(state)), graph.add(Op.SUB, high, low))
        return graph.add(Op.ADD, low, offset)
