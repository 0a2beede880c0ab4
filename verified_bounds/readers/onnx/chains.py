"""From a circuit to the graph: connected dense blocks become one network, and formulas become nodes."""

from dataclasses import replace

import numpy as np

from verified_bounds.arithmetic.compiled.jit import Ints
from verified_bounds.arithmetic.network_layer import Layer
from verified_bounds.arithmetic.ops import Op
from verified_bounds.model.network import Network, fits_float32
from verified_bounds.readers.onnx.circuit import Circuit, Dense, Formula, Signal, check_size
from verified_bounds.readers.onnx.operators.runtime import Arithmetic

_ABSENT = -1


class ChainBuilder:
    """The circuit's first units are the network's inputs."""

    def __init__(self, circuit: Circuit, arithmetic: Arithmetic, inputs: list[int]) -> None:
        self._circuit, self._arithmetic = circuit, arithmetic
        self._nodes = np.full(circuit.starts[-1], _ABSENT)
        self._nodes[: len(inputs)] = inputs
        self._inputs = len(inputs)
        self._is_dense = np.repeat([isinstance(b, Dense) for b in circuit.blocks], np.diff(circuit.starts))

    def lower(self, units: Ints) -> list[int]:
        needed = self._ancestry(units, through_formulas=True)
        for index, block in enumerate(self._circuit.blocks):
            if isinstance(block, Formula) and needed[self._span(index)].any():
                self._lower_formula(index, block)
        self._lower_dense(units)
        return self._read(units).tolist()

    def _span(self, index: int) -> slice:
        return slice(*self._circuit.starts[index : index + 2])

    def _ancestry(self, units: Ints, through_formulas: bool) -> np.ndarray:
        """Which units these depend on, themselves included."""
        needed = np.zeros(len(self._nodes), dtype=bool)
        needed[units] = True
        for index, block in reversed(list(enumerate(self._circuit.blocks))):
            rows = needed[self._span(index)]
            if rows.any() and isinstance(block, Dense):
                needed[_sources_read(block, rows)] = True
            elif rows.any() and isinstance(block, Formula) and through_formulas:
                needed[_operand_units(block)] = True
        return needed

    def _read(self, units: Ints) -> Ints:
        """Nodes for use outside a network, where an input's rounding has to be spelled out."""
        nodes = np.array(self._nodes[units])
        nodes[units < self._inputs] = self._arithmetic.round(nodes[units < self._inputs])
        return nodes

    def _lower_formula(self, index: int, block: Formula) -> None:
        if self._span(index).start < self._inputs:
            return
        self._lower_dense(_operand_units(block))
        operands = [
            self._read(operand.units) if isinstance(operand, Signal) else self._arithmetic.constant(operand)
            for operand in block.operands
        ]
        self._nodes[self._span(index)] = np.ravel(block.build(self._arithmetic, *operands))

    def _lower_dense(self, units: Ints) -> None:
        targets = np.unique(units[self._is_dense[units]])
        if (self._nodes[targets] != _ABSENT).all():
            return
        needed = self._ancestry(targets, through_formulas=False)
        inputs = np.flatnonzero(needed & ~self._is_dense)
        layers, outputs = self._chain(needed, inputs, targets)
        graph = self._arithmetic.graph
        network = Network(tuple(layers), self._arithmetic.name)
        call = graph.add(Op.NETWORK, *self._nodes[inputs].tolist(), payload=network)
        self._nodes[outputs] = [graph.add(Op.OUTPUT, call, payload=k) for k in range(len(outputs))]

    def _chain(self, needed: np.ndarray, inputs: Ints, targets: Ints) -> tuple[list[Layer], Ints]:
        """A layer for each block, passing through what later blocks read, and the last layer's units."""
        steps = [
            (block, self._span(index))
            for index, block in enumerate(self._circuit.blocks)
            if isinstance(block, Dense) and needed[self._span(index)].any()
        ]
        last_read = np.full(len(needed), -1)
        for position, (block, span) in enumerate(steps):
            last_read[_sources_read(block, needed[span])] = position
        last_read[targets] = len(steps)
        layers, current = [], inputs
        for position, (block, span) in enumerate(steps):
            rows = np.flatnonzero(needed[span])
            passed = np.flatnonzero(last_read[current] > position)
            layers.append(self._layer(block.rows(rows), current, passed))
            current = np.concatenate([rows + span.start, current[passed]])
        return layers, current

    def _layer(self, block: Dense, current: Ints, passed: Ints) -> Layer:
        own = len(block.weights)
        check_size((own + len(passed), len(current)))
        place = np.full(len(self._nodes), _ABSENT)
        place[current] = np.arange(len(current))
        read = place[block.sources] != _ABSENT
        weights = np.zeros((own + len(passed), len(current)))
        weights[:own, place[block.sources[read]]] = block.weights[:, read]
        weights[own + np.arange(len(passed)), passed] = 1.0
        biases = np.pad(block.biases, ((0, 0), (0, len(passed))))
        layer = Layer(weights, biases, block.activation, block.parameters, len(passed), block.folds)
        if self._arithmetic.name == "float32" and not (
            layer.folds or (fits_float32(weights) and fits_float32(biases))
        ):
            return replace(layer, folds=1)  # a float64 part of a network that is float32 elsewhere
        return layer


def _sources_read(block: Dense, rows: np.ndarray) -> Ints:
    """At least one, as a layer needs an input."""
    read = block.weights[rows].any(axis=0)
    return block.sources[read] if read.any() else block.sources[:1]


def _operand_units(block: Formula) -> Ints:
    signals = [operand.units.ravel() for operand in block.operands if isinstance(operand, Signal)]
    return np.concatenate([np.zeros(0, dtype=np.int64), *signals])
