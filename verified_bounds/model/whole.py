"""Which nodes take only whole values, by type inference: from their form, never from their size."""

from collections.abc import Iterable, Set

from verified_bounds.arithmetic.ops import Op
from verified_bounds.model.graph import COMPARISONS, Graph, Node

STEP = "step"

_ALWAYS_WHOLE = {Op.FLOOR, Op.UNDEFINED, *COMPARISONS}
_KEEPS_WHOLE = {Op.NEG, Op.ABS, Op.ADD, Op.SUB, Op.MUL, Op.MOD, Op.MIN, Op.MAX}


def whole_nodes(graph: Graph, whole_inputs: Set[str]) -> set[int]:
    """The nodes that are whole wherever they are defined, given that these inputs and `step` are."""
    return WholeNodes(graph, whole_inputs).so_far()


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
        for node in range(self._examined, len(self._graph.nodes)):
            if self._gives_whole(self._graph[node]):
                self._whole.add(node)
        self._examined = len(self._graph.nodes)
        return self._whole

    def _gives_whole(self, node: Node) -> bool:
        op, operands, payload = node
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
        return op in _ALWAYS_WHOLE or (op in _KEEPS_WHOLE and self._whole.issuperset(operands))
