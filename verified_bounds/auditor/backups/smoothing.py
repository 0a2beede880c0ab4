"""Noises that are only added to a state, and bounds on E V(z + w) for them."""

from collections import Counter
from fractions import Fraction
from itertools import pairwise

import numpy as np
from flint import arb

from ..certificate.exact import Number, apply, ball
from ..certificate.fields import require
from ..control import tick
from ..formulas.evaluation import constant_ranges
from ..laws.named import Truncated, enclosed
from ..laws.system import Index, RandomSystem
from ..numbers.ranges import TINY, UNIT, Range
from .axes import Axis, Grid
from .functions import lowered, or_else, pad
from .outcomes import CHANCES


def added_noises(system: RandomSystem) -> dict[int, tuple[int, Number, Truncated]]:
    """For the number of each added noise, in order: its state, its factor and its law."""
    graph, states = system.graph, len(system.states)
    laws = {draw.variables[0]: draw.law for draw in system.draws if draw.variables[0] >= states}
    chances = [end for law in laws.values() if isinstance(law, Index) for end in law.lows + law.highs]
    others = set(graph.reached([system.resolve(node) for node in system.stated[:3] + chances]))
    following = [system.resolve(node) for node in system.stated[3:]]
    parts = [graph.reached([node]) for node in following]
    if system.problem.flows or any(graph.nodes[node].op == "SLACK" for node in others.union(*parts)):
        return {}  # either could answer the noise, as could a disturbance without a precise law
    added: dict[int, tuple[int, Number, Truncated]] = {}
    for i, node in list(enumerate(system.variables))[states:]:
        law, readers = laws.get(i), [state for state, part in enumerate(parts) if node in part]
        precise = (
            law.precise if isinstance(law, Truncated) else isinstance(law, Index) and law.lows == law.highs
        )
        point = system.declared[i].low == system.declared[i].high
        if (readers or node in others) and not (precise or point):
            return {}
        if isinstance(law, Truncated) and not law.whole and len(readers) == 1 and node not in others:
            factor = _factor(system, parts[readers[0]], node)
            if factor is not None and ball(factor) != 0 and all(readers[0] != x[0] for x in added.values()):
                added[i] = readers[0], factor, law
    return added


def _factor(system: RandomSystem, formula: list[int], node: int) -> Number | None:
    """Of a node in a formula, which is listed with its root last. None unless one linear path leads to it."""
    graph = system.graph
    readers = Counter(operand for part in formula for operand in graph.operands(part))
    reader = {operand: part for part in formula for operand in graph.operands(part)}
    factor: Number | None = Fraction(1)
    while node != formula[-1] and factor is not None:
        op, operands, _ = graph.nodes[reader[node]]
        if readers[node] > 1 or op not in ("NEG", "ADD", "SUB", "MUL", "DIV"):
            return None
        if op in ("MUL", "DIV"):
            other = _constant(system, operands[operands[0] == node])
            divides = op == "DIV" and operands[1] == node
            factor = None if other is None or divides else apply(op, factor, other)
        elif op != "ADD" and operands[-1] == node:
            factor = -factor
        node = reader[node]
    return factor


def _constant(system: RandomSystem, node: int) -> Number | None:
    graph = system.graph
    if (value := graph.value(node)) is not None:
        return value
    if {graph.nodes[x].op for x in graph.reached([node])} & {"VARIABLE", "STEP", "NETWORK", "CALL"}:
        return None
    found = constant_ranges(graph, [system.finish(node)])
    return arb(found.low[0]).union(arb(found.high[0]))


class Smoother:
    """For one added noise. Its inner parts are kept from the first that has a mass to the last."""

    def __init__(self, grid: Grid, axis: Axis, state: int, factor: Number, law: Truncated) -> None:
        own = grid.axes[state]
        fits = axis.sloped and own.sloped and axis.exponent == own.exponent
        require(fits, "a smoothed noise and its state need sloped axes with one exponent")
        self.grid, self.state, self.row = grid, state, 1 + grid.sloped.index(state)
        scale = ball(factor)
        order = 1 if scale > 0 else -1
        # A rational quotient may be exactly an end of the range, which one of balls would straddle.
        edges = [
            ball(Fraction(x) / factor) if isinstance(factor, Fraction) else x / scale
            for x in axis.edges.tolist()
        ]
        edges = edges[::order]
        masses, moments = (found[::order] for found in law.stretches(edges))
        middles = (axis.edges[:-1] + axis.radius).tolist()
        means = [
            (scale * m - x * p) / axis.radius for m, x, p in zip(moments, middles, masses[1:-1], strict=True)
        ]
        monotone = np.array([law.is_monotone(*pair) for pair in pairwise(edges)][::order])

        mass, self.beyond = (
            enclosed(masses[1:-1]).cut(CHANCES),
            enclosed([masses[0] + masses[-1]]).cut(CHANCES),
        )
        mean = enclosed(means).cut(Range(-mass.high, mass.high))
        # Arb leaves a speck of mass outside the range, where there is none.
        reach = enclosed([scale])[0] * law.range
        live = np.flatnonzero((mass.high > 0) & (axis.edges[1:] > reach.low) & (axis.edges[:-1] < reach.high))
        if axis.edges[0] <= reach.low and reach.high <= axis.edges[-1]:
            self.beyond = Range.of(np.zeros(1))
        kept = slice(live[0], live[-1] + 1) if len(live) else slice(0, 1)
        self.first, self.mass, self.mean = axis.first + kept.start, mass[kept], mean[kept]
        self.bend = np.where(monotone, mean.magnitude(), mass.high)[kept]

    def __call__(self, f: np.ndarray) -> np.ndarray:
        size, stride = self.grid.axes[self.state].size, self.grid.strides[self.state]
        lines = f.reshape(len(f), -1, size, stride).swapaxes(2, 3).reshape(len(f), -1, size)
        found = self._smoothed(lines)
        return found.reshape(len(f), -1, stride, size).swapaxes(2, 3).reshape(f.shape)

    def _smoothed(self, lines: np.ndarray) -> np.ndarray:
        """Of rows × lines × cells."""
        row, size, parts = self.row, lines.shape[2], len(self.bend)
        least = np.fmax(lowered(lines[0], lines[1:], Range(-1.0, 1.0)), -np.inf).min(axis=1)[:, None]
        # From edge j, part p falls on place j + p of these.
        met = lines[:, :, np.clip(np.arange(size - 2 + parts) + self.first + 1, 0, size - 1)]
        g, others = met[row], [i for i in range(1, len(lines)) if i != row]

        # The masses' low ends are used, and their widths are paid for with the rounding.
        rounding, sizes = pad(parts + len(lines)), np.abs(met).sum(axis=0)
        doubt = (
            (self.mass.high - self.mass.low) + (self.mean.high - self.mean.low) + rounding * self.mass.high
        )
        edges = np.zeros((len(lines), len(least), size - 1))
        for i in 0, *others:
            edges[i] = _sums(met[i], self.mass.low)
        edges[0] += _sums(g, self.mean.low) - _sums(sizes, doubt * (1 + rounding))
        beyond = (Range(least, np.inf) * self.beyond).low
        edges[0] += beyond - pad(0) * np.abs(beyond)

        left, right = edges[:, :, :-1], edges[:, :, 1:]
        inner = (left + right) / 2
        inner[row] = (right[0] - left[0]) / 2
        step, change = np.diff(met[0]) - (g[:, 1:] + g[:, :-1]), np.diff(met[others])
        jump, kink = np.abs(step) + np.abs(change).sum(axis=0), np.maximum(np.diff(g), 0.0) / 2
        jump += 4 * UNIT * (sizes[:, 1:] + sizes[:, :-1])
        loss = np.abs(right[others] - left[others]).sum(axis=0) / 2
        loss += _sums(kink, self.mass.high) + _sums(jump, self.bend)
        inner[0] -= loss * (1 + rounding) + pad(0) * (np.abs(left) + np.abs(right)).sum(axis=0) + TINY
        return or_else(np.pad(inner, ((0, 0), (0, 0), (1, 1)), constant_values=-np.inf), least)


def _sums(lines: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Σₚ weights[p]·line[j + p] for each j at which all are in the line."""
    tick()
    padded = np.append(lines, np.zeros(len(weights) - 1))
    return np.correlate(padded, weights).reshape(lines.shape)[:, : lines.shape[1] - len(weights) + 1]
