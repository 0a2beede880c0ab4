"""Chooses the errors that get symbols, and the operations whose facts a quadratic proof may use."""

from verified_bounds.arithmetic.ops import Op
from verified_bounds.proof.objective import Objective
from verified_bounds.proof.partition import Partition
from verified_bounds.proof.quadratic.facts import SIZES, Operation
from verified_bounds.proof.quadratic.hints import QuadraticHints
from verified_bounds.search.tubes.nonlinear import nonlinear_nodes, safe_nodes
from verified_bounds.step.hints import Slopes

_MOST = 64


def first_hints(objective: Objective, order: int, slopes: Slopes) -> QuadraticHints:
    system, names = objective.system, objective.step.names
    nodes, safe, operations = nonlinear_nodes(objective), safe_nodes(objective), []
    # Where there are too many, the reward's come first.
    steering = set(system.graph.ancestors(system.next))
    nodes = sorted(sorted(nodes, key=steering.__contains__)[:_MOST])
    for node in nodes:
        op, operands, _ = system.graph[node]
        if op is Op.POWI and system.graph.value(operands[1]) == 2:
            op, operands = Op.MUL, (operands[0], operands[0])
        if op in SIZES and node in safe and all(operand in names for operand in operands):
            operations.append(Operation(op, tuple(names[operand] for operand in operands)))
    # What is left unnamed comes together in the next states.
    named = dict.fromkeys(names[node] for node in [*nodes, *system.next] if node in names)
    return QuadraticHints(Partition.whole(), order, tuple(named), slopes, tuple(operations))
