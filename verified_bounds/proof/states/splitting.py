"""Ranges of formulas over many boxes, where each value of an undecided comparison or floor goes on alone."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from verified_bounds.arithmetic.compiled.jit import Floats, Ints
from verified_bounds.arithmetic.network_boxes import bound_boxes
from verified_bounds.arithmetic.ops import Op
from verified_bounds.model.evaluation.boxes import BoxEvaluator, Enclosures
from verified_bounds.model.graph import COMPARISONS, Graph
from verified_bounds.proof.states.multiples import denominators
from verified_bounds.proof.watch import Watch

MOST_TRANSITIONS = 2**16  # from one box
_MOST_STAGED = 1024  # values that need an input of their own
_WHOLE_DOUBLES = 2.0**52

Ranges = dict[str, tuple[Floats, Floats]]


class Uncountable(Exception):
    """The states cannot be counted, or are too many."""


class Crowded(Uncountable):
    """The splits make more rows than were allowed."""


class _Stage(NamedTuple):
    """Its evaluator gives the values to split, then the inputs of each network's call."""

    evaluator: BoxEvaluator
    splits: list[int]
    calls: list[int]


def _name(node: int, output: int = 0) -> str:
    return f"#value {node}.{output}"


class SplittingEvaluator:
    """Values that split, and networks' outputs, are worked out in stages. Later stages read them as inputs."""

    def __init__(self, graph: Graph, roots: Sequence[int], variables: Mapping[str, int]) -> None:
        self._graph, found = graph, denominators(graph, roots, variables)
        new, depths = dict[int, int](), dict[int, int]()
        staged: dict[int, list[int]] = {}
        for node in found:
            op, operands, payload = graph[node]
            depth = depths[node] = max((depths[operand] for operand in operands), default=0)
            new[node] = graph.add(op, *(new[operand] for operand in operands), payload=payload)
            jumps = op is Op.FLOOR or op in COMPARISONS
            if op is Op.OUTPUT:
                new[node] = self._output(new[operands[0]], payload)
            elif op is Op.NETWORK or (jumps and not all(found[operand] for operand in operands)):
                staged.setdefault(depth, []).append(new[node])
                depths[node] += 1
                if jumps:  # the input is undefined wherever the formula is
                    new[node] = graph.add(Op.WITHIN, graph.variable(_name(new[node])), new[node], new[node])
            if op in (Op.ENVELOPE, Op.FLOW) or sum(map(len, staged.values())) > _MOST_STAGED:
                raise Uncountable
        self._stages = [self._stage(nodes) for _, nodes in sorted(staged.items())]
        self._last = BoxEvaluator(graph, [new[root] for root in roots])
        # For each row, roughly. Several of a network's weights cost as much as one operation.
        layers = [
            layer for node in found if graph[node].op is Op.NETWORK for layer in graph[node].payload.layers
        ]
        weights = sum(layer.inputs * layer.outputs + 500 for layer in layers)
        self.operations = len(found) * (1 + len(staged)) + weights // 4

    def _output(self, call: int, output: int) -> int:
        """An input that is undefined wherever one of the call's operands is."""
        graph = self._graph
        value = graph.variable(_name(call, output))
        for operand in graph[call].operands:
            value = graph.add(Op.SELECT, graph.add(Op.LT, operand, operand), value, value)
        return value

    def _stage(self, nodes: Sequence[int]) -> _Stage:
        graph = self._graph
        calls = [node for node in nodes if graph[node].op is Op.NETWORK]
        splits = [node for node in nodes if node not in calls]
        wanted = splits + [operand for call in calls for operand in graph[call].operands]
        return _Stage(BoxEvaluator(graph, wanted), splits, calls)

    def __call__(self, inputs: Ranges, rows: int, most: int, watch: Watch) -> tuple[Ints, Enclosures]:
        """Each result with the row that it came from, in order. An input has `rows` entries, or just one."""
        sources, inputs = np.arange(rows), dict(inputs)
        for evaluator, splits, calls in self._stages:
            watch.require_room(17 * len(sources) * len(splits))
            low, high, _ = evaluator(inputs)
            inputs |= {_name(node): (low[i], high[i]) for i, node in enumerate(splits)}
            first = len(splits)
            for call in calls:
                _, operands, network = self._graph[call]
                part, first = slice(first, first + len(operands)), first + len(operands)
                outputs = zip(
                    *(ends.T for ends in bound_boxes(network, low[part].T, high[part].T)), strict=True
                )
                inputs |= {_name(call, i): ends for i, ends in enumerate(outputs)}
            for node in splits:
                sources = _split(inputs, _name(node), sources, most, watch)
        return sources, self._last(inputs)


def _split(inputs: Ranges, name: str, sources: Ints, most: int, watch: Watch) -> Ints:
    """Repeat each row for every whole number in this input's range, in place."""
    low, high = inputs[name]
    if np.array_equal(low, high):
        return sources
    first, last = (
        np.ceil(low.clip(-_WHOLE_DOUBLES, _WHOLE_DOUBLES)),
        high.clip(-_WHOLE_DOUBLES, _WHOLE_DOUBLES),
    )
    splits = (
        (first > -_WHOLE_DOUBLES)
        & (first <= last)
        & (last < np.minimum(first + MOST_TRANSITIONS, _WHOLE_DOUBLES))
    )
    counts = np.where(splits, np.floor(last) - first + 1, 1).astype(np.int64)
    if counts.sum() > most:
        raise Crowded
    watch.require_room(16 * counts.sum() * len(inputs))
    rows = np.repeat(np.arange(len(counts)), counts)
    values = first[rows] + (np.arange(len(rows)) - (np.cumsum(counts) - counts)[rows])
    for other, (least, greatest) in inputs.items():
        if least.size == len(sources):  # else all rows share its one entry
            taken = least[rows]
            inputs[other] = taken, taken if greatest is least else greatest[rows]
    inputs[name] = np.where(splits[rows], values, low[rows]), np.where(splits[rows], values, high[rows])
    return sources[rows]
