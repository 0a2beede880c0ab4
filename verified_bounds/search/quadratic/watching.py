"""Chooses the values whose ranges are worth a linear programme: the states, and what each nonlinear formula reads."""

from dataclasses import replace

from verified_bounds.arithmetic.ops import Op
from verified_bounds.model.graph import Graph
from verified_bounds.proof.objective import Objective
from verified_bounds.proof.quadratic.hints import QuadraticHints
from verified_bounds.proof.quadratic.watched import Rounds
from verified_bounds.search.quadratic.operations import first_hints
from verified_bounds.search.quadratic.plane_solver import EFFORTS
from verified_bounds.search.runs.worst_run import RunFinder
from verified_bounds.search.tubes.nonlinear import COMPARISONS, is_varying, nonlinear_nodes, safe_nodes
from verified_bounds.search.tubes.tuning import STEEPEST, Tuner

_MOST = 64
_OPAQUE = (Op.SELECT, Op.OUTPUT, Op.NETWORK, Op.ENVELOPE)


def _varying(graph: Graph, node: int) -> list[int]:
    return [operand for operand in graph[node].operands if is_varying(graph, operand)]


def _core(graph: Graph, node: int) -> int:
    """Through a function of one value, intervals carry that value's range well enough."""
    while len(varying := _varying(graph, node)) == 1 and graph[node].op not in _OPAQUE:
        node = varying[0]
    return node


def watched_rounds(objective: Objective) -> Rounds:
    """A value comes in the round after the nonlinear formulas that it reads. Empty if the dynamics are linear."""
    if objective.problem.lipschitz is not None:
        return ()
    system, names, graph = objective.system, objective.step.names, objective.system.graph
    nonlinear, safe = set(nonlinear_nodes(objective)), safe_nodes(objective)
    states = [graph.variable(state.name) for state in system.states]
    moving = {state.name for state, a, b in zip(system.states, states, system.next, strict=True) if a != b}
    values: list[tuple[int, ...]] = []
    depths = dict.fromkeys(states, 0)
    for node in graph.ancestors(system.next):
        op, operands, _ = graph[node]
        depths[node] = max((depths[operand] for operand in operands), default=0) + (node in nonlinear)
        if node in nonlinear and node in safe and op not in _OPAQUE:
            varying = _varying(graph, node)
            is_gap = op in (Op.MIN, Op.MAX, *COMPARISONS) and len(varying) == 2
            values += [tuple(varying)] * is_gap
            # An extreme's own range is the bound.
            if not is_gap or objective.problem.combine != "sum":
                values += [(_core(graph, operand),) for operand in varying]
    rounds: dict[int, list[tuple[int, ...]]] = {}
    for value in list(dict.fromkeys([*((state,) for state in states), *values] if values else []))[:_MOST]:
        if all(node in names for node in value) and any(graph.reads(node) & moving for node in value):
            rounds.setdefault(max(depths[node] for node in value), []).append(value)
    return tuple(
        tuple(tuple(names[node] for node in value) for value in rounds[depth]) for depth in sorted(rounds)
    )


def watching_hints(finder: RunFinder, order: int) -> QuadraticHints:
    """Planes choose their own slopes, so nothing is tuned."""
    slopes = tuple((name, STEEPEST) for name in Tuner(finder).comparisons)
    hints, watched = first_hints(finder.objective, order, slopes), watched_rounds(finder.objective)
    return replace(hints, monotone=True, watched=watched, window=EFFORTS[-1].depth)
