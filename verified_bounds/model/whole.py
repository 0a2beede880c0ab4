"""Which nodes take only whole values, by type inference: from their form, never from their size."""

from collections.abc import Iterable, Set

from verified_bounds.arithmetic.ops import Op
from verified_bounds.arithmetic.registry import PRIMITIVES
from verified_bounds.halting import checkpoint
from verified_bounds.model.graph import Graph, Node

STEP = "step"

_ALWAYS_WHOLE = {Op.UNDEFINED, *(op for op, record in PRIMITIVES.items() if record.whole == "always")}
_KEEPS_WHOLE = {op for op, record in PRIMITIVES.items() if record.whole == "if its operands are"}


def whole_nodes(graph: Graph, whole_inputs: Set[str], among: Iterable[int] | None = None) -> set[int]:
    """The nodes that are whole wherever they are defined, given that these inputs and `step` are.

    `among` limits the search to some nodes and their ancestors, operands first.
    """
    return WholeNodes(graph, whole_inputs).examine(range(len(graph.nodes)) if among is None else among)


class WholeNodes:
    """`whole_nodes` for a graph that is still growing. A name must join `inputs` before its node is made."""

    def __init__(self, graph: Graph, inputs: Iterable[str] = ()) -> None:
        self.inputs = {STEP, *inputs}
        self._graph = graph
        self._whole: set[int] = set()
        self._examined = 0

    def __contains__(self, node: int) -> bool:
        return node in self.so_far()

    def so_far(self) -> set[int]:
        self.examine(range(self._examined, len(self._graph.nodes)))
        self._examined = len(self._graph.nodes)
        return self._whole

    def examine(self, nodes: Iterable[int]) -> set[int]:
        for node in nodes:
            checkpoint()
            if self._gives_whole(self._graph[node]):
                self._whole.add(node)
        return self._whole

    def _gives_whole(self, node: Node) -> bool:
        op, operands, payload = node
        if op in _KEEPS_WHOLE:
            return self._whole.issuperset(operands)
        match op:
            case Op.CONST:
                return payload.denominator == 1
            case Op.INPUT:
                return payload in self.inputs
            case Op.SELECT:
                return self._whole.issuperset(operands[1:])
            case Op.POWI:
                return operands[0] in self._whole and self._graph[operands[1]].payload >= 0
            case Op.POW:
                return self._graph.value(operands[0]) == 1  # the size of (-1)**n
            case Op.WITHIN:
                return operands[0] in self._whole
        return op in _ALWAYS_WHOLE
