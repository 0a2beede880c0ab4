"""From a problem's rates to a field, and the operands of its FLOW."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, NamedTuple

from verified_bounds.arithmetic.ops import Op
from verified_bounds.model.graph import Graph
from verified_bounds.model.problem import Problem

if TYPE_CHECKING:
    from verified_bounds.step.flows.field import Field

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


class Outside(NamedTuple):
    """The graph that the operands are in, and how a formula of the problem gets there."""

    graph: Graph
    copy: Callable[[int], int]


def field_of(problem: Problem, watched: Sequence[int], outside: Outside) -> tuple["Field", list[int]]:
    """The operands lack those of the watched formulas. The integral of `reward_rate` follows the states."""
    from verified_bounds.step.flows.field import Field  # its kernels take a while to import

    (graph, copy), stated = outside, problem.graph
    earned = {} if problem.reward_rate is None else {_EARNED: (problem.reward_rate, problem.reward_rate)}
    ends = {**problem.rates, **earned}
    inside = _Inside(problem, [end for pair in ends.values() for end in pair], watched, outside)
    inner, period = inside.graph, inside.graph.constant(problem.period or 1)
    rates = {name: inner.add(Op.MUL, period, inside.rate(name, *pair)) for name, pair in ends.items()}
    formulas = tuple(map(inside, watched))
    read = inner.reads(*rates.values(), *formulas)
    rates |= {_ELAPSED: inner.constant(1)} if _ELAPSED in read else {}
    varying = {v.name: (copy(v.low), copy(v.high)) for v in problem.disturbances if v.name in read}
    varying |= {
        name: (graph.constant(0), graph.constant(1)) for name in map(position_in_rate, ends) if name in read
    }
    operands = [copy(stated.variable(name)) if name in problem.rates else graph.constant(0) for name in rates]
    operands += [
        *inside.held,
        *(node for name, pair in varying.items() for node in (graph.variable(name), *pair)),
    ]
    held = tuple(inside.held.values())
    return Field(inner, tuple(rates), held, tuple(varying), tuple(rates.values()), formulas), operands


class _Inside:
    """Copies formulas into the field's graph. What is held is worked out before the flow, where it may fork."""

    def __init__(
        self, problem: Problem, rates: Sequence[int], watched: Sequence[int], outside: Outside
    ) -> None:
        self._outside, self._stated, self.graph = outside, problem.graph, Graph()
        self._moving = moving_nodes(problem, [*rates, *watched])
        self.held: dict[int, str] = {}  # by node outside
        self._copies: dict[int, int] = {}
        ends = self.graph.constant(0), self.graph.constant(1)
        self._elapsed = self.graph.add(Op.WITHIN, self.graph.variable(_ELAPSED), *ends)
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
            value = self._outside.copy(node)
            if (number := self._outside.graph.value(value)) is not None:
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
                op, copied = Op.MUL, [graph.add(Op.ADD, copied[0], self._elapsed), copied[1]]
            self._copies[node] = graph.add(op, *copied, payload=payload)
        return self._copy_of(root)

    def rate(self, state: str, low: int, high: int) -> int:
        graph, low, high = self.graph, self(low), self(high)
        if low == high:
            return low
        offset = graph.add(Op.MUL, graph.variable(position_in_rate(state)), graph.add(Op.SUB, high, low))
        return graph.add(Op.ADD, low, offset)
