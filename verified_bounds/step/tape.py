"""Compiles one step of a graph to the flat tape that `branches.take_step` interprets."""

import functools
import itertools
from collections import Counter
from collections.abc import Collection, Sequence
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

from verified_bounds.arithmetic.compiled.jit import Floats, Ints, address_of
from verified_bounds.arithmetic.functions.enclose import enclose
from verified_bounds.arithmetic.lipschitz.envelope import bound_envelope, empty_envelope_arrays
from verified_bounds.arithmetic.networks.packing import pack_networks
from verified_bounds.arithmetic.networks.readouts import bound_network
from verified_bounds.arithmetic.ops import DEFINED, Op
from verified_bounds.arithmetic.rounding import INF, LARGEST, float_down, float_up
from verified_bounds.halting import checkpoint
from verified_bounds.model.evaluation.boxes import enclose_boxes
from verified_bounds.model.graph import Graph
from verified_bounds.model.whole import whole_nodes

MOST_NAMED_ERRORS = 24

# Columns of `Tape.code`.
OP = 0
OPERANDS = 1  # where its operands start in `Tape.operands`
ARITY = 2
DETAIL = 3  # a call's number, or which of its results an OUTPUT reads
ROWS = 4  # how many rows it writes
WHOLE = 5
NAMED = 6  # the number of the symbol that takes over its error, or −1
STEERS = 7  # whether the course of the run depends on it, and not only the reward
SOURCE = 8  # the graph's node, for messages

# Instructions with their constant built in: constant + DETAIL·a, and constant·a. Most of a typical step.
SHIFT = 64
SCALE = 65
_FUSED = {Op.ADD: SHIFT, Op.SUB: SHIFT, Op.MUL: SCALE, Op.POWI: Op.POWI}

_LINEAR = {Op.CONST, Op.INPUT, Op.NEG, Op.ADD, Op.SUB, Op.SELECT, Op.WITHIN, Op.LT, Op.UNDEFINED}
_AS_THEY_ARE = {Op.ADD, Op.SUB, Op.MUL, Op.MIN, Op.MAX, Op.SELECT}  # the commonest
_FOLDED = {op for op in Op if Op.NEG <= op <= Op.MAX}  # where every operand is a constant


class Tape(NamedTuple):
    """The first instructions are the inputs. The outputs are: allowed, terminal, the next states, the rest."""

    code: Ints
    operands: Ints
    constants: Floats
    outputs: Ints
    inputs: int
    states: int
    named: int
    networks: Any
    envelope: Any
    enclose_at: int
    network_at: int
    envelope_at: int


class _Instruction(NamedTuple):
    op: Op
    operands: tuple[int, ...]
    detail: Any  # a constant's ends, then what it is: two numbers with one enclosure must stay two


class _Assembler:
    """Lowers graph nodes to instructions, with `<` as the only comparison.

    `x < 4` and `x >= 4` then are one instruction, so that no branch can take both to be false.
    """

    def __init__(self, graph: Graph, inputs: Sequence[str], whole_inputs: Collection[str]) -> None:
        self.graph = graph
        self.instructions: list[_Instruction] = []
        self.sources: list[int] = []
        self.whole: set[int] = set()
        self._index: dict[_Instruction, int] = {}
        self._constants: set[int] = set()
        self._lowered: dict[int, int] = {}
        self._source = -1
        self._whole_inputs = set(whole_inputs)
        for name in inputs:
            self.emit(Op.INPUT, detail=name)

    def emit(self, op: Op, *operands: int, detail: Any = None) -> int:
        instruction = _Instruction(op, operands, detail)
        if op in _FOLDED and self._constants.issuperset(operands):
            ends = np.empty(2)
            a, b = self.instructions[operands[0]].detail, self.instructions[operands[:2][-1]].detail
            if enclose(op.value, a[0], a[1], b[0], b[1], ends) == DEFINED:
                instruction = _Instruction(Op.CONST, (), (*ends.tolist(), instruction))
        index = self._index.setdefault(instruction, len(self.instructions))
        if index == len(self.instructions):
            self.instructions.append(instruction)
            self.sources.append(self._source)
            if instruction.op is Op.CONST:
                self._constants.add(index)
        return index

    def number(self, value: Fraction | int) -> int:
        # Whole numbers are hashed much sooner than fractions.
        return self.emit(Op.CONST, detail=(float_down(value), float_up(value), value.as_integer_ratio()))

    def lower(self, roots: Sequence[int]) -> list[int]:
        nodes = self.graph.ancestors(roots)
        whole = whole_nodes(self.graph, self._whole_inputs, nodes)
        for node in nodes:
            checkpoint()
            self._source = node
            op, operands, payload = self.graph[node]
            result = self._lowered[node] = self._lower(op, [self._lowered[i] for i in operands], payload)
            if node in whole:
                self.whole.add(result)
        return [self._lowered[root] for root in roots]

    def _lower(self, op: Op, operands: list[int], payload: Any) -> int:
        if op in _AS_THEY_ARE:
            return self.emit(op, *operands)
        match op, operands:
            case Op.CONST, _:
                return self.number(payload)
            case Op.PI, _:
                return self.emit(Op.ACOS, self.number(-1))
            case Op.BOTTOM, _:
                return self.emit(Op.CONST, detail=(-INF, -LARGEST))
            case Op.INPUT, _:
                return self._index[_Instruction(op, (), payload)]
            case Op.OUTPUT, [call]:
                return self.emit(op, call, detail=(payload, -1))
            case Op.FLOOR, [a] if a in self.whole:
                return a
            case Op.DIV, [a, b]:
                return self._divide(a, b)
            case Op.MOD, [a, b]:
                turns = self.emit(Op.FLOOR, self._divide(a, b))
                counted = {a, b} <= self.whole and self._is_positive_constant(b)  # as in `table[hour % 24]`
                furthest = self.emit(Op.SUB, b, self.number(1)) if counted else b
                ends = (self.emit(end, self.number(0), furthest) for end in (Op.MIN, Op.MAX))
                return self.emit(Op.WITHIN, self.emit(Op.SUB, a, self.emit(Op.MUL, b, turns)), *ends)
            case Op.POW, [a, b] if self._is_positive_constant(a) and self.instructions[b].op is not Op.CONST:
                power = self.emit(Op.POW, a, b)
                return self.emit(
                    Op.WITHIN, self.emit(Op.EXP, self.emit(Op.MUL, b, self.emit(Op.LOG, a))), power, power
                )
            case Op.LT, [a, b]:
                return self._less(a, b)
            case Op.LE, [a, b]:
                return self._not(self._less(b, a))
            case Op.EQ, [a, b]:
                return self.emit(Op.SELECT, self._less(a, b), self.number(0), self._not(self._less(b, a)))
        return self.emit(op, *operands, detail=payload)

    def _is_positive_constant(self, a: int) -> bool:
        return self.instructions[a].op is Op.CONST and self.instructions[a].detail[0] > 0

    def _divide(self, a: int, b: int) -> int:
        return self.emit(Op.DIV, a, b, self.emit(Op.POWI, b, self.number(-1)))

    def _not(self, condition: int) -> int:
        return self.emit(Op.SUB, self.number(1), condition)

    def _less(self, a: int, b: int) -> int:
        left, right = self.instructions[a], self.instructions[b]
        if left.op is right.op is Op.OUTPUT and left.operands == right.operands and a != b:
            # Two outputs of one network share most of their error, so bound their difference instead.
            i, j = left.detail[0], right.detail[0]
            difference = self.emit(Op.OUTPUT, *left.operands, detail=(min(i, j), max(i, j)))
            a, b = (difference, self.number(0)) if i < j else (self.number(0), difference)
        return self.emit(Op.LT, a, b)

    def needed_by(self, roots: Sequence[int]) -> set[int]:
        needed = set(roots)
        for i in reversed(range(len(self.instructions))):
            if i in needed:
                needed.update(self.instructions[i].operands)
        return needed


def _errors_to_name(
    instructions: Sequence[_Instruction], live: Sequence[int], outputs: Sequence[int]
) -> list[int]:
    """The instructions that carry an error of linearisation and are used more than once."""
    uses = Counter(itertools.chain(outputs, *(instructions[i].operands for i in live)))
    inexact: set[int] = set()
    named: list[int] = []
    for i in live:
        checkpoint()
        op, operands, _ = instructions[i]
        if op in (Op.NETWORK, Op.ENVELOPE, Op.LT):
            continue
        constant = [instructions[operand].op is Op.CONST for operand in operands]
        linear = op in _LINEAR or (op is Op.MUL and any(constant)) or (op is Op.DIV and constant[1])
        if not linear or inexact.intersection(operands[:1] if op is Op.WITHIN else operands):
            if uses[i] > 1 and len(named) < MOST_NAMED_ERRORS:
                named.append(i)
            else:
                inexact.add(i)
    return named


def _fused(
    instructions: Sequence[_Instruction], i: int
) -> tuple[int, tuple[int, ...], int, tuple[float, float]]:
    """An instruction's op, operands, sign and constant, with a constant operand built in where it can be."""
    checkpoint()
    op, operands, detail = instructions[i]
    if op is Op.CONST:
        return op, (), 0, detail[:2]
    if op is Op.NEG:
        return SHIFT, operands, -1, (0.0, 0.0)
    if op in _FUSED:
        for side in (1,) if op is Op.POWI else (0, 1):
            if instructions[operands[side]].op is Op.CONST:
                low, high = instructions[operands[side]].detail[:2]
                fused = _FUSED[op]
                sign = -1 if op is Op.SUB and side == 0 else 1
                return (
                    fused,
                    (operands[1 - side],),
                    sign,
                    (-high, -low) if op is Op.SUB and side == 1 else (low, high),
                )
    return op, operands, 0, (0.0, 0.0)


def compile_step(
    graph: Graph, inputs: Sequence[str], whole_inputs: Collection[str], outputs: Sequence[int], states: int
) -> Tape:
    """`outputs` are the nodes for: allowed, terminal, each of the `states` next states, and anything else."""
    assembler = _Assembler(graph, inputs, whole_inputs)
    roots = assembler.lower(outputs)
    instructions = assembler.instructions
    live = sorted(assembler.needed_by(roots))
    steering = assembler.needed_by(roots[: 2 + states])

    code = np.zeros((len(instructions), SOURCE + 1), np.int64)
    ops, operand_lists, signs, constants = zip(
        *(_fused(instructions, i) for i in range(len(code))), strict=True
    )
    code[:, OP], code[:, DETAIL], code[:, ARITY] = ops, signs, list(map(len, operand_lists))
    code[:, OPERANDS] = np.cumsum(code[:, ARITY]) - code[:, ARITY]
    code[:, ROWS] = 1
    code[list(assembler.whole), WHOLE] = 1
    code[list(steering), STEERS] = 1
    code[:, SOURCE] = assembler.sources
    code[:, NAMED] = -1
    named = _errors_to_name(instructions, live, roots)
    code[named, NAMED] = range(len(named))

    readouts: dict[int, list[tuple[int, int]]] = {i: [] for i in live if instructions[i].op is Op.NETWORK}
    envelope = None
    for i in live:
        op, operands, detail = instructions[i]
        if op is Op.ENVELOPE:
            envelope, code[i, ROWS] = detail.arrays, 0
        elif op is Op.OUTPUT:
            (call,) = operands
            if call in readouts:
                readouts[call].append(detail)
            code[i, DETAIL] = len(readouts[call]) - 1 if call in readouts else detail[0]
            code[call, ROWS] = max(code[call, ROWS], code[i, DETAIL] + 1)
    code[list(readouts), DETAIL] = range(len(readouts))
    networks = pack_networks([(instructions[call].detail, wanted) for call, wanted in readouts.items()])

    return Tape(
        code=code,
        operands=np.array([operand for listed in operand_lists for operand in listed], np.int64),
        constants=np.array(constants),
        outputs=np.array(roots, np.int64),
        inputs=len(inputs),
        states=states,
        named=len(named),
        networks=networks,
        envelope=empty_envelope_arrays() if envelope is None else envelope,
        enclose_at=_enclose_address(),
        network_at=_network_address() if readouts else 0,
        envelope_at=0 if envelope is None else _envelope_address(),
    )


@functools.cache
def _enclose_address() -> int:
    return address_of(enclose, 0, 0.0, 0.0, 0.0, 0.0, np.empty(2))


@functools.cache
def _network_address() -> int:
    return address_of(
        bound_network, pack_networks([]), 0, np.empty((1, 1)), np.empty(1, np.int64), 0, 0, 0, np.empty(1)
    )


@functools.cache
def _envelope_address() -> int:
    return address_of(bound_envelope, empty_envelope_arrays(), np.empty(1), np.empty(1), np.empty(1))


def enclose_constants(graph: Graph, nodes: Sequence[int]) -> Floats:
    """The ends of formulas that read no variable: one row each, unbounded where one cannot be evaluated."""
    assembler = _Assembler(graph, (), ())
    folded = [assembler.instructions[i] for i in assembler.lower(nodes)]
    if any(instruction.op is not Op.CONST for instruction in folded):
        low, high, _ = enclose_boxes(graph, nodes, {})
        return np.column_stack([low, high])
    return np.array([instruction.detail[:2] for instruction in folded]).reshape(-1, 2)
