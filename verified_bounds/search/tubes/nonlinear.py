"""Finds the nodes at which a step's affine forms lose something."""

from verified_bounds.arithmetic.ops import Op
from verified_bounds.arithmetic.primitive import EVERYWHERE
from verified_bounds.arithmetic.registry import PRIMITIVES
from verified_bounds.model.problem import STEP
from verified_bounds.proof.objective import Objective

STEEP = 1e300
_LINEAR = {Op.INPUT, Op.NEG, Op.ADD, Op.SUB, Op.WITHIN, Op.NETWORK, Op.ENVELOPE}


def _roots(objective: Objective) -> list[int]:
    return [*objective.system.next, objective.reward]


def nonlinear_nodes(objective: Objective) -> list[int]:
    """Operands first. What reads only the step's number is as good as a constant."""
    graph, found = objective.system.graph, []
    for node in graph.ancestors(_roots(objective)):
        op, operands, _ = graph[node]
        asks_again = op in (Op.LT, Op.LE) and any(graph[operand].op in (Op.LT, Op.LE) for operand in operands)
        if op not in _LINEAR and operands and not asks_again:
            varies = [bool(graph.reads(operand) - {STEP}) for operand in operands]
            if (
                all(varies)
                if op is Op.MUL
                else varies[1]
                if op is Op.DIV
                else varies[0]
                if op is Op.SELECT
                else any(varies)
            ):
                found.append(node)
    return found


def comparisons(objective: Objective) -> list[int]:
    graph = objective.system.graph
    return [node for node in nonlinear_nodes(objective) if graph[node].op in (Op.LT, Op.LE)]


def safe_nodes(objective: Objective) -> set[int]:
    """Those that can be evaluated at every step, even where an `if` would pass them over."""
    graph, always = objective.system.graph, set(_roots(objective))
    nodes = graph.ancestors(always)
    for node in reversed(nodes):
        if node in always:
            op, operands, _ = graph[node]
            always.update(operands[:1] if op is Op.SELECT else operands)
    for node in nodes:
        op, operands, _ = graph[node]
        is_total = op is not Op.UNDEFINED and (op not in PRIMITIVES or PRIMITIVES[op].domain is EVERYWHERE)
        if op in (Op.DIV, Op.POWI) and (value := graph.value(operands[1])):
            is_total = op is Op.DIV or value > 0
        if is_total and always.issuperset(operands):
            always.add(node)
    return always
