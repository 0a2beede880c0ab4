"""The expression graph: hash-consed primitives, each after its operands."""

from collections.abc import Container, Hashable, Iterable, Iterator, Mapping
from fractions import Fraction
from typing import Any, NamedTuple

from verified_bounds.arithmetic.environment import require_safe_arithmetic
from verified_bounds.arithmetic.ops import Op
from verified_bounds.arithmetic.registry import PRIMITIVES
from verified_bounds.errors import InputError
from verified_bounds.halting import checkpoint
from verified_bounds.model import limits

COMPARISONS = (Op.LT, Op.LE, Op.EQ)
TEMPORAL = (Op.ALWAYS, Op.EVENTUALLY, Op.UNTIL)
_NEUTRAL = {Op.ADD: 0, Op.SUB: 0, Op.MUL: 1, Op.DIV: 1, Op.POWI: 1}
_MOST_INPUTS = 8 * limits.VARIABLES  # with their next values and helpers


class Node(NamedTuple):
    op: Op
    operands: tuple[int, ...]
    payload: Any


class Graph:
    """Nodes are named by their index. The graph only grows, so an index never changes its meaning."""

    def __init__(self) -> None:
        require_safe_arithmetic()  # every reader starts here, before it rounds a number
        self.nodes: list[Node] = []
        self._index: dict[Node, int] = {}
        self._conditions: set[int] = set()
        self._temporal: set[int] = set()
        self._inputs: list[str] = []
        self._reads: list[int] = []  # for each node, a bit for each of `_inputs` that it reads

    def __getitem__(self, node: int) -> Node:
        return self.nodes[node]

    def copy(self) -> "Graph":
        twin = Graph()
        twin.nodes, twin._index, twin._conditions = self.nodes[:], dict(self._index), set(self._conditions)
        twin._inputs, twin._reads, twin._temporal = self._inputs[:], self._reads[:], set(self._temporal)
        return twin

    def add(self, op: Op, *operands: int, payload: Hashable = None) -> int:
        """A node with this meaning: perhaps a simpler one, but always defined in exactly the same places."""
        checkpoint()
        node = Node(op, operands, payload)
        if (known := self._index.get(node)) is not None:
            return known
        if operands and (simpler := self._simplified(op, operands)) is not None:
            return simpler
        if len(self.nodes) >= limits.NODES:
            raise InputError(f"the formulas are past the limit of {limits.NODES:,} operations; shorten them")
        if op is Op.INPUT and len(self._inputs) >= _MOST_INPUTS:
            raise InputError(f"the variables are past the limit of {limits.VARIABLES:,}; use a smaller model")
        index = self._index[node] = len(self.nodes)
        self.nodes.append(node)
        self._reads.append(self._bits_read(operands))
        if op is Op.INPUT:
            self._reads[index] = 1 << len(self._inputs)
            self._inputs.append(str(payload))
        if self._gives_condition(node):
            self._conditions.add(index)
        if op in TEMPORAL or (self._temporal and not self._temporal.isdisjoint(operands)):
            self._temporal.add(index)
        return index

    def constant(self, value: Fraction | int | float) -> int:
        return self.add(Op.CONST, payload=Fraction(value))

    def variable(self, name: str) -> int:
        return self.add(Op.INPUT, payload=name)

    def value(self, node: int) -> Fraction | None:
        """The node's value if it is a rational constant."""
        op, _, payload = self.nodes[node]
        return payload if op is Op.CONST else None

    def is_condition(self, node: int) -> bool:
        """Whether the node is 0 or 1 wherever it is defined, by its form."""
        return node in self._conditions

    def is_temporal(self, node: int) -> bool:
        """Whether the node holds an operator of a requirement, and so has no value at any one instant."""
        return node in self._temporal

    def negated(self, node: int) -> int | None:
        """`c`, if the node is `not c`."""
        op, operands, _ = self[node]
        if op is Op.SELECT and (self.value(operands[1]), self.value(operands[2])) == (0, 1):
            return operands[0]
        return None

    def ancestors(self, roots: Iterable[int]) -> list[int]:
        """The roots and all that they read, operands first."""
        checkpoint()
        seen = set(roots)
        pending = list(seen)
        while pending:
            for operand in self.nodes[pending.pop()].operands:
                if operand not in seen:
                    seen.add(operand)
                    pending.append(operand)
        return sorted(seen)

    def depth_first(self, root: int, known: Container[int]) -> Iterator[int]:
        """The root's ancestors, operands first, in an order that does not depend on their numbers.

        Nodes in `known` are passed over, and the caller must put each node there as it gets it.
        """
        pending = [root]
        while pending:
            if pending[-1] in known:
                pending.pop()
            elif missing := [operand for operand in self[pending[-1]].operands if operand not in known]:
                pending += reversed(missing)
            else:
                yield pending.pop()

    def reads(self, *roots: int) -> set[str]:
        names, bits = set(), self._bits_read(roots)
        while bits:
            place = bits.bit_length() - 1
            names.add(self._inputs[place])
            bits ^= 1 << place
        return names

    def _bits_read(self, nodes: Iterable[int]) -> int:
        bits = 0
        for node in nodes:
            bits |= self._reads[node]
        return bits

    def substitute(self, roots: Iterable[int], replacements: Mapping[int, int]) -> list[int]:
        roots = list(roots)
        renamed = dict(replacements)
        for node in self.ancestors(roots):
            if node not in renamed:
                op, operands, payload = self[node]
                renamed[node] = self.add(op, *(renamed[operand] for operand in operands), payload=payload)
        return [renamed[root] for root in roots]

    def _gives_condition(self, node: Node) -> bool:
        if node.op is Op.SELECT:
            return self._conditions.issuperset(node.operands[1:])
        if node.op is Op.CONST:
            return node.payload in (0, 1)
        return node.op in COMPARISONS or node.op in TEMPORAL or node.op is Op.UNDEFINED

    def _simplified(self, op: Op, operands: tuple[int, ...]) -> int | None:
        if op is Op.SELECT:
            return self._simplified_choice(*operands)
        values = [value for operand in operands if (value := self.value(operand)) is not None]
        if len(values) == len(operands) and op in PRIMITIVES:
            folded = PRIMITIVES[op].fold(*values)
            if folded is not None:
                return self.constant(folded)
        return self._simplified_pair(op, *operands) if len(operands) == 2 else None

    def _simplified_choice(self, condition: int, then: int, otherwise: int) -> int | None:
        if (decided := self.value(condition)) is not None:
            return then if decided else otherwise
        if (opposite := self.negated(condition)) is not None:
            return self.add(Op.SELECT, opposite, otherwise, then)
        return condition if (self.value(then), self.value(otherwise)) == (1, 0) else None

    def _simplified_pair(self, op: Op, left: int, right: int) -> int | None:
        if op is Op.MUL and left == right:
            return self.add(Op.POWI, left, self.constant(2))
        if op in _NEUTRAL and self.value(right) == _NEUTRAL[op]:
            return left
        if op in (Op.ADD, Op.MUL) and self.value(left) == _NEUTRAL[op]:
            return right
        # An action that is a comparison, once substituted into `a if action else b`.
        if op is Op.EQ and self.value(right) == 0 and self.is_condition(left):
            return self.add(Op.SELECT, left, right, self.constant(1))
        return None
