"""Rewrites a step as instructions, with `<` as the only comparison, and chooses which errors get a symbol."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from fractions import Fraction
from typing import Any

from .forms import Form, flat
from .graph import BINARY, UNARY, Graph, Node, ancestors
from .ranges import INF, LARGEST, Range, Undefined, around, enclose

_MOST_NAMED = 24
_LINEAR = ("CONST", "INPUT", "NEG", "ADD", "SUB", "SELECT", "WITHIN", "LT", "UNDEFINED")


class Tape:
    """The first instructions are the inputs. The outputs are: allowed, terminal, the next states, the rest."""

    def __init__(
        self, graph: Graph, inputs: Sequence[str], whole: Iterable[str], outputs: Sequence[int], states: int
    ) -> None:
        self.code: list[Node] = []
        self.constants: dict[int, Form] = {}
        self._index: dict[Node, int] = {}
        for name in inputs:
            self._emit("INPUT", payload=name)
        lowered: dict[int, int] = {}
        self.whole: set[int] = set()
        wholes = graph.wholes(whole)
        for node in ancestors(graph.nodes, outputs):
            op, operands, payload = graph.nodes[node]
            lowered[node] = self._lower(op, [lowered[operand] for operand in operands], payload)
            if node in wholes:
                self.whole.add(lowered[node])
        self.states, self.outputs = states, [lowered[root] for root in outputs]
        self.steering = set(
            ancestors(self.code, self.outputs[: 2 + states])
        )  # more than the reward depends on these
        live = ancestors(self.code, self.outputs)
        self.named = {at: number for number, at in enumerate(self._errors_to_name(live))}
        self.readouts: dict[int, list[Any]] = defaultdict(list)  # by call
        for op, operands, payload in map(self.code.__getitem__, live):
            if op == "OUTPUT":
                self.readouts[operands[0]].append(payload)

    def _emit(self, op: str, *operands: int, payload: Any = None, extent: Range | None = None) -> int:
        node = Node(op, operands, payload)
        if node not in self._index:
            if op in (*UNARY, *BINARY) and self.constants.keys() >= set(operands):
                with suppress(Undefined):
                    extent = enclose(op, *(self.constants[operand].range for operand in operands[:2]))
            if extent is not None:
                self.constants[len(self.code)] = flat(extent)
            self._index[node] = len(self.code)
            self.code.append(node if extent is None else Node("CONST", ()))
        return self._index[node]

    def _number(self, value: Fraction | int) -> int:
        return self._emit("CONST", payload=value, extent=around(Fraction(value)))

    def _lower(self, op: str, operands: list[int], payload: Any) -> int:
        emit = self._emit
        match op, operands:
            case "CONST", _:
                return self._number(payload)
            case "PI", _:
                return emit("ACOS", self._number(-1))
            case "BOTTOM", _:
                return emit(op, extent=(-INF, -LARGEST))
            case "OUTPUT", [call]:
                return emit(op, call, payload=(payload, None))
            case "FLOOR", [a] if a in self.whole:
                return a
            case "DIV", [a, b]:
                return self._divide(a, b)
            case "MOD", [a, b]:
                rest = emit("SUB", a, emit("MUL", b, emit("FLOOR", self._divide(a, b))))
                if {a, b} <= self.whole and b in self.constants and self.constants[b].range[0] > 0:
                    b = emit("SUB", b, self._number(1))
                return emit("WITHIN", rest, emit("MIN", self._number(0), b), emit("MAX", self._number(0), b))
            case "POW", [a, b] if (
                a in self.constants and self.constants[a].range[0] > 0 and b not in self.constants
            ):
                power = emit(op, a, b)
                return emit("WITHIN", emit("EXP", emit("MUL", b, emit("LOG", a))), power, power)
            case "LT", [a, b]:
                return self._less(a, b)
            case "LE", [a, b]:
                return self._not(self._less(b, a))
            case "EQ", [a, b]:
                return emit("SELECT", self._less(a, b), self._number(0), self._not(self._less(b, a)))
        return emit(op, *operands, payload=payload)

    def _divide(self, a: int, b: int) -> int:
        return self._emit("DIV", a, b, self._emit("POWI", b, self._number(-1)))

    def _not(self, condition: int) -> int:
        return self._emit("SUB", self._number(1), condition)

    def _less(self, a: int, b: int) -> int:
        left, right = self.code[a], self.code[b]
        if left.op == right.op == "OUTPUT" and left.operands == right.operands and a != b:
            # Two outputs of one network share most of their error, so bound their difference instead.
            i, j = left.payload[0], right.payload[0]
            difference = self._emit("OUTPUT", *left.operands, payload=(min(i, j), max(i, j)))
            a, b = (difference, self._number(0)) if i < j else (self._number(0), difference)
        return self._emit("LT", a, b)

    def _errors_to_name(self, live: Sequence[int]) -> list[int]:
        """The instructions that carry an error of linearisation and are used more than once."""
        uses = Counter([*self.outputs, *(operand for at in live for operand in self.code[at].operands)])
        inexact, named = set[int](), list[int]()
        for at in live:
            op, operands, _ = self.code[at]
            constant = [operand in self.constants for operand in operands]
            linear = op in _LINEAR or (op == "MUL" and any(constant)) or (op == "DIV" and constant[1])
            if op in ("NETWORK", "ENVELOPE", "LT"):
                continue
            if not linear or inexact.intersection(operands[:1] if op == "WITHIN" else operands):
                if uses[at] > 1 and len(named) < _MOST_NAMED:
                    named.append(at)
                else:
                    inexact.add(at)
        return named
