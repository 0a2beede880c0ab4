"""Formulas of the flow's own graph, evaluated by the rules of one step."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from ..formulas.branches import TooMany
from ..formulas.evaluation import Evaluation, Program
from ..formulas.graph import Graph
from ..numbers.forms import ENDS, HEAD
from ..numbers.ranges import Range
from . import blocks

MOST_NAMED = 32


def _shared(program: Program, roots: Sequence[int]) -> list[int]:
    """Values whose errors may cancel: they are used twice, and are not linear. Any could be named."""
    uses, curved = Counter(roots), set[int]()
    for node in program.graph.reached(roots):
        op, operands, _ = program.graph.nodes[node]
        uses.update(operands)
        varied = [x for x in operands if x not in program.constants]
        linear = op in ("NEG", "ADD", "SUB") or (op == "MUL" and len(varied) == 1)
        if varied and (not linear or curved.intersection(varied)):
            curved.add(node)
    return [node for node in sorted(curved) if uses[node] > 1][:MOST_NAMED]


class Formulas:
    """The variables are the moving values, so many in [0, 1] that vary freely, and the held ones."""

    def __init__(self, graph: Graph, roots: Sequence[int], free: int) -> None:
        self.roots, self.free = list(roots), free
        self.reads = [
            graph.nodes[x].payload[0] for x in graph.reached(roots) if graph.nodes[x].op == "VARIABLE"
        ]
        ramps = {node: np.inf for node in graph.reached(roots) if graph.nodes[node].op == "LT"}
        # The error of a comparison is as wide as its range, so it must not be flattened for that.
        self.unforked = Program(graph, [graph.one, *roots], flatten=2 if ramps else 1, slopes=ramps)
        self.unforked.named = {node: i for i, node in enumerate(_shared(self.unforked, roots))}
        self.forking = Program(graph, [graph.one, *roots], depth=8, branches=32)

    def _evaluate(self, program: Program, x: np.ndarray, held: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The origin of each branch, and a block of its results. New symbols are for what varies freely, then names."""
        rows, shape = len(x) + self.free + len(program.named), (self.free, x.shape[2])
        free = blocks.named(Range(np.zeros(shape), np.ones(shape)), len(x) - HEAD, rows - HEAD)
        variables = np.concatenate([blocks.widened(x, rows), free, blocks.widened(held, rows)], axis=1)
        evaluation = Evaluation(program, 0, variables.swapaxes(0, 1), len(x) - HEAD + self.free)
        for root in self.roots:
            evaluation.demand(root)
        columns, origin = evaluation.branches.in_order()
        return origin, evaluation.stack(self.roots, columns).swapaxes(0, 1)

    def hull(self, x: np.ndarray, held: np.ndarray) -> Range:
        """Over all branches. It is NaN for a member on which a formula may be undefined."""
        count = x.shape[2]
        if count == 1 or x.size * len(self.forking.nodes) < 2**23 * x.shape[1]:
            with suppress(TooMany):
                origin, values = self._evaluate(self.forking, x, held)
                ends = np.full((count, 2, len(self.roots)), np.nan)
                np.fmax.at(
                    ends, origin, np.where(values[ENDS] < np.inf, values[ENDS], np.inf).transpose(2, 0, 1)
                )
                return blocks.span(ends.transpose(1, 2, 0))
        a, b = (self.hull(x[..., part], held[..., part]) for part in np.array_split(np.arange(count), 2))
        return Range(np.hstack([a.low, b.low]), np.hstack([a.high, b.high]))

    def forms(self, x: np.ndarray, held: np.ndarray) -> np.ndarray:
        """A block of results. Where they may be undefined without forks, they are the flat `hull`."""
        origin, values = self._evaluate(self.unforked, x, held)
        results = np.empty((*values.shape[:2], x.shape[2]))
        results[..., origin] = values
        if len(lost := np.setdiff1d(np.arange(x.shape[2]), origin)):
            results[..., lost] = blocks.flat(self.hull(x[..., lost], held[..., lost]), len(values) - HEAD)
        return results
