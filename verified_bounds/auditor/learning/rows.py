"""Formulas at the rows of the log: ranges on whole arrays, and exact values for the rows that those leave in doubt."""

from dataclasses import replace
from fractions import Fraction
from functools import cached_property
from typing import Any

import numpy as np

from ..certificate.exact import ends, exact
from ..certificate.graph import below, reads
from ..certificate.log import CHUNK, Log, group_rows
from ..certificate.records import Node, Problem
from ..control import tick
from ..flows.logged import integrated
from ..numbers.functions.binary import atan2, mod, real_power
from ..numbers.functions.table import power, primitive
from ..numbers.ranges import Range, where

BINARY = {"MOD": mod, "POW": real_power, "ATAN2": atan2}


class Rows:
    """The log, with a copy of the problem's graph to which formulas can be added."""

    def __init__(self, problem: Problem, log: Log) -> None:
        self.problem = replace(problem, nodes=list(problem.nodes))
        self.log = log

    @cached_property
    def integrated(self) -> dict[str, Range]:
        return integrated(self.problem, self.log)

    def node(self, op: str, *operands: int, payload: Any = None) -> int:
        self.problem.nodes.append(Node(op, operands, payload))
        return len(self.problem.nodes) - 1

    def number(self, value: Fraction) -> int:
        return self.node("CONST", payload=value)

    def residual(self, state: str, around: int) -> int:
        return self.node("SUB", self.node("INPUT", payload=f"next.{state}"), around)

    def enclose(self, root: int) -> Range:
        """A range for each row; the whole line where the formula is not known to be defined."""
        order = below(self.problem.nodes, [root])
        found = Range(np.empty(self.log.size), np.empty(self.log.size))
        chunk = max(1, min(CHUNK, 2**23 // len(order)))
        for start in range(0, self.log.size, chunk):
            part = slice(start, start + chunk)
            value, defined = self._evaluate(order, part)
            found.low[part] = np.where(defined, value.low, -np.inf)
            found.high[part] = np.where(defined, value.high, np.inf)
        self.sharpen(root, found, np.flatnonzero(np.isinf(found.magnitude())))
        return found

    def settle(self, root: int) -> Range:
        """For a whole formula: its very value at each row where that can be known."""
        found = self.enclose(root)
        self.sharpen(root, found, np.flatnonzero(found.low < found.high))
        return found

    def sharpen(self, root: int, found: Range, rows: np.ndarray) -> None:
        """Cut the ranges of these rows by exact arithmetic, once for each different set of inputs."""
        if not len(rows):
            return
        names = reads(self.problem, root)
        if any(name.startswith("integrated.") for name in names):
            return  # a flow has no exact value
        columns = {name: self.log.columns[name] for name in names}
        identities = [column.identity()[rows] for column in columns.values()]
        first, group = group_rows(np.column_stack([np.empty((len(rows), 0), np.int64), *identities]))
        sharp = np.empty((len(first), 2))
        for i, row in enumerate(rows[first]):
            inputs = {name: column.value(row) for name, column in columns.items()}
            sharp[i] = ends(exact(self.problem, root, inputs))
        cut = found[rows].cut(Range(*sharp[group].T))
        found.low[rows], found.high[rows] = cut.low, cut.high

    def _evaluate(self, order: list[int], part: slice) -> tuple[Range, Any]:
        values: dict[int, Range] = {}
        defined: dict[int, Any] = {}
        for i in order:
            tick()
            op, operands, payload = self.problem.nodes[i]
            x = [values[operand] for operand in operands]
            if op == "INPUT" and payload.startswith("integrated."):
                y = self.integrated[payload][part]
                defined[i] = y.low <= y.high
                values[i] = where(defined[i], y, Range(0.0, 0.0))
            elif op == "INPUT":
                column = self.log.columns[payload]
                values[i], defined[i] = Range(column.low[part], column.high[part]), True
            elif not operands:
                value = exact(self.problem, i, {})
                values[i], defined[i] = Range(*np.array(ends(value))[:, None]), value is not None
            elif op == "SELECT":
                condition, a, b = (defined[operand] for operand in operands)
                surely, never = x[0].low > 0, x[0].high < 1
                values[i] = where(surely, x[1], where(never, x[2], x[1].hull(x[2])))
                defined[i] = condition & (a | never) & (b | surely)
            else:
                values[i], defined[i] = operation(op, x, self.problem.nodes[operands[-1]].payload)
                for operand in operands:
                    defined[i] = defined[i] & defined[operand]
        return values[order[-1]], defined[order[-1]]


def operation(op: str, x: list[Range], exponent: Any) -> tuple[Range, Any]:
    """The range, and where the operation is surely defined."""
    a, b = x[0], x[-1]
    match op:
        case "NEG" | "ABS":
            return -a if op == "NEG" else abs(a), True
        case "FLOOR":
            return Range(np.floor(a.low), np.floor(a.high)), True
        case "ADD" | "SUB":
            return a + b if op == "ADD" else a - b, True
        case "MUL" | "TIME":
            return a * b, True
        case "DIV":
            return a / b, abs(b).low > 0
        case "MIN" | "MAX":
            pick = np.minimum if op == "MIN" else np.maximum
            return Range(pick(a.low, b.low), pick(a.high, b.high)), True
        case "LT":
            return Range(a.high < b.low, a.low < b.high), True
        case "LE":
            return Range(a.high <= b.low, a.low <= b.high), True
        case "EQ":
            return Range((a.high <= b.low) & (b.high <= a.low), (a.low <= b.high) & (b.low <= a.high)), True
        case "SLACK":
            return a + Range(-b.magnitude(), b.magnitude()), b.low >= 0
        case "MOD" | "POW" | "ATAN2":
            a_low, a_high, b_low, b_high = np.broadcast_arrays(a.low, a.high, b.low, b.high)
            return BINARY[op](Range(a_low, a_high), Range(b_low, b_high))
    image = (power(exponent, True) if op == "POWI" else primitive(op)).image(a)
    return image.range, image.defined
