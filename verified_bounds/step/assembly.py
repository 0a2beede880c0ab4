"""Rewrites the nodes of a graph as the instructions that a tape can hold."""

import copy
from collections.abc import Collection, Sequence
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

from verified_bounds.arithmetic.compiled.jit import Floats
from verified_bounds.arithmetic.enclose import enclose
from verified_bounds.arithmetic.ops import DEFINED, Op
from verified_bounds.arithmetic.registry import PRIMITIVES
from verified_bounds.arithmetic.rounding import INF, LARGEST, float_down, float_up
from verified_bounds.halting import checkpoint
from verified_bounds.model.evaluation.boxes import enclose_boxes
from verified_bounds.model.graph import COMPARISONS, Graph
from verified_bounds.model.whole import whole_nodes

_AS_THEY_ARE = {Op.ADD, Op.SUB, Op.MUL, Op.MIN, Op.MAX, Op.SELECT}  # the commonest
_FOLDED = PRIMITIVES.keys() - COMPARISONS  # where every operand is a constant


class Instruction(NamedTuple):
    op: Op
    operands: tuple[int, ...]
    detail: Any  # a constant's ends, then what it is: two numbers with one enclosure must stay two


class Assembler:
    """Lowers graph nodes to instructions, with `<` as the only comparison.

    `x < 4` and `x >= 4` then are one instruction, so that no branch can take both to be false.
    """

    def __init__(self, graph: Graph, inputs: Sequence[str], whole_inputs: Collection[str]) -> None:
        self.graph, self.inputs = graph, len(inputs)
        self.instructions: list[Instruction] = []
        self.sources: list[int] = []
        self.whole: set[int] = set()
        self._index: dict[Instruction, int] = {}
        self._constants: set[int] = set()
        self.lowered: dict[int, int] = {}  # by node
        # The instructions that are no node's, by ("inverse", b) and ("difference", a, b) of other instructions.
        self.derived: dict[tuple[Any, ...], int] = {}
        self._source = -1
        self._whole_inputs = set(whole_inputs)
        for name in inputs:
            self.emit(Op.INPUT, detail=name)

    def copy(self) -> "Assembler":
        twin = copy.copy(self)
        vars(twin).update({name: copy.copy(part) for name, part in vars(self).items() if name != "graph"})
        return twin

    def emit(self, op: Op, *operands: int, detail: Any = None) -> int:
        instruction = Instruction(op, operands, detail)
        if op in _FOLDED and self._constants.issuperset(operands):
            ends = np.empty(2)
            a, b = self.instructions[operands[0]].detail, self.instructions[operands[:2][-1]].detail
            if enclose(op.value, a[0], a[1], b[0], b[1], ends) == DEFINED:
                instruction = Instruction(Op.CONST, (), (*ends.tolist(), instruction))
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

    def rational(self, constant: int) -> Fraction:
        """Of an instruction that `number` gave."""
        return Fraction(*self.instructions[constant].detail[2])

    def lower(self, roots: Sequence[int]) -> list[int]:
        nodes = self.graph.ancestors(root for root in roots if root not in self.lowered)
        whole = whole_nodes(self.graph, self._whole_inputs, nodes)
        for node in [node for node in nodes if node not in self.lowered]:
            checkpoint()
            self._source = node
            op, operands, payload = self.graph[node]
            result = self.lowered[node] = self._lower(op, [self.lowered[i] for i in operands], payload)
            if node in whole:
                self.whole.add(result)
        return [self.lowered[root] for root in roots]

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
                return self._index[Instruction(op, (), payload)]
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
        inverse = self.derived["inverse", b] = self.emit(Op.POWI, b, self.number(-1))
        return self.emit(Op.DIV, a, b, inverse)

    def _not(self, condition: int) -> int:
        if (comparison := self.comparison_in(condition)) < 0:
            return -comparison
        return self.emit(Op.SUB, self.number(1), condition)

    def _less(self, a: int, b: int) -> int:
        left, right = self.instructions[a], self.instructions[b]
        # A table on a comparison, as in `[-10, 10][x > 0]`, asks that comparison again.
        if self.comparison_in(a) and right.op is Op.CONST and 0 < right.detail[0] <= right.detail[1] <= 1:
            return self._not(a)
        if self.comparison_in(b) and left.op is Op.CONST and 0 <= left.detail[0] <= left.detail[1] < 1:
            return b
        is_readout = left.op is Op.OUTPUT and self.instructions[left.operands[0]].op is not Op.FLOW
        if is_readout and right.op is Op.OUTPUT and left.operands == right.operands and a != b:
            # Two outputs of one network share most of their error, so bound their difference instead.
            i, j = left.detail[0], right.detail[0]
            difference = self.emit(Op.OUTPUT, *left.operands, detail=(min(i, j), max(i, j)))
            self.derived["difference", *((a, b) if i < j else (b, a))] = difference
            a, b = (difference, self.number(0)) if i < j else (self.number(0), difference)
        return self.emit(Op.LT, a, b)

    def comparison_in(self, i: int) -> int:
        """The LT that instruction i is, or minus the one that it negates. Otherwise 0, which is an input."""
        op, operands, _ = self.instructions[i]
        if op is Op.SUB and self.instructions[operands[1]].op is Op.LT:
            first = self.instructions[operands[0]]
            return -operands[1] if first.op is Op.CONST and first.detail[:2] == (1, 1) else 0
        return i if op is Op.LT else 0

    def needed_by(self, roots: Sequence[int]) -> set[int]:
        needed = set(roots)
        for i in reversed(range(len(self.instructions))):
            if i in needed:
                needed.update(self.instructions[i].operands)
        return needed


def enclose_constants(graph: Graph, nodes: Sequence[int]) -> Floats:
    """The ends of formulas that read no variable: one row each, unbounded where one cannot be evaluated."""
    assembler = Assembler(graph, (), ())
    folded = [assembler.instructions[i] for i in assembler.lower(nodes)]
    if any(instruction.op is not Op.CONST for instruction in folded):
        low, high, _ = enclose_boxes(graph, nodes, {})
        return np.column_stack([low, high])
    return np.array([instruction.detail[:2] for instruction in folded]).reshape(-1, 2)
