"""One step from boxes of states, under each piece of the disturbances."""

from collections.abc import Mapping, Sequence
from fractions import Fraction
from functools import cached_property
from typing import NamedTuple

import numpy as np

from verified_bounds.arithmetic.compiled.jit import Floats, Ints
from verified_bounds.arithmetic.ops import Op
from verified_bounds.arithmetic.rounding import float_down, float_up
from verified_bounds.claims.lowering.returns import EXTREME
from verified_bounds.model.evaluation.boxes import Enclosures, enclose_boxes
from verified_bounds.model.graph import Graph
from verified_bounds.model.problem import STEP
from verified_bounds.proof.objective import Box, Objective
from verified_bounds.proof.states.multiples import denominators, numerator, without_ties
from verified_bounds.proof.states.splitting import MOST_TRANSITIONS, Ranges, SplittingEvaluator, Uncountable

ALLOWED, ENDS, REWARD, NEXT = range(4)  # the rows of a step's results
SUM, LEAST, GREATEST = range(3)  # how a reward and the value after it combine
_MOST_CLOCK_VALUES = 2**22


class Pieces(NamedTuple):
    """[disturbance, combination]. The last disturbance changes slowest."""

    low: Floats
    high: Floats


class Formulas(NamedTuple):
    """A system's step, in a graph of its own. The rewards of `roots` are signed, and combine by `combine`."""

    graph: Graph
    roots: list[int]
    combine: int
    discount: Fraction


def formulas_of(objective: Objective) -> Formulas:
    system, problem = objective.system, objective.problem
    graph, origins = system.graph.copy(), system.origins
    is_late = graph.add(Op.LE, graph.constant(system.horizon - 1), graph.variable(STEP))
    ends = graph.add(Op.SELECT, is_late, graph.constant(1), system.terminal)
    if problem.combine == "sum" or system.chance is not None or origins is None:
        return Formulas(graph, [system.allowed, ends, objective.reward, *system.next], SUM, system.discount)
    # Carrying the extreme so far would multiply the states by the number of rewards.
    reward = origins.copies[problem.reward]
    if problem.final_reward is not None:
        final = graph.add(
            Op.MUL, graph.constant(problem.discount), origins.final_copies[problem.final_reward]
        )
        both = graph.add(Op.MIN if problem.combine == "min" else Op.MAX, reward, final)
        reward = graph.add(Op.SELECT, ends, both, reward)
    reward = reward if objective.sign > 0 else graph.add(Op.NEG, reward)
    moves = zip(system.states, system.next, strict=True)
    after = [graph.constant(0) if state.name == EXTREME else node for state, node in moves]
    combine = LEAST if (problem.combine == "min") == (objective.sign > 0) else GREATEST
    return Formulas(graph, [system.allowed, ends, reward, *after], combine, problem.discount)


def variable_denominators(objective: Objective, of_states: Sequence[int]) -> dict[str, int]:
    system = objective.system
    given = {state.name: int(entry) for state, entry in zip(system.states, of_states, strict=True)}
    return given | {v.name: 1 for v in system.states + system.disturbances if v.whole} | {STEP: 1}


def pieces_of(noise: Box, sides: Ints, edges: Floats) -> Pieces:
    """Every value of each whole disturbance, with every piece of each other one."""
    low, high = np.empty((2, 0, 1))
    for side, (least, most) in enumerate(zip(noise.low, noise.high, strict=True)):
        if noise.whole[side]:
            lows = highs = least + np.arange(whole_count(least, most, MOST_TRANSITIONS))
        else:
            cuts = np.unique(edges[(sides == side) & (least < edges) & (edges < most)])
            lows, highs = np.append(least, cuts), np.append(cuts, most)
        if not 0 < (count := low.shape[1]) * len(lows) <= MOST_TRANSITIONS:
            raise Uncountable
        low = np.vstack([np.tile(low, len(lows)), lows.repeat(count)])
        high = np.vstack([np.tile(high, len(lows)), highs.repeat(count)])
    return Pieces(low, high)


def whole_count(low: float, high: float, most: int) -> int:
    """The number of values between whole ends, if doubles hold each."""
    if not (-(2**52) < low <= high < 2**52 and high - low < most):
        raise Uncountable
    return int(high - low) + 1


class Transitions:
    def __init__(self, objective: Objective, of_states: Sequence[int]) -> None:
        """`of_states` are the denominators that are claimed for the states."""
        self.objective, system = objective, objective.system
        graph, roots, self.combine, discount = formulas_of(objective)
        self.discount = np.array([float_down(discount), float_up(discount)])
        variables = self._variables = variable_denominators(objective, of_states)
        found = denominators(graph, roots + [state.low for state in system.states], variables)
        self._graph, self._roots = graph, without_ties(graph, roots, found)
        for row, state in enumerate(system.states, NEXT):
            if (given := variables[state.name]) and not state.whole:
                shown = found[state.low], found[roots[row]]
                if state.low != state.high or not all(own and given % own == 0 for own in shown):
                    raise Uncountable
                whole = numerator(graph, self._roots[row], given)
                self._roots[row] = graph.add(Op.DIV, whole, graph.constant(given))
        self._evaluator = SplittingEvaluator(graph, self._roots, variables)
        self.operations = self._evaluator.operations

    def __call__(self, boxes: Floats, pieces: Pieces, step: int, most: int) -> tuple[Ints, Enclosures]:
        """From boxes[box, end, state]. Each result comes with box · pieces + piece; there are at most `most`."""
        system, count = self.objective.system, pieces.low.shape[1]
        inputs: Ranges = {STEP: (np.full(1, float(step)),) * 2}
        for i, state in enumerate(system.states):
            low = boxes[:, 0, i].repeat(count)
            inputs[state.name] = (
                low,
                low if (boxes[:, 0, i] == boxes[:, 1, i]).all() else boxes[:, 1, i].repeat(count),
            )
        for variable, least, greatest in zip(system.disturbances, *pieces, strict=True):
            low = np.tile(least, len(boxes))
            inputs[variable.name] = low, low if (least == greatest).all() else np.tile(greatest, len(boxes))
        return self._evaluator(inputs, len(boxes) * count, most, self.objective.watch)

    @cached_property
    def phases(self) -> Ints:
        """For each step, the first one that surely has the same transitions."""
        steps, clock = np.arange(self.objective.horizon), _clock(self._graph, self._roots, self._variables)
        if len(clock) * len(steps) > _MOST_CLOCK_VALUES:
            return steps
        low, high, undefined = enclose_boxes(self._graph, clock, {STEP: (steps, steps)})
        unsure = np.where((undefined | (low != high)).any(axis=0), steps, -1)
        readings = np.column_stack([low.T + 0.0, unsure])
        rows = np.ascontiguousarray(readings).view(f"V{8 * readings.shape[1]}").ravel()
        _, firsts, which = np.unique(rows, return_index=True, return_inverse=True)
        return firsts[which]


def _clock(graph: Graph, roots: Sequence[int], variables: Mapping[str, int]) -> list[int]:
    """Whole formulas of `step` alone, such that the roots read it through nothing else."""
    found, alone = denominators(graph, roots, variables), set[int]()
    for node in found:
        op, operands, payload = graph[node]
        if op is not Op.NETWORK and (op is not Op.INPUT or payload == STEP) and alone.issuperset(operands):
            alone.add(node)
    clock, pending, seen = [], list(roots), set[int]()
    while pending:
        if (node := pending.pop()) not in seen and STEP in graph.reads(node):
            seen.add(node)
            if node in alone and found[node] == 1:
                clock.append(node)
            else:
                pending += graph[node].operands
    return clock
