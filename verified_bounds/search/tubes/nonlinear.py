"""Finds the nodes at which a step's affine forms lose something."""

from verified_bounds.arithmetic.ops import Op
from verified_bounds.arithmetic.primitive import EVERYWHERE
from verified_bounds.arithmetic.registry import PRIMITIVES
from verified_bounds.model.graph import Graph
from verified_bounds.model.problem import STEP
from verified_bounds.proof.objective import Objective

COMPARISONS = (Op.LT, Op.LE)
_LINEAR = {Op.NEG, Op.ADD, Op.SUB, Op.WITHIN, Op.NETWORK, Op.ENVELOPE, Op.FLOW}


def _roots(objective: Objective) -> list[int]:
    return [*objective.system.next, objective.reward]


def is_varying(graph: Graph, node: int) -> bool:
    """What reads only the step's number is as good as a constant."""
    return bool(graph.reads(node) - {STEP})


def _is_nonlinear(graph: Graph, node: int) -> bool:
    op, operands, _ = graph[node]
    varies = [is_varying(graph, operand) for operand in operands if op not in _LINEAR]
    if op in COMPARISONS and any(graph[operand].op in COMPARISONS for operand in operands):
        return False  # it asks that comparison again
    if op in (Op.DIV, Op.SELECT):
        return varies[op is Op.DIV]
    return all(varies) if op is Op.MUL else any(varies)


def nonlinear_nodes(objective: Objective) -> list[int]:
    """Those that have a name, operands first."""
    graph, names = objective.system.graph, objective.step.names
    return [
        node for node in graph.ancestors(_roots(objective)) if node in names and _is_nonlinear(graph, node)
    ]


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
