"""The conditions that `assume` joins with `and`, and how much of a box of starts each allows."""

import itertools
import math
from dataclasses import replace
from functools import cached_property, reduce

import numpy as np

from verified_bounds.arithmetic.compiled.jit import Floats
from verified_bounds.arithmetic.interval_array import Interval
from verified_bounds.arithmetic.ops import Op
from verified_bounds.model.problem import STEP, Variable
from verified_bounds.proof.objective import Objective
from verified_bounds.proof.start_bounds import is_point
from verified_bounds.proof.tubes.propagation import plain_tube

MOST_SLOPES = 10
_LEAST_SLOPE = 2.0**-8  # relative to the steepest: flatter ones would drown the volume's formula in rounding


def conditions_of(objective: Objective) -> list["Condition"]:
    graph = objective.system.graph
    zero, found = graph.constant(0), dict[int, Condition]()
    pending = graph.substitute([objective.system.allowed], {graph.variable(STEP): zero})
    seen = {graph.constant(1)}
    while pending:
        if (node := pending.pop()) not in seen:
            seen.add(node)
            if graph[node].op is Op.SELECT and graph[node].operands[2] == zero:
                pending += graph[node].operands[:2]
            else:
                found[node] = Condition(objective, node)
    return list(found.values())


class Condition:
    """Boxes are [box, end, side], and fractions of them [box, end]."""

    def __init__(self, objective: Objective, node: int) -> None:
        self._objective, graph, start = objective, objective.system.graph, objective.start
        reads = graph.reads(node)
        self.reads = np.array([state.name in reads for state in objective.system.states])
        self._sloped = np.flatnonzero(self.reads & ~is_point(start) & (start.whole == 0))
        self._value, opposite = self._paying(node), graph.negated(node)
        op, operands, _ = graph[node if opposite is None else opposite]
        # Positive where the condition holds, and negative where it fails.
        self._margin: int | None = None
        if op in (Op.LT, Op.LE) and len(self._sloped):
            self._margin = graph.add(Op.SUB, *(operands[::-1] if opposite is None else operands))

    def _paying(self, node: int, more: tuple[Variable, ...] = ()) -> Objective:
        """One step that only pays the node's value."""
        objective, system, graph = self._objective, self._objective.system, self._objective.system.graph
        states, one = system.states + more, graph.constant(1)
        stay = tuple(graph.variable(state.name) for state in states)
        paying = replace(system, horizon=1, states=states, next=stay, reward=node, terminal=one, allowed=one)
        return Objective(objective.problem, paying, 1, objective.watch)

    def decide(self, boxes: Floats) -> Floats:
        """Both ends are 1 if it surely holds, and 0 if it surely fails."""
        low, high = _enclosed(self._value, boxes[:, 0], boxes[:, 1])
        return np.column_stack([low > 0, high >= 1]).astype(np.float64)

    @cached_property
    def _residual(self) -> Objective:
        """The margin less a plane, whose slopes are further states."""
        assert self._margin is not None
        system, node = self._objective.system, self._margin
        graph, zero = system.graph, system.graph.constant(0)
        slopes = tuple(Variable(f"#slope {i}", zero, zero) for i in self._sloped)
        for slope, i in zip(slopes, self._sloped, strict=True):
            rise = graph.add(Op.MUL, graph.variable(slope.name), graph.variable(system.states[i].name))
            node = graph.add(Op.SUB, node, rise)
        return self._paying(node, slopes)

    def measure(self, boxes: Floats) -> Floats:
        """Ends on the fraction of each box where it holds, from two parallel planes that have its edge between them."""
        fractions = np.tile([0.0, 1.0], (len(boxes), 1))
        if self._margin is None or not len(boxes):
            return fractions
        slopes, (low, high) = self._slopes(boxes), boxes[:, :, self._sloped].swapaxes(0, 1)
        residuals = _enclosed(self._residual, *(np.hstack([boxes[:, end], slopes]) for end in (0, 1)))
        counts = np.where(np.isfinite(residuals).all(axis=0), (slopes != 0).sum(axis=1), 0)
        for count in np.unique(counts[counts > 0]):
            rows = np.flatnonzero(counts == count)
            g, a, b = (part[rows][slopes[rows] != 0].reshape(-1, count).T for part in (slopes, low, high))
            top = reduce(
                Interval.__add__, [_point(g[i]) * np.where(g[i] > 0, b[i], a[i]) for i in range(count)]
            )
            spans = [(_point(b[i]) - a[i]) * np.abs(g[i]) for i in range(count)]
            least, most = (_part_below(top + residual[rows], spans) for residual in residuals)
            fractions[rows] = np.column_stack([np.fmax(least.low, 0.0), np.fmin(most.high, 1.0)])
        return fractions

    def _slopes(self, boxes: Floats) -> Floats:
        """Any finite ones are sound."""
        middle, flat = boxes[:, 0] / 2 + boxes[:, 1] / 2, np.zeros((len(boxes), len(self._sloped)))
        rises = flat.copy()
        for (column, side), end in itertools.product(enumerate(self._sloped), (0, 1)):
            face = np.hstack([middle, flat])
            face[:, side] = boxes[:, end, side]
            rises[:, column] += (2 * end - 1) * np.mean(_enclosed(self._residual, face, face), axis=0)
        sizes = np.abs(np.nan_to_num(rises, posinf=0.0, neginf=0.0))
        ranks = np.argsort(np.argsort(-sizes, axis=1, kind="stable"), axis=1)
        kept = (sizes > _LEAST_SLOPE * sizes.max(axis=1, keepdims=True)) & (ranks < MOST_SLOPES)
        slopes = rises / (boxes[:, 1] - boxes[:, 0])[:, self._sloped]
        return np.where(kept & np.isfinite(slopes), slopes, 0.0)


def _enclosed(objective: Objective, low: Floats, high: Floats) -> tuple[Floats, Floats]:
    found = plain_tube(1, 1).follow_here(objective, np.ascontiguousarray(low), np.ascontiguousarray(high))
    return found.lowest, found.highest


def _point(values: Floats) -> Interval:
    return Interval(values, values)


def _part_below(level: Interval, spans: list[Interval]) -> Interval:
    """The part of the unit cube where Σ spanᵢ·uᵢ ≤ level, by inclusion and exclusion of its corners."""
    scale = reduce(Interval.__add__, spans).high + 1e-300
    heights = (level / scale)[np.newaxis]
    divisor = _point(np.full(len(scale), float(math.factorial(len(spans)))))
    for span in spans:
        part = span / scale
        beyond = heights - part
        heights = Interval(np.vstack([heights.low, beyond.low]), np.vstack([heights.high, beyond.high]))
        divisor = divisor * part
    terms = Interval(np.maximum(heights.low, 0.0), np.maximum(heights.high, 0.0)) ** len(spans)
    for i in reversed(range(len(spans))):
        terms = terms[: 2**i] - terms[2**i :]
    usable = divisor.low > 0
    part = terms[0] / Interval(np.where(usable, divisor.low, 1.0), np.where(usable, divisor.high, 1.0))
    return Interval(np.where(usable, part.low, 0.0), np.where(usable, part.high, 1.0))
