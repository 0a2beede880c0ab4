"""Enclose nodes of the graph over many boxes at once."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from verified_bounds.arithmetic.batches.blocks import STORE
from verified_bounds.arithmetic.batches.program import Program
from verified_bounds.arithmetic.batches.sweeps import REGISTER, SCALE, SQUARE
from verified_bounds.arithmetic.compiled.jit import Floats
from verified_bounds.arithmetic.doubles import doubles_around
from verified_bounds.arithmetic.functions.circular import PI_HIGH, PI_LOW
from verified_bounds.arithmetic.ops import DEFINED, NEVER_DEFINED, Op
from verified_bounds.arithmetic.rounding import INF, LARGEST, float_down, float_up
from verified_bounds.errors import InputError
from verified_bounds.model.graph import Graph

Boxes = Mapping[str, tuple[ArrayLike, ArrayLike]]
_Constant = tuple[float, float, float]  # low, high, status

_LEAVES = {
    Op.PI: (PI_LOW, PI_HIGH, DEFINED),
    Op.BOTTOM: (-INF, -LARGEST, DEFINED),
    Op.UNDEFINED: (-INF, INF, NEVER_DEFINED),
}


class Enclosures(NamedTuple):
    """Each array is [output, box]. The ends cover every point of the box where the output is defined."""

    low: Floats
    high: Floats
    undefined: NDArray[np.bool_]  # perhaps, somewhere in the box


class _Step(NamedTuple):
    node: int
    op: int
    operands: Sequence[int]
    output: int = -1  # for a STORE


class BoxEvaluator:
    """Outputs compiled once, to be enclosed over boxes many times, from any thread."""

    def __init__(self, graph: Graph, outputs: Sequence[int]) -> None:
        nodes = graph.ancestors(outputs)
        if any(graph[node].op in (Op.NETWORK, Op.ENVELOPE) for node in nodes):
            raise InputError(
                "a network or a Lipschitz bound cannot be used in this formula: write it with variables alone"
            )
        varying: set[int] = set()
        for node in nodes:
            if graph[node].op is Op.INPUT or not varying.isdisjoint(graph[node].operands):
                varying.add(node)
        needed = {operand for node in varying for operand in graph[node].operands}.union(outputs)
        self._program = _assemble(graph, sorted(varying), outputs, _fold(graph, sorted(needed - varying)))

    def __call__(self, inputs: Boxes) -> Enclosures:
        """Each end is a number, or an array with an entry for each box."""
        if missing := [name for name in self._program.inputs if name not in inputs]:
            raise InputError(f"`{missing[0]}` has no value here: use only {', '.join(inputs) or 'numbers'}")
        ends = {
            name: (doubles_around(low)[0], doubles_around(high)[1]) for name, (low, high) in inputs.items()
        }
        shapes = {end.shape for pair in ends.values() for end in pair} - {(), (1,)} or {(1,)}
        if len(shapes) > 1 or len(min(shapes)) > 1:
            raise InputError(f"the boxes' ends have shapes {sorted(shapes)}: give flat arrays of one length")
        low, high, status = self._program.run([ends[name] for name in self._program.inputs], min(shapes)[0])
        return Enclosures(low, high, status != DEFINED)


def enclose_boxes(graph: Graph, outputs: Sequence[int], inputs: Boxes) -> Enclosures:
    return BoxEvaluator(graph, outputs)(inputs)


def _fold(graph: Graph, roots: Sequence[int]) -> dict[int, _Constant]:
    """Enclose nodes that read no input."""
    known: dict[int, _Constant] = {}
    computed = []
    for node in graph.ancestors(roots):
        op, operands, payload = graph[node]
        if operands:
            computed.append(node)
        else:
            known[node] = (float_down(payload), float_up(payload), DEFINED) if op is Op.CONST else _LEAVES[op]
    if wanted := [root for root in roots if root not in known]:
        low, high, status = _assemble(graph, computed, wanted, known).run([], 1)
        known.update(zip(wanted, map(tuple, np.hstack([low, high, status])), strict=True))
    return known


def _step(graph: Graph, node: int, constants: Mapping[int, _Constant]) -> _Step:
    op, operands, _ = graph[node]
    if (op is Op.MUL and operands[0] == operands[1]) or (op is Op.POWI and graph.value(operands[1]) == 2):
        return _Step(node, SQUARE, operands[:1])
    if op is Op.MUL:
        for a, b in (operands, operands[::-1]):
            if b in constants and not constants[b][0] < 0.0 < constants[b][1]:
                return _Step(node, SCALE, (a, b))
    return _Step(node, op, operands)


def _assemble(
    graph: Graph, nodes: Sequence[int], outputs: Sequence[int], constants: Mapping[int, _Constant]
) -> Program:
    """Compute `nodes` in order. Inputs and constants are loaded for each use, to spare registers."""
    names = {node: graph[node].payload for node in nodes if graph[node].op is Op.INPUT}
    loads = {node: (Op.INPUT, row) for row, node in enumerate(names)}
    loads |= {node: (Op.CONST, row) for row, node in enumerate(constants)}
    steps = [_step(graph, node, constants) for node in nodes if node not in loads]
    steps += [_Step(node, STORE, (node,), row) for row, node in enumerate(outputs)]
    steps.sort(key=lambda step: step.node)  # each output is stored as soon as it is known
    last_use = {operand: at for at, step in enumerate(steps) for operand in step.operands}

    code: list[tuple[int, ...]] = []
    held: dict[int, int] = {}
    free: list[int] = []

    def claim(node: int) -> int:
        held[node] = free.pop() if free else len(held) * REGISTER
        return held[node]

    for at, (node, op, operands, output) in enumerate(steps):
        for operand in dict.fromkeys(operands):
            if operand in loads:
                code.append((loads[operand][0], claim(operand), loads[operand][1], 0, 0))
        sources = [held[operand] for operand in operands]
        code.append((op, output if op == STORE else claim(node), *(sources * 3)[:3]))
        free += [
            held.pop(operand) for operand in set(operands) if operand in loads or last_use[operand] == at
        ]
    return Program(
        np.array(code, np.int64).reshape(-1, 5),
        np.array(list(constants.values()), np.float64).reshape(-1, 3),
        tuple(names.values()),
        len(outputs),
        len(free),
    )
